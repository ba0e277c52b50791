package photon

import (
	"errors"
	"image"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	nan, table := float32(math.NaN()), evenTable()
	for text, change := range map[string]func(o *Options){
		"0×3 pixels":            func(o *Options) { o.Rows = 0 },
		"clusters of 2×2":       func(o *Options) { o.Format.Size = 2 },
		"type uint16":           func(o *Options) { o.Format.DType = frame.Uint16 },
		"5 factors":             func(o *Options) { o.Factor = make([]float32, 5) },
		"x 2, y 1 is NaN":       func(o *Options) { o.Factor = []float32{5: nan} },
		"a mask of 7":           func(o *Options) { o.Ignored = make([]uint8, 7) },
		"columns 3:5":           func(o *Options) { o.ROI = image.Rect(3, 0, 5, 2) },
		"columns 1:1":           func(o *Options) { o.ROI = image.Rect(1, 0, 1, 2) },
		"17 energy windows":     func(o *Options) { o.Windows = make([][2]float32, 17) },
		"window 1:NaN":          func(o *Options) { o.Windows = [][2]float32{{1, nan}} },
		"one that ends at 3":    func(o *Options) { o.Windows = [][2]float32{{1, 3}, {2, 4}} },
		"2 tables for 1":        func(o *Options) { o.Tables = []*Table{table, table} },
		"a table is nil":        func(o *Options) { o.Tables = []*Table{nil} },
		"zoom 65":               func(o *Options) { o.Zoom, o.Tables = 65, []*Table{table} },
		"zoom 2 needs tables":   func(o *Options) { o.Zoom = 2 },
		"spectrum: range 0:0":   func(o *Options) { o.SpectrumBins = 4 },
		"spectrum: 65537 bins":  func(o *Options) { o.SpectrumBins = MaxBins + 1 },
		"slices: -1 bins":       func(o *Options) { o.Slices = -1 },
		"elements need 8.00 Gi": func(o *Options) { o.Rows, o.Cols, o.Zoom, o.Tables = 512, 1024, 64, []*Table{table} },
		"slices: 2048×1024×1024": func(o *Options) {
			o.Rows, o.Cols, o.Slices, o.SpectrumRange = 1024, 1024, 2048, [2]float64{0, 1}
		},
	} {
		opt := Options{Rows: 2, Cols: 3, Format: usual}
		change(&opt)
		_, err := New(device.CPU(), opt)
		wantError(t, err, text)
	}
}

func TestSumsThatDoNotFitAreRefused(t *testing.T) {
	opt := Options{Rows: 32767, Cols: 32767, Format: usual, Moments: true} // 80 GiB, and as much for a copy
	eachForm(t, func(t *testing.T, f form) {
		if must(f.dev.FreeMemory()) > 150<<30 {
			t.Skip("they may fit")
		}
		_, err := New(f.dev, opt)
		wantError(t, err, "need 159.99 GiB")
		if !errors.Is(err, device.ErrOutOfMemory) {
			t.Errorf("%v is not ErrOutOfMemory", err)
		}
	})
}

func TestBadCallsAreRefused(t *testing.T) {
	s := flatField(seeded(1), usual, 4, 4, 1, 2)
	eachForm(t, func(t *testing.T, f form) {
		e := f.open(t, Options{Rows: 4, Cols: 4, Format: usual, Slices: 2, SpectrumRange: [2]float64{0, 1}})
		wantError(t, e.Add(frame.Array{}, nil, nil), "none given")
		wantError(t, e.Add(must(s.array().Reshape(4, 20)), []int{4}, nil), "want uint8 [n 40]")
		wantError(t, e.Add(s.array(), []int{1}, nil), "the frames have 1 clusters")
		wantError(t, e.Add(s.array(), []int{2, -1, 1}, nil), "frame 1 has -1")
		wantError(t, e.Add(s.array(), s.counts, make([]Photon, 3)), "room for 3")
		_, err := e.Image()
		wantError(t, err, "without Options.Zoom")
		_, err = e.SliceSum(1, 3)
		wantError(t, err, "1:3 are not within 0:2")

		photonsOf(t, e, s)
		ok(t, errors.Join(e.Close(), e.Close()))
		_, err = e.Counts()
		for _, err := range []error{err, e.Reset(), e.Add(s.array(), s.counts, nil)} {
			if !errors.Is(err, device.ErrReleased) {
				t.Errorf("after Close: %v", err)
			}
		}
	})
}

