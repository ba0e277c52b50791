package bench

import (
	"encoding/csv"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"strconv"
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
			Dark: sim.DarkSource(200), Data: sim.DataSource(100), Frames: frames, Batch: 70, Repeats: 1, DType: frame.Int32,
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
