package photonflow_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/photonflow/photonflow"
	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
)

const rows, cols, pixels = 24, 32, 24 * 32

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A scene is simulated frames, in memory and as the runs dark and data.
type scene struct {
	darks, frames frame.Stack
	dark, data    string
}

func newScene(t *testing.T) scene {
	simulation := detector.DefaultSimulation()
	simulation.Rows, simulation.Cols = rows, cols
	sim := must(detector.NewSimulator(simulation))
	darks, frames := make([]uint16, 200*pixels), make([]uint16, 120*pixels)
	ok(t, errors.Join(sim.Dark(darks, 0), sim.Data(frames, 0)))
	s := scene{darks: must(frame.StackOf(darks, rows, cols, 0)), frames: must(frame.StackOf(frames, rows, cols, 0))}
	s.dark, s.data = save(t, s.darks), save(t, s.frames)
	return s
}

func save(t *testing.T, frames frame.Stack) (master string) {
	master = filepath.Join(t.TempDir(), "run_master_0.json")
	w := must(detector.Create(master, detector.WriterOptions{Rows: rows, Cols: cols}))
	defer w.Close()
	ok(t, errors.Join(w.Write(frames), w.Commit()))
	return master
}

func open(t *testing.T, path string) *detector.Run {
	run := must(detector.Open(path, detector.Options{}))
	t.Cleanup(func() { _ = run.Close() })
	return run
}

// An outcome is what Find and a finder both give.
type outcome struct {
	Clusters []cluster.Clusters
	Spectrum cluster.Spectrum
	HitMap   []uint64
	Mean     []float64
}

// reference gives the outcome of the plain Go finder.
func reference(t *testing.T, darks, frames frame.Stack, opt cluster.Options) outcome {
	opt.Reference, opt.Spectrum = true, true
	f := must(cluster.NewFinder(device.CPU(), rows, cols, opt))
	defer f.Close()
	ok(t, f.Train(t.Context(), darks))
	found := must(f.Find(t.Context(), frames))
	mean, _, err := f.Tracked()
	ok(t, err)
	return outcome{found, must(f.Spectrum()), must(f.HitMap()), mean}
}

func find(t *testing.T, data photonflow.Input, opt photonflow.Options) (o outcome, r *photonflow.Result) {
	t.Helper()
	opt.OnClusters = func(batch *cluster.Batch) error {
		found, err := batch.Clone()
		o.Clusters = append(o.Clusters, found...)
		return err
	}
	r, err := photonflow.Find(t.Context(), data, opt)
	ok(t, err)
	o.Spectrum, o.HitMap, o.Mean = r.Spectrum, r.HitMap, must(r.Pedestal.Mean())
	return o, r
}

// same compares long slices itself, since cmp is slow over them.
func same(t *testing.T, what string, got, want any) {
	t.Helper()
	quick := []cmp.Option{cmp.Comparer(bytes.Equal), cmp.Comparer(slices.Equal[[]uint64]), cmp.Comparer(slices.Equal[[]float64])}
	if diff := cmp.Diff(want, got, quick...); diff != "" {
		t.Errorf("%s (-want +got):\n%.1000s", what, diff)
	}
}

func TestFindOptionsReachTheFinder(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		s := newScene(t)
		mask := make([]uint8, pixels)
		copy(mask[100:], bytes.Repeat([]byte{1}, 50))
		want := reference(t, s.darks, must(s.frames.Slice(10, 100)), cluster.Options{
			Size: 5, DType: frame.Float32, NSigma: 4, PedestalWindow: 100, Epoch: 7, TrackNoise: true, Mask: mask,
			SpectrumBins: 30, SpectrumRange: [2]float64{900, 1500},
		})
		opt := photonflow.Options{
			Size: 5, DType: frame.Float32, NSigma: 4, PedestalWindow: 100, Epoch: 7, TrackNoise: true,
			Mask: must(frame.Of(mask, rows, cols)), SpectrumBins: 30, SpectrumRange: [2]float64{900, 1500},
			From: 10, To: 100, Device: dev, Batch: 16,
		}
		for name, input := range map[string]func(path string) photonflow.Input{
			"paths":   photonflow.Path,
			"sources": func(path string) photonflow.Input { return photonflow.Frames(open(t, path)) },
		} {
			opt.Dark = input(s.dark)
			got, r := find(t, input(s.data), opt)
			same(t, name, got, want)
			same(t, name, []int{r.Rows, r.Cols, r.Stats.Frames, r.Source.Delivered}, []int{rows, cols, 90, 90})
		}
	})
}

