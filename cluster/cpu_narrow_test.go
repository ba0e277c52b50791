package cluster

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/internal/track"
)

// newNarrowArgs returns a band whose cuts lie under narrowLimit, with the sums of no frame.
func newNarrowArgs(a *cpuArena) *narrowArgs {
	rows, cols := 1+a.IntN(7), 1+a.IntN(100)
	stride := stage.Ceil(cols+1, blockPixels) * blockPixels
	n, cut := rows*stride, a.below(2, 1<<10, 1<<16, (narrowLimit+1)<<8)
	m := &narrowArgs{
		rows: rows, cols: cols, stride: stride, inverse: stage.Ceil(1<<40, stride),
		t: cpuSlice(a, n, cut), u: cpuSlice(a, n, a.below(2, 1<<12, 1<<22, math.MaxInt32)),
		count: cpuSlice(a, n, a.Int32), sum: cpuSlice(a, n, a.Int32),
		rawSkip: cols - stride, place: a.IntN(32000) << 16, placeSkip: 1<<16 - stride,
		strips: stride / blockPixels, totals: cpuSlice[int32](a, n*a.IntN(2), nil),
		frames: 1 + a.IntN(siftFrames), pixels: a.IntN(2 * n), words: stage.Ceil(n, 64),
	}
	m.narrowBand = narrowBand{
		cuts:    cpuSlice[cutBlock](a, m.strips*rows, nil),
		bases:   cpuSlice[baseBlock](a, (m.strips+1)*(rows+2), nil),
		newHits: cpuSlice[uint16](a, n, nil), newQuiet: cpuSlice[uint16](a, n, nil),
		live: cpuSlice(a, m.strips*rows, a.Uint32),
	}
	m.carry = cpuSlice[[blockPixels]int16](a, m.frames*(rows+2), nil)
	m.marks = cpuSlice[uint64](a, m.frames*m.words, nil)
	m.raw, m.level = a.rawAndLevel((m.frames-1)*m.pixels+(rows+1)*cols+stride+3, n+2*stride+3)
	for i, level := range m.level[stride+1:][:n] {
		if level == cpuIgnored {
			m.t[i], m.u[i] = math.MaxInt32, math.MaxInt32
		}
	}
	return m
}

func TestCPUNarrowTwins(t *testing.T) {
	cpuTwins(t, []int{3}, func(a *cpuArena, k cpuKernels, f Format) []any {
		narrow := k.narrow
		if narrow == nil {
			narrow = narrowTwins(f.DType)
		}
		m := newNarrowArgs(a)
		largest := narrow.prepare(m)
		narrow.sift(m)
		m.carry, m.middle = nil, [blockPixels]int16{} // each uses them in its own way
		marked := slices.Clone(m.marks)
		m.listed = make([]uint32, len(m.t))
		m.listed = m.listed[:listGo(m.listed, m.marks[:m.words])]
		m.windows, m.step = cpuSlice[int32](a, len(m.listed)*windowWords+1, nil), 4*windowWords
		var centres, saturated int
		if len(m.listed) > 0 {
			centres = narrow.confirm(m)
		}
		m.windows = m.windows[:centres*windowWords]
		records := cpuSlice(a, centres*f.RecordSize(), func() byte { return 0xFF })
		if centres > 0 {
			saturated = narrow.convert(records, m.windows, 0)
		}
		narrow.drain(m)
		quiet := cpuSlice(a, len(m.t), a.Uint64)
		narrow.widen(quiet, m.newQuiet)
		return []any{quiet, largest, marked, centres, records, saturated, narrow.switched(m), m}
	})
}

// narrowBands counts the bands that each finder with a narrow search last searched in 16 bits.
func (c *cpuTrio) narrowBands() (narrow, wide int) {
	for _, f := range c.finders[1:] {
		e := f.engine.(*cpuEngine)
		for i := 0; e.narrow != nil && i < len(e.bands); i++ {
			if e.bands[i].narrow {
				narrow++
			} else {
				wide++
			}
		}
	}
	return narrow, wide
}

// edgeFrames puts samples, and the totals of windows, within an ADU of the cuts, and others at the
// ends of the range. The noise is the cut.
func (s *cpuScene) edgeFrames(n int) (data []uint16) {
	for range n {
		rare, share := []int{2, 9, 60}[s.rng.IntN(3)], []float64{0, 1. / 3, -1, 1}[s.rng.IntN(4)]
		for i, mean := range s.mean {
			cut := math.Sqrt(s.variance[i])
			adu := mean + share*cut
			if s.rng.IntN(rare) == 0 {
				adu = []float64{
					mean + cut, mean - cut, mean, 0, 65535, mean - 32768, mean + 32767, mean + 2*cut,
				}[s.rng.IntN(8)]
			}
			adu = math.Round(adu + 1.5*(2*s.rng.Float64()-1))
			data = append(data, uint16(min(max(adu, 0), math.MaxUint16)))
		}
	}
	return data
}

