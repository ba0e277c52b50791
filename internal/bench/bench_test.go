package bench

import (
	"encoding/csv"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func readTable(t *testing.T, path string) (rows []map[string]string) {
	t.Helper()
	file := must(os.Open(path))
	defer file.Close()
	records := must(csv.NewReader(file).ReadAll())
	for _, record := range records[1:] {
		r := map[string]string{}
		for i, name := range records[0] {
			r[name] = record[i]
		}
		rows = append(rows, r)
	}
	return rows
}

func smallSimulator() *detector.Simulator {
	set := detector.DefaultSimulation()
	set.Rows, set.Cols = 32, 48
	return must(detector.NewSimulator(set))
}

// Every path must do the whole work: as many clusters as a finder of its own finds in the same second pass.
func TestFinderPathsDoTheSameWork(t *testing.T) {
	const frames = 150
	sim := smallSimulator()
	f := must(cluster.NewFinder(device.CPU(), 32, 48, cluster.Options{Reference: true}))
	if err := f.Train(t.Context(), must(load(t.Context(), device.CPU(), sim.DarkSource(200), 200))); err != nil {
		t.Fatal(err)
	}
	data := must(load(t.Context(), device.CPU(), sim.DataSource(100), frames))
	must(f.Find(t.Context(), data))
	want := 0.0
	for _, c := range must(f.Find(t.Context(), data)) {
		want += float64(c.Len()) / frames
	}

	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		dir, scratch := t.TempDir(), t.TempDir()
		if err := Finder(t.Context(), Setup{Device: dev, Dir: dir, AllowBusy: true, Out: io.Discard}, FinderOptions{
			Input: Input{sim.DarkSource(200), sim.DataSource(100), frames}, Batch: 70, Repeats: 1, DType: frame.Int32,
			Sizes: []int{3}, Streams: []int{1, 4}, Threads: []int{2}, Scratch: scratch,
		}); err != nil {
			t.Fatal(err)
		}
		rows := readTable(t, filepath.Join(dir, "throughput.csv"))
		if n := map[bool]int{false: 3, true: 9}[dev.IsGPU()]; len(rows) != n {
			t.Errorf("%d rows, want %d", len(rows), n)
		}
		for _, r := range rows {
			if got := must(strconv.ParseFloat(r["clusters_per_frame"], 64)); math.Abs(got-want) > 1e-4 {
				t.Errorf("path %s: %v clusters a frame, want %v", r["path"], got, want)
			}
		}
		if _, err := os.Stat(filepath.Join(dir, "env.json")); err != nil || len(must(os.ReadDir(scratch))) > 0 {
			t.Errorf("env.json is missing, or scratch files are left: %v", err)
		}
	})
}

