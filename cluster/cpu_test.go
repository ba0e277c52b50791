package cluster

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/pedestal"
)

var cpuDTypes = []frame.DType{frame.Int16, frame.Int32, frame.Float32, frame.Float64}

func cpuMust(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A cpuScene is a pedestal and a source of frames that fit it.
type cpuScene struct {
	rng            *rand.Rand
	rows, cols     int
	mean, variance []float64
	photons        float64 // for each pixel
	wild           float64 // the share of samples at any value, the ends of the range above all
}

func newCPUScene(seed uint64, rows, cols int, pixel func(*rand.Rand) (mean, variance float64)) *cpuScene {
	s := &cpuScene{rng: rand.New(rand.NewPCG(seed, 0)), rows: rows, cols: cols, photons: 0.015}
	for range rows * cols {
		mean, variance := pixel(s.rng)
		s.mean, s.variance = append(s.mean, mean), append(s.variance, variance)
	}
	return s
}

func cpuUsualPixel(r *rand.Rand) (mean, variance float64) {
	return 4000 + 1000*r.Float64(), 100 + 100*r.Float64()
}

var cpuPixels = map[string]func(*rand.Rand) (mean, variance float64){
	"usual": cpuUsualPixel,
	"ties":  func(r *rand.Rand) (float64, float64) { return 100 + float64(r.IntN(2))/2, float64(r.IntN(2)) },
	"extreme": func(r *rand.Rand) (float64, float64) {
		return []float64{0, 0.5, 16383, 32767.5, 65535}[r.IntN(5)], []float64{0, 1, 1e8, 1e300}[r.IntN(4)]
	},
	"always quiet": func(r *rand.Rand) (float64, float64) { return 65535 * float64(r.IntN(2)), 1e14 },
}

func (s *cpuScene) frames(n int) []uint16 {
	data := make([]uint16, n*len(s.mean))
	for i := range data {
		pixel := i % len(s.mean)
		adu := s.mean[pixel] + min(math.Sqrt(s.variance[pixel]), 20)*s.rng.NormFloat64()
		switch p := s.rng.Float64(); {
		case p < s.wild:
			adu = []float64{0, 65535, 65535, 65535 * s.rng.Float64()}[s.rng.IntN(4)]
		case p < s.wild+s.photons:
			adu += 1000
		}
		data[i] = uint16(min(max(math.Round(adu), 0), math.MaxUint16))
	}
	return data
}

func (s *cpuScene) restart(t rapid.TB, f *Finder) {
	p, err := pedestal.FromArrays(s.mean, s.variance, s.rows, s.cols, 1000, pedestal.Options{})
	cpuMust(t, err)
	cpuMust(t, f.SetPedestal(p))
}

func (s *cpuScene) finder(t rapid.TB, opt Options, portable bool) *Finder {
	if portable {
		return s.finderWith(t, opt, portableKernels)
	}
	f, err := NewFinder(device.CPU(), s.rows, s.cols, opt)
	cpuMust(t, err)
	s.restart(t, f)
	return f
}

func (s *cpuScene) finderWith(t rapid.TB, opt Options, kernels cpuKernels) *Finder {
	f := s.finder(t, opt, false)
	var err error
	f.engine, err = newCPU(f.cfg, kernels)
	cpuMust(t, err)
	return f
}

// cpuTrio is a reference finder, then those that must equal it: portable, and each set of vectors.
type cpuTrio struct {
	t       rapid.TB
	scene   *cpuScene
	finders []*Finder
}

func newCPUTrio(t rapid.TB, s *cpuScene, opt Options) *cpuTrio {
	plain := opt
	plain.Reference = true
	c := &cpuTrio{t, s, []*Finder{s.finder(t, plain, false)}}
	format := c.finders[0].cfg.format
	sets := append([]cpuKernels{portableKernels}, vectorKernels(format)...)
	if format.Size == 3 {
		twins := portableKernels
		twins.narrow = narrowTwins(format.DType)
		sets = slices.Insert(sets, 0, twins)
	}
	for _, kernels := range sets {
		f := s.finderWith(t, opt, kernels)
		e := f.engine.(*cpuEngine)
		e.grain = 1                // small frames get threads too
		e.mostDoubts = math.MaxInt // and the narrow search keeps the hard ones
		c.finders = append(c.finders, f)
	}
	return c
}

func (c *cpuTrio) each(do func(*Finder) error) {
	for _, f := range c.finders {
		cpuMust(c.t, do(f))
	}
}

func (c *cpuTrio) same(what string, get func(*Finder) (any, error)) {
	c.t.Helper()
	want, err := get(c.finders[0])
	cpuMust(c.t, err)
	for _, f := range c.finders[1:] {
		got, err := get(f)
		if cpuMust(c.t, err); !reflect.DeepEqual(got, want) {
			c.t.Fatalf("%s: %s differ from the reference's\n got %.400s\nwant %.400s", f.Backend(), what, fmt.Sprint(got), fmt.Sprint(want))
		}
	}
}

func cpuSummaries(j job) []summary {
	if fast, ok := j.(*cpuJob); ok {
		return fast.frames
	}
	return j.(*referenceJob).frames
}

// search submits the batches together, and gathers each of them again once the later ones have moved the pedestal.
func (c *cpuTrio) search(batches ...[]uint16) {
	c.t.Helper()
	c.same("results", func(f *Finder) (any, error) {
		var tickets []Ticket
		for _, data := range batches {
			stack, err := frame.StackOf(data, c.scene.rows, c.scene.cols, 0)
			cpuMust(c.t, err)
			ticket, err := f.Submit(stack)
			cpuMust(c.t, err)
			tickets = append(tickets, ticket)
		}
		var results []any
		for _, ticket := range tickets {
			s := ticket.slot
			<-ticket.settled
			cpuMust(c.t, s.err)
			summaries := cpuSummaries(s.job)
			_, _, err := s.job.gathered()
			cpuMust(c.t, err)
			from, to := len(summaries)/3, len(summaries)
			dirty := bytes.Repeat([]byte{0xA5}, s.recordBytes(from, to))
			cpuMust(c.t, s.job.gather(from, to, device.Wrap(dirty)))
			_, _, err = s.job.gathered()
			cpuMust(c.t, err)
			results = append(results, append([]summary{}, summaries...), dirty)
			found, err := f.Collect(context.Background(), ticket)
			cpuMust(c.t, err)
			for _, clusters := range found {
				results = append(results, string(clusters.Records))
			}
		}
		return append(results, f.monitor.saturated.Load()), nil
	})
}

func (c *cpuTrio) compareState() {
	c.t.Helper()
	c.same("sums", func(f *Finder) (any, error) {
		var s snapshot
		var counts [][]uint64
		for _, p := range []plane{hitsPlane, quietPlane, earlierPlane} {
			counts = append(counts, want[uint64](&s, p, f.cfg.pixels()))
		}
		counts = append(counts, want[uint64](&s, spectrumPlane, f.cfg.spectrum.Bins+2))
		return counts, f.take(&s)
	})
	c.same("tracked states", func(f *Finder) (any, error) {
		mean, noise, err := f.Tracked()
		return slices.Concat(mean, noise), err
	})
}

func (c *cpuTrio) finish() {
	c.t.Helper()
	c.compareState()
	c.each((*Finder).Close)
}

func cpuDrawOptions(t *rapid.T, s *cpuScene) Options {
	opt := Options{
		Size:           rapid.SampledFrom([]int{3, 3, 3, 5, 7, 9}).Draw(t, "size"),
		DType:          rapid.SampledFrom(cpuDTypes).Draw(t, "dtype"),
		Epoch:          rapid.SampledFrom([]int{NoTracking, 1, 2, 3, 4, 8, 20}).Draw(t, "epoch"),
		PedestalWindow: rapid.SampledFrom([]int{20, 1000}).Draw(t, "window"),
		TrackNoise:     rapid.Bool().Draw(t, "track noise"),
		GainBits:       rapid.Bool().Draw(t, "gain bits"),
		Spectrum:       rapid.Bool().Draw(t, "spectrum"),
		Threads:        rapid.SampledFrom([]int{1, 2, 3, 16, 100}).Draw(t, "threads"),
	}
	if share := rapid.SampledFrom([]float64{0, 0.02, 0.6}).Draw(t, "masked"); share > 0 {
		opt.Mask = make([]uint8, len(s.mean))
		for i := range opt.Mask {
			if s.rng.Float64() < share {
				opt.Mask[i] = uint8(1 + s.rng.IntN(255))
			}
		}
		opt.Mask[s.rng.IntN(len(opt.Mask))] = 0
	}
	opt.Negative = rapid.IntRange(0, 5).Draw(t, "negative") == 0
	if rapid.IntRange(0, 3).Draw(t, "cures") == 0 {
		opt.Relock = opt.Epoch >= 16
		if len(s.mean) >= 16 {
			opt.CommonMode = [2]int{s.rows, s.cols}
		}
	}
	return opt
}

func TestCPUEqualsReference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		kind := rapid.SampledFrom([]string{"usual", "ties", "extreme", "always quiet"}).Draw(t, "pixels")
		rows, cols := rapid.IntRange(1, 40).Draw(t, "rows"), rapid.IntRange(1, 50).Draw(t, "cols")
		s := newCPUScene(rapid.Uint64().Draw(t, "seed"), rows, cols, cpuPixels[kind])
		s.wild = rapid.SampledFrom([]float64{0, 0.01, 1}).Draw(t, "wild")
		c := newCPUTrio(t, s, cpuDrawOptions(t, s))
		for range 8 {
			switch rapid.IntRange(0, 9).Draw(t, "step") {
			case 9:
				c.each(func(f *Finder) error { s.restart(t, f); return nil })
			case 8:
				c.each((*Finder).ResetSums)
			case 7:
				c.compareState()
			case 6:
				nSigma := rapid.SampledFrom([]float64{1e-9, 1, 3.3, 1e9}).Draw(t, "n-sigma")
				c.each(func(f *Finder) error { return f.SetNSigma(nSigma) })
			default:
				var batches [][]uint16
				for _, n := range rapid.SliceOfN(rapid.IntRange(0, 9), 1, 3).Draw(t, "batches") {
					batches = append(batches, s.frames(n))
				}
				c.search(batches...)
			}
		}
		c.finish()
	})
}

