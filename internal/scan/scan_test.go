package scan

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/simulate"
)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// simulated returns runs of these lengths, each in a folder of its own, and a spec with their dark run.
func simulated(t testing.TB, lengths ...int) (spec *Spec, runs []string) {
	spec = NewSpec("find")
	spec.Device, spec.Batch = "cpu", 10
	for _, frames := range lengths {
		simulation := simulate.NewSpec()
		simulation.Rows, simulation.Cols, simulation.Darks, simulation.Frames = 16, 16, 100, frames
		made, err := simulate.Write(t.Context(), simulation, t.TempDir(), report.Observer{})
		ok(t, err)
		spec.Dark = made.Dark
		runs = append(runs, made.Data)
	}
	return spec, runs
}

func TestOneStepShowsTheWholeScan(t *testing.T) {
	spec, runs := simulated(t, 30, 20, 40)
	spec.From = 10
	dir := t.TempDir()
	progress := func() (shown []int) {
		var mu sync.Mutex
		over := false
		observer := report.Observer{OnProgress: func(step string, done, total int) {
			mu.Lock()
			defer mu.Unlock()
			switch {
			case step == "":
				over = true
			case step != "scan" || total != 60 || over:
				t.Errorf("after %v comes the step %q with %d of %d; over is %t", shown, step, done, total, over)
			default:
				shown = append(shown, done)
			}
		}}
		_, err := Run(t.Context(), spec, runs, dir, job.Hooks{Observer: observer})
		ok(t, err)
		return slices.Compact(shown)
	}
	if got, want := progress(), []int{0, 10, 20, 30, 40, 50, 60}; !slices.Equal(got, want) {
		t.Errorf("the progress is %v, want %v", got, want)
	}
	if got, want := progress(), []int{20, 30, 60}; !slices.Equal(got, want) {
		t.Errorf("the progress over finished runs is %v, want %v", got, want)
	}
}

func TestOneRunnerServesAllRuns(t *testing.T) {
	spec, runs := simulated(t, 5, 5, 5)
	dir := t.TempDir()
	for _, want := range []int{1, 0} { // a scan that skips all needs no device
		opened := 0
		open := func(string) (*device.Device, error) {
			opened++
			return device.CPU(), nil
		}
		_, err := Run(t.Context(), spec, runs, dir, job.Hooks{OpenDevice: open})
		ok(t, err)
		if opened != want {
			t.Errorf("the device was opened %d times, want %d", opened, want)
		}
	}
}

// Whatever a record holds, the scan ends well: it skips the run, or does it again.
func FuzzRecord(f *testing.F) {
	spec, runs := simulated(f, 5)
	spec.Carry, spec.Epoch = true, 5
	first, err := Run(f.Context(), spec, runs, f.TempDir(), job.Hooks{})
	ok(f, err)
	folder := first.Runs[0].Folder
	whole, err := os.ReadFile(filepath.Join(folder, recordFile))
	ok(f, err)
	f.Add(whole)
	f.Add(whole[:len(whole)/2])
	f.Add([]byte(strings.Replace(string(whole), `"summary": {`, `"summary": null, "was": {`, 1)))
	f.Add([]byte(`{"format_version": 2}`))
	f.Add([]byte(`{"identity": {"command": "find", "flags": ["--epoch=5", "--dark=d", "--x"], "inputs": {"a": null}}, "summary": {}}`))
	f.Add([]byte(`{"identity": {"command": "hist", "flags": ["--bins=3"], "inputs": {"a": [1, 2]}}, "summary": []}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		ok(t, os.WriteFile(filepath.Join(folder, recordFile), text, 0o666))
		again, err := Run(t.Context(), spec, runs, filepath.Dir(folder), job.Hooks{})
		ok(t, err)
		if !again.Finished || !again.Runs[0].Skipped && again.Clusters != first.Clusters {
			t.Errorf("%d clusters, want %d: %s", again.Clusters, first.Clusters, again.Runs[0].Error)
		}
	})
}