func TestMedianLeavesOutTheWarmUp(t *testing.T) {
	for want, times := range map[time.Duration][]time.Duration{5: {900, 7, 1, 5}, 4: {900, 7, 1, 5, 3}} {
		got := must(median(t.Context(), len(times)-1, func() (d time.Duration, _ error) {
			d, times = times[0], times[1:]
			return d, nil
		}))
		if got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}

func TestOtherUse(t *testing.T) {
	for want, answers := range map[string][]string{
		"":                               {"17", "80", "30", "0"},
		"2 other processes have it open": {"17\n18\n19"},
		"its load is 70 %":               {"", "70", "70", "70", "70", "70", "70"},
	} {
		got, err := otherUse(func(string) (answer string, _ error) {
			if len(answers) == 0 {
				return "", errors.New("asked too often")
			}
			answer, answers = answers[0], answers[1:]
			return answer, nil
		}, func(time.Duration) {})
		if got != want || err != nil {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
}

// Hist itself fails unless every value was counted.
func TestHistRunsEveryCase(t *testing.T) {
	sim := smallSimulator()
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		dir := t.TempDir()
		if err := Hist(t.Context(), Setup{Device: dev, Dir: dir, AllowBusy: true, Out: io.Discard}, HistOptions{
			Input: Input{sim.DarkSource(50), sim.DataSource(101), 101}, Batch: 70, Bins: 50, Repeats: 1, Threads: []int{2},
		}); err != nil {
			t.Fatal(err)
		}
		if got, want := len(readTable(t, filepath.Join(dir, "histogram.csv"))), map[bool]int{false: 2, true: 11}[dev.IsGPU()]; got != want {
			t.Errorf("%d rows, want %d", got, want)
		}
		if got := readTable(t, filepath.Join(dir, "readout.csv"))[0]["bytes"]; got != "307200" {
			t.Errorf("a readout of %s bytes", got)
		}
	})
}

func TestProbeReplacesOnlyItsOwnRows(t *testing.T) {
	sim := smallSimulator()
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		setup := Setup{Device: dev, Dir: t.TempDir(), AllowBusy: true, Out: io.Discard}
		run := func(kind string, frames int, only ...string) error {
			return Probe(t.Context(), setup, kind, ProbeOptions{Input{sim.DarkSource(50), sim.DataSource(40), frames}, 40, only})
		}
		if err := errors.Join(run("hist", 90), run("finder", 70, "9x9"), run("hist", 55, "f32_b1000_bs64")); err != nil {
			t.Fatal(err)
		}
		var got []string
		path := filepath.Join(setup.Dir, "probes.csv")
		for _, r := range readTable(t, path) {
			got = append(got, r["label"]+" "+r["n_frames"])
		}
		if want := []string{"u16_b1000_bs64 90", "f32_b1000_bs64 55", "u16_b100_bs64 90", "u16_b1000_bs512 90", "9x9 70"}; !slices.Equal(got, want) {
			t.Errorf("rows %q, want %q", got, want)
		}
		if err := os.WriteFile(path, []byte("my,notes\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		if run("hist", 10) == nil || run("finder", 10, "4x4") == nil || string(must(os.ReadFile(path))) != "my,notes\n" {
			t.Error("a foreign file or an unknown label was accepted")
		}
	})
}

func TestRoofline(t *testing.T) {
	busy := device.Timing{Frames: 1000, Upload: 5 * time.Millisecond, Kernel: time.Millisecond, Download: 8 * time.Millisecond}
	r, _ := trace{busy, device.Timing{Download: 10 * time.Millisecond}, 10 * time.Millisecond, 500e6}.report(probe{label: "x", dtype: frame.Uint16})
	if got, want := strings.Join(r.cells(1)[6:], " "), "5 50 1 10 8 80 download 8 125000 100000 0 10 500 50"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// Between them the independent finders search each frame once, as finders of their own shares do.
func TestIndependentFindersShareTheFrames(t *testing.T) {
	const frames, threads = 90, 3
	sim := smallSimulator()
	darks := must(load(t.Context(), device.CPU(), sim.DarkSource(200), 200))
	data := must(load(t.Context(), device.CPU(), sim.DataSource(frames), frames))
	want := 0.0
	for i := range threads {
		f := must(cluster.NewFinder(device.CPU(), 32, 48, cluster.Options{Reference: true}))
		if err := f.Train(t.Context(), darks); err != nil {
			t.Fatal(err)
		}
		share := must(data.Slice(i*frames/threads, (i+1)*frames/threads))
		must(f.Find(t.Context(), share))
		want += float64(must(countClusters(t.Context(), f, share))) / frames
	}
	setup := Setup{Device: device.CPU(), Dir: t.TempDir(), Out: io.Discard}
	if err := Finder(t.Context(), setup, FinderOptions{
		Input: Input{sim.DarkSource(200), sim.DataSource(frames), frames}, Batch: 20, Repeats: 1,
		DType: frame.Int32, Sizes: []int{3}, Streams: []int{1}, Threads: []int{1, threads},
		Paths: []string{"cpu"}, Independent: true,
	}); err != nil {
		t.Fatal(err)
	}
	rows := readTable(t, filepath.Join(setup.Dir, "throughput.csv"))
	if len(rows) != 3 || rows[2]["path"] != independentPath {
		t.Fatalf("want two rows of cpu and one of independent finders, got %v", rows)
	}
	if got := must(strconv.ParseFloat(rows[2]["clusters_per_frame"], 64)); math.Abs(got-want) > 1e-4 {
		t.Errorf("%v clusters a frame, want %v", got, want)
	}
}