func TestCPUNarrowAtTheCuts(t *testing.T) {
	cuts := []float64{0, 0.4, 1, 3, 225, 511, narrowLimit - 1, narrowLimit, narrowLimit + 1, 9000}
	var narrow, wide int
	for seed := range uint64(6 * len(cuts)) {
		cut := cuts[int(seed)%len(cuts)]
		r := rand.New(rand.NewPCG(seed, 1))
		means := [][]float64{{20000}, {5000, 33000, 60000}, {0, 1, 32767, 32768, 65534}}[r.IntN(3)]
		rows, cols := 1+r.IntN(14), []int{1, 2, 30, 31, 32, 33, 63, 70}[r.IntN(8)]
		s := newCPUScene(seed, rows, cols, func(r *rand.Rand) (mean, variance float64) {
			fraction := func() float64 { return []float64{0, 1, 128, 255}[r.IntN(4)] / track.Scale }
			noise := cut + fraction()
			return means[r.IntN(len(means))] + fraction(), noise * noise
		})
		opt := Options{
			NSigma: 1, Epoch: []int{NoTracking, 4, 11, 64}[r.IntN(4)], DType: cpuDTypes[r.IntN(4)],
			Spectrum: true, SpectrumRange: [2]float64{-70000, 70000},
			GainBits: true, Threads: 1 + r.IntN(4),
		}
		if r.IntN(2) == 0 {
			opt.Mask = make([]uint8, rows*cols)
			for i := 1; i < len(opt.Mask); i++ {
				opt.Mask[i] = uint8(r.IntN(8) / 7)
			}
		}
		c := newCPUTrio(t, s, opt)
		c.search(s.edgeFrames(1), s.edgeFrames(19), s.edgeFrames(20))
		n, w := c.narrowBands()
		if narrow, wide = narrow+n, wide+w; cut <= narrowLimit && w > 0 || cut > narrowLimit && n > 0 {
			t.Errorf("a cut of %v has %d narrow bands and %d wide ones", cut, n, w)
		}
		c.finish()
	}
	if narrow == 0 || wide == 0 {
		t.Errorf("the cases have %d narrow bands and %d wide ones, and must have both", narrow, wide)
	}
}

// Every sample is quiet and as far from its level as can be, which fills the 16-bit sums.
func TestCPUNarrowLongEpochs(t *testing.T) {
	for _, cut := range []float64{31.9, 127.9, 225.9, narrowLimit + 0.9} {
		for _, sign := range []float64{-1, 1} {
			// A lone pixel's total is its value, so it stays quiet up to the cut.
			s := newCPUScene(1, 1, 1, func(*rand.Rand) (float64, float64) { return 9000.5, cut * cut })
			c := newCPUTrio(t, s, Options{NSigma: 1, Epoch: 1024, PedestalWindow: 40000})
			word := uint16(9000.5 + sign*(math.Floor(cut)+0.5))
			c.search(slices.Repeat([]uint16{word}, 300), slices.Repeat([]uint16{word}, 800))
			c.finish()
		}
	}
}

// One noisy pixel widens only its own band, and a new n-sigma moves bands either way in mid-epoch.
func TestCPUNarrowAndWideBandsMix(t *testing.T) {
	s := newCPUScene(5, 24, 40, cpuUsualPixel)
	s.variance[100], s.wild = 1000*1000, 0.002
	c := newCPUTrio(t, s, Options{Threads: 4, Epoch: 16, Spectrum: true})
	for _, step := range []struct {
		nSigma float64
		wide   int // of 4 bands
	}{{5, 1}, {3, 0}, {1000, 4}, {4, 1}, {2, 0}} {
		c.each(func(f *Finder) error { return f.SetNSigma(step.nSigma) })
		c.search(s.frames(7), s.frames(4))
		if narrow, wide := c.narrowBands(); 4*wide != step.wide*(narrow+wide) {
			t.Errorf("n-sigma %v: %d narrow bands and %d wide ones", step.nSigma, narrow, wide)
		}
	}
	c.finish()
}

// Bright frames use up the room for windows, so a batch is gathered partly from its frames.
func TestCPUNarrowWindowsOverflow(t *testing.T) {
	s := newCPUScene(6, 20, 50, cpuUsualPixel)
	s.photons = 0.07
	c := newCPUTrio(t, s, Options{Threads: 2})
	c.search(s.frames(30))
	starts := c.finders[1].slots[0].job.(*cpuJob).saved[0].starts
	if starts[0] == notSaved || starts[len(starts)-1] != notSaved {
		t.Errorf("only the first frames should be saved: %v", starts)
	}
	c.finish()
}

// Pixels with no noise all need the exact test, so their band changes to 32 bits in mid-epoch.
func TestCPUNarrowGivesUpOnDeadRows(t *testing.T) {
	s := newCPUScene(10, 24, 40, cpuUsualPixel)
	for i := range 5 * 40 {
		s.mean[i], s.variance[i] = 1000, 0
	}
	for _, epoch := range []int{NoTracking, 16} {
		c := newCPUTrio(t, s, Options{Threads: 4, Epoch: epoch, Spectrum: true})
		for _, f := range c.finders[1:] {
			f.engine.(*cpuEngine).mostDoubts = 40
		}
		c.search(s.frames(9), s.frames(30))
		if narrow, wide := c.narrowBands(); narrow != 3*wide {
			t.Errorf("%d narrow bands and %d wide ones", narrow, wide)
		}
		c.finish()
	}
}