func TestReadersSeeWholeBatches(t *testing.T) {
	const side, batch = 32, 5000
	s := flatField(seeded(1), usual, side, side, 5, batch/5)
	opt := Options{
		Rows: side, Cols: side, Format: usual, Threads: 3,
		HitMap: true, Zoom: 1, Slices: 3, SpectrumBins: 8, SpectrumRange: [2]float64{0, 4000},
	}
	eachFastForm(t, func(t *testing.T, f form) {
		e := f.open(t, opt)
		var readers sync.WaitGroup
		var done atomic.Bool
		for _, total := range []func() uint64{
			func() uint64 { return must(e.Counts()).Kept },
			func() uint64 { return totalOf(must(e.Spectrum()).Counts) },
			func() uint64 { return totalOf(must(e.HitMap())) },
			func() uint64 { return totalOf(must(e.Image())) },
			func() uint64 { return totalOf(must(e.SliceSum(0, 3))) },
		} {
			readers.Go(func() {
				for !done.Load() {
					if n := total(); n%batch != 0 {
						t.Errorf("a reader saw %d clusters", n)
						return
					}
				}
			})
		}
		for range 20 {
			if err := e.Add(s.array(), s.counts, nil); err != nil {
				t.Error(err)
			}
		}
		done.Store(true)
		readers.Wait()
	})
}

func totalOf[T uint32 | uint64](counts []T) (total uint64) {
	for _, n := range counts {
		total += uint64(n)
	}
	return total
}

func TestPanicOfAWorkerBreaksTheEngine(t *testing.T) {
	s := flatField(seeded(1), usual, 8, 8, 10, 1000)
	e := form{dev: device.CPU()}.open(t, Options{Rows: 8, Cols: 8, Format: usual, Threads: 4})
	e.backend.(*cpuBackend).kernels.windows = func(*block) { panic("boom") }
	wantError(t, e.Add(s.array(), s.counts, nil), "internal error: boom")
	_, err := e.Counts()
	wantError(t, err, "internal error: boom")
	ok(t, e.Close())
}

func TestNothingIsAllocatedForAFrame(t *testing.T) {
	s := flatField(seeded(1), usual, 64, 64, 400, 50)
	opt := Options{
		Rows: 64, Cols: 64, Format: usual, Threads: 1,
		Isolated: true, HitMap: true, Moments: true, Offsets: true, Zoom: 2, Tables: []*Table{evenTable()},
	}
	eachFastForm(t, func(t *testing.T, f form) {
		e, records := f.open(t, opt), must(s.array().To(f.dev))
		defer records.Release()
		if n := testing.AllocsPerRun(5, func() { ok(t, e.Add(records, s.counts, nil)) }); n > 10 {
			t.Errorf("%v allocations for a batch", n)
		}
	})
}

func TestNewCopiesTheOptions(t *testing.T) {
	s := flatField(seeded(1), usual, 4, 4, 1, 20)
	eachForm(t, func(t *testing.T, f form) {
		opt := Options{
			Rows: 4, Cols: 4, Format: usual, Factor: slices.Repeat([]float32{1}, 16), Ignored: make([]uint8, 16),
			Windows: [][2]float32{{0, 2000}}, Tables: []*Table{evenTable()},
		}
		e := f.open(t, opt)
		want := photonsOf(t, e, s)
		clear(opt.Factor)
		copy(opt.Ignored, slices.Repeat([]uint8{1}, 16))
		clear(opt.Windows)
		*opt.Tables[0] = Table{}
		equal(t, "photons", photonsOf(t, e, s), want)
	})
}