// The packed sums of a pixel that is always quiet at 65535 are as full as they can be.
func TestCPULongEpochs(t *testing.T) {
	for _, epoch := range []int{NoTracking, 254, 255, 256, 1024} {
		for _, batch := range []int{1, 100, 255, 1100} {
			s := newCPUScene(1, 3, 9, cpuPixels["always quiet"])
			c := newCPUTrio(t, s, Options{Epoch: epoch, PedestalWindow: 1024, TrackNoise: batch == 100, Threads: 2})
			for done := 0; done < 1100; done += batch {
				c.search(slices.Repeat([]uint16{math.MaxUint16}, batch*len(s.mean)))
			}
			c.finish()
		}
	}
}

func TestCPULongSides(t *testing.T) {
	for _, shape := range [][2]int{{1, 32767}, {32767, 1}, {3, 32767}, {130, 403}} {
		for _, size := range []int{3, 9} {
			s := newCPUScene(2, shape[0], shape[1], cpuUsualPixel)
			opt := Options{Size: size, Epoch: narrowEpoch, Threads: 1, Spectrum: true}
			if size == 9 {
				opt.Epoch, opt.Threads = 1, 2
			}
			c := newCPUTrio(t, s, opt)
			c.search(s.frames(2))
			c.finish()
		}
	}
}

