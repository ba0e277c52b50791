package cluster_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
)

// A scene is a dark run and a data run.
type scene struct {
	rows, cols int
	dark, data []uint16
}

func (s scene) pixels() int { return s.rows * s.cols }
func (s scene) frames() int { return len(s.data) / s.pixels() }

func (s scene) at(frame, x, y int) *uint16 { return &s.data[frame*s.pixels()+y*s.cols+x] }

// flatScene has a pedestal of exactly 1000 and a noise of exactly 10, and data frames that read 1000.
func flatScene(rows, cols, frames int) scene {
	n := rows * cols
	return scene{rows, cols, slices.Concat(slices.Repeat([]uint16{990}, n), slices.Repeat([]uint16{1010}, n)), slices.Repeat([]uint16{1000}, frames*n)}
}

// roughScene has photons, ties, and pixels that are dead, very noisy or at the ends of the range.
func roughScene(seed uint64, rows, cols, frames int) scene {
	const darks = 24
	r := rand.New(rand.NewPCG(seed, 1))
	n := rows * cols
	s := scene{rows, cols, make([]uint16, darks*n), make([]uint16, frames*n)}
	for i := range n {
		mean, noise := 4000+300*r.Float64(), 5+20*r.Float64()
		switch r.IntN(120) {
		case 0:
			noise = 0
		case 1:
			mean, noise = 32000, 30000
		case 2:
			mean = 0
		case 3:
			mean = 65535
		}
		sample := func(signal float64) uint16 {
			return uint16(min(max(math.Round(mean+signal+noise*r.NormFloat64()), 0), 65535))
		}
		for f := range darks {
			s.dark[f*n+i] = sample(0)
		}
		for f := range frames {
			signal := float64(f%300) / 30
			if r.IntN(150) == 0 {
				signal += []float64{60, 150, 900, 70000, -3000}[r.IntN(5)]
			}
			s.data[f*n+i] = sample(signal)
		}
	}
	for range n / 40 { // twins, whose peaks tie
		if i := r.IntN(n); i > 0 {
			for _, run := range [][]uint16{s.dark, s.data} {
				for f := i; f < len(run); f += n {
					run[f] = run[f-1]
				}
			}
		}
	}
	return s
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s scene) stack() frame.Stack { return must(frame.StackOf(s.data, s.rows, s.cols, 100)) }

// finder returns a finder trained on the scene, which is closed when the test ends.
func (s scene) finder(t testing.TB, dev *device.Device, opt cluster.Options) *cluster.Finder {
	t.Helper()
	f, err := cluster.NewFinder(dev, s.rows, s.cols, opt)
	ok(t, err)
	t.Cleanup(func() { ok(t, f.Close()) })
	ok(t, f.Train(t.Context(), must(frame.StackOf(s.dark, s.rows, s.cols, 0))))
	return f
}

// An outcome is everything that a finder reports.
type outcome struct {
	Found       []cluster.Clusters
	Mean, Noise []float64
	HitMap      []uint64
	Spectrum    cluster.Spectrum
	Stats       cluster.Stats
}

func outcomeOf(f *cluster.Finder, found []cluster.Clusters) outcome {
	o := outcome{Found: found, HitMap: must(f.HitMap()), Stats: must(f.Stats())}
	var err error
	if o.Mean, o.Noise, err = f.Tracked(); err != nil {
		panic(err)
	}
	if f.Options().Spectrum {
		o.Spectrum = must(f.Spectrum())
	}
	return o
}

// run searches the scene in calls of these lengths, and then the rest.
func (s scene) run(t testing.TB, dev *device.Device, opt cluster.Options, calls ...int) outcome {
	t.Helper()
	f, rest := s.finder(t, dev, opt), s.stack()
	defer f.Close()
	var found []cluster.Clusters
	for _, n := range append(calls, s.frames()) {
		n = min(n, rest.Len())
		part, err := f.Find(t.Context(), must(rest.Slice(0, n)))
		ok(t, err)
		found, rest = append(found, part...), must(rest.Slice(n, rest.Len()))
	}
	return outcomeOf(f, found)
}

// want is the reference's outcome, from one batch.
func (s scene) want(t testing.TB, opt cluster.Options) outcome {
	opt.Reference, opt.Batch, opt.Records = true, 1<<20, cluster.OnHost
	return s.run(t, device.CPU(), opt)
}

// same compares large slices itself, since cmp takes seconds over them.
func same(t testing.TB, got, want outcome) {
	t.Helper()
	if len(got.Found) != len(want.Found) {
		t.Fatalf("%d frames, want %d", len(got.Found), len(want.Found))
	}
	for i, w := range want.Found {
		if g := got.Found[i]; g.Number != w.Number || g.Format != w.Format || !slices.Equal(g.Records, w.Records) {
			t.Fatalf("frame %d: number %d with %d clusters, want number %d with %d; first differing byte %d",
				i, g.Number, g.Len(), w.Number, w.Len(), firstDifference(g.Records, w.Records))
		}
	}
	for name, at := range map[string]int{
		"mean": firstDifference(got.Mean, want.Mean), "noise": firstDifference(got.Noise, want.Noise),
		"hit map": firstDifference(got.HitMap, want.HitMap),
	} {
		if at >= 0 {
			t.Fatalf("the %s differs at pixel %d", name, at)
		}
	}
	quick := []cmp.Option{cmp.Comparer(slices.Equal[[]uint8]), cmp.Comparer(slices.Equal[[]uint64])}
	if diff := cmp.Diff(want.Spectrum, got.Spectrum, quick...) + cmp.Diff(want.Stats, got.Stats, quick...); diff != "" {
		t.Fatalf("spectrum or statistics (-want +got):\n%s", diff)
	}
}

func firstDifference[T comparable](a, b []T) int {
	for i := range max(len(a), len(b)) {
		if i >= len(a) || i >= len(b) || a[i] != b[i] {
			return i
		}
	}
	return -1
}

// eachBackend runs f for the reference, the CPU and the GPU.
func eachBackend(t *testing.T, f func(t *testing.T, dev *device.Device, opt cluster.Options)) {
	t.Run("reference", func(t *testing.T) { f(t, device.CPU(), cluster.Options{Reference: true}) })
	gputest.Each(t, func(t *testing.T, dev *device.Device) { f(t, dev, cluster.Options{}) })
}

var (
	sizes  = []int{3, 5, 7, 9}
	dtypes = []frame.DType{frame.Int32, frame.Int16, frame.Float32, frame.Float64}
)