func TestFindGoesOnFromAnEarlierResult(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		s := newScene(t)
		want := reference(t, must(s.frames.Slice(0, 40)), must(s.frames.Slice(40, 120)),
			cluster.Options{PedestalWindow: 80, DType: frame.Float64})
		src := open(t, s.data)
		opt := photonflow.Options{DarkFrames: 40, PedestalWindow: 80, To: 70, DType: frame.Float64, Device: dev}
		first, r := find(t, photonflow.Frames(src), opt)

		// The source is still open, at the frame after the last that was searched. The pedestal brings its window.
		second, _ := find(t, photonflow.Frames(src), photonflow.Options{Pedestal: r.Pedestal, DType: frame.Float64, Device: dev})
		same(t, "clusters", append(first.Clusters, second.Clusters...), want.Clusters)
		same(t, "the tracked pedestal", second.Mean, want.Mean)
		same(t, "the pedestal that was given", must(r.Pedestal.Mean()), first.Mean)
	})
}

func TestFindWarns(t *testing.T) {
	s := newScene(t)
	codes := func(data, dark string) (all []string) {
		r := must(photonflow.Find(t.Context(), photonflow.Path(data), photonflow.Options{Dark: photonflow.Path(dark)}))
		for _, w := range r.Warnings {
			all = append(all, w.Code)
		}
		return all
	}
	same(t, "clean data", codes(s.data, s.dark), []string(nil))

	raised := slices.Clone(must(frame.Data[uint16](s.darks.Array)))
	for i := range raised {
		raised[i] += 500
	}
	// The data is cut short, so one warning comes from the finder, and one from the reader.
	ok(t, os.Truncate(strings.Replace(s.data, "master_0.json", "d0_f0_0.raw", 1), 100*(112+2*pixels)+5))
	got := codes(s.data, save(t, must(frame.StackOf(raised, rows, cols, 0))))
	if !slices.Contains(got, "dark_mismatch") || !slices.Contains(got, "truncated_file") {
		t.Errorf("the warnings are %v", got)
	}
}

// readClusters also says whether the file's run was finished.
func readClusters(t *testing.T, path string) (found []cluster.Clusters, finished bool) {
	r := must(cluster.Open(path, cluster.Format{}))
	defer r.Close()
	for {
		c, err := r.Read()
		if errors.Is(err, io.EOF) {
			sidecar, _ := r.Sidecar()
			return found, sidecar.Finished
		}
		ok(t, err)
		c.Records = slices.Clone(c.Records)
		found = append(found, c)
	}
}

func TestCancelledFindReturnsWhatItHas(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		s, output := newScene(t), filepath.Join(t.TempDir(), "a.clust")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		opt := photonflow.Options{Dark: photonflow.Path(s.dark), Output: output, Batch: 5, Device: dev}
		opt.OnClusters = func(*cluster.Batch) error {
			cancel()
			return nil
		}
		r, err := photonflow.Find(ctx, photonflow.Path(s.data), opt)
		if !errors.Is(err, context.Canceled) || r == nil || r.Stats.Frames == 0 || r.Stats.Frames == s.frames.Len() {
			t.Fatalf("%+v and %v", r, err)
		}
		want := reference(t, s.darks, must(s.frames.Slice(0, r.Stats.Frames)), cluster.Options{})
		written, finished := readClusters(t, output)
		same(t, "the stopped run", []any{written, finished, r.HitMap}, []any{want.Clusters, false, want.HitMap})

		if r, err := photonflow.Find(ctx, photonflow.Path(s.data), photonflow.Options{DarkFrames: 9}); r != nil || !errors.Is(err, context.Canceled) {
			t.Errorf("a search that never began gives %+v and %v", r, err)
		}
		if _, err := photonflow.Find(t.Context(), photonflow.Path(s.data), opt); !errors.Is(err, fs.ErrExist) {
			t.Errorf("an output that exists gives %v", err)
		}
		opt.Force = true
		must(photonflow.Find(t.Context(), photonflow.Path(s.data), opt))
		written, finished = readClusters(t, output)
		same(t, "the whole run", []any{written, finished}, []any{reference(t, s.darks, s.frames, cluster.Options{}).Clusters, true})
	})
}

func TestFindFails(t *testing.T) {
	s := newScene(t)
	dark := photonflow.Path(s.dark)
	for want, opt := range map[string]photonflow.Options{
		"exactly one of Dark, ": {Dark: dark, DarkFrames: 5},
		"at least 2":            {DarkFrames: 1},
		"cluster size 4":        {Dark: dark, Size: 4},
		"hold no frames":        {Dark: dark, From: 9, To: 3},
		"32×24":                 {Dark: dark, Mask: must(frame.Of(make([]uint8, pixels), cols, rows))},
		"want uint8":            {Dark: dark, Mask: must(frame.Of(make([]float32, pixels), rows, cols))},
		"is from a MOENCH":      {Dark: dark, Detector: detector.Jungfrau},
		"no such file":          {Dark: photonflow.Path("absent.npy")},
		"enough":                {Dark: dark, OnClusters: func(*cluster.Batch) error { return errors.New("enough") }},
		"internal error: boom":  {Dark: dark, OnClusters: func(*cluster.Batch) error { panic("boom") }},
	} {
		if r, err := photonflow.Find(t.Context(), photonflow.Path(s.data), opt); r != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if _, err := photonflow.Find(t.Context(), photonflow.Input{}, photonflow.Options{Dark: dark}); err == nil {
		t.Error("no data is accepted")
	}
}