func TestCPUPaddingAcrossBands(t *testing.T) {
	s := newCPUScene(3, 40, 40, cpuUsualPixel)
	c := newCPUTrio(t, s, Options{Threads: 8})
	data := s.frames(4)
	for i, run := range [][2]int{{0, 512}, {300, 811}, {1088, 1600}} {
		for pixel := run[0]; pixel < run[1]; pixel++ {
			data[i*len(s.mean)+pixel] = math.MaxUint16
		}
	}
	c.search(data)
	if stats, err := c.finders[1].Stats(); err != nil || stats.PaddedFrames != 2 {
		t.Errorf("%d padded frames (error %v), want 2", stats.PaddedFrames, err)
	}
	c.finish()
}

func BenchmarkCPU(b *testing.B) {
	s := newCPUScene(1, 400, 400, cpuUsualPixel)
	stack, err := frame.StackOf(s.frames(256), s.rows, s.cols, 0)
	cpuMust(b, err)
	for _, c := range []struct {
		name string
		opt  Options
	}{
		{"3x3", Options{Threads: 1}},
		{"3x3 all cores", Options{}},
		{"3x3 single frames", Options{Threads: 1, Batch: 1}},
		{"3x3 spectrum only", Options{Threads: 1, Spectrum: true, Records: Nowhere}},
		{"3x3 noise tracked", Options{Threads: 1, TrackNoise: true}},
		{"9x9", Options{Threads: 1, Size: 9}},
		{"9x9 int16", Options{Threads: 1, Size: 9, DType: frame.Int16}},
	} {
		format := Format{cmp.Or(c.opt.Size, 3), cmp.Or(c.opt.DType, frame.Int32)}
		for _, kernels := range append(vectorKernels(format), portableKernels) {
			f := s.finderWith(b, c.opt, kernels)
			b.Run(f.Backend()+"/"+c.name, func(b *testing.B) {
				search := func() {
					for _, err := range f.Views(b.Context(), stack) {
						cpuMust(b, err)
					}
				}
				search() // allocates
				for b.Loop() {
					search()
				}
				b.ReportMetric(float64(b.N*stack.Len())/b.Elapsed().Seconds(), "frames/s")
			})
			cpuMust(b, f.Close())
		}
	}
}
