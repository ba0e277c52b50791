package steady

import (
	"math"
	"slices"

	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/track"
)

// FirstDarks is how many frames a Cleaner needs before it can begin.
const FirstDarks = 64

// CleanerBytes is the memory that training with a Cleaner adds for each pixel: the first darks,
// its working copy of them, and its state.
const CleanerBytes = 4*FirstDarks + 32

// A Cleaner cures the frames that train a pedestal. It subtracts their common mode. If they are lit, it also gives each
// sample that is not dark the pixel's last dark one, which keeps both the mean and the variance.
//
// It judges by a guess of the pedestal, which Start makes and Refine improves. Frames and means go in and come out
// with the detector's own sign.
type Cleaner struct {
	cfg  Config
	lit  bool
	grid *grid

	levels Levels
	gates  []uint16
	last   []uint16 // each pixel's last dark sample
	dark   []int32  // how many it has had
	frames int
}

// NewCleaner returns one for a config that has been checked.
func NewCleaner(cfg Config, lit bool) *Cleaner {
	return &Cleaner{cfg: cfg, lit: lit, grid: newGrid(&cfg, cfg.Block)}
}

// Clone returns a copy that goes on by itself.
func (c *Cleaner) Clone() *Cleaner {
	own := *c
	own.levels.Values, own.gates = slices.Clone(c.levels.Values), slices.Clone(c.gates)
	own.last, own.dark = slices.Clone(c.last), slices.Clone(c.dark)
	return &own
}

// Started reports whether it has a guess.
func (c *Cleaner) Started() bool { return c.gates != nil }

// Start guesses the pedestal from a run's first frames, which it leaves as they are.
func (c *Cleaner) Start(frames [][]uint16) {
	work := make([][]uint16, len(frames))
	for f := range work {
		work[f] = make([]uint16, c.cfg.pixels())
	}
	if !c.lit {
		c.StartFrom(c.describe(frames, moments))
	} else {
		c.StartFrom(c.describe(frames, c.quantiles))
		if c.cfg.HasBlocks() { // the common mode has made the gates too wide for the faint photons
			c.clean(work, frames, false)
			c.StartFrom(c.describe(work, c.quantiles))
		}
	}
	c.Clean(work, frames)
	c.Refine(c.describe(work, moments))
	c.forget()
}

// StartFrom takes a pedestal as the guess.
func (c *Cleaner) StartFrom(mean, variance []float64) {
	n := c.cfg.pixels()
	c.levels, c.gates = Levels{make([]int32, n), c.cfg.Cols}, make([]uint16, n)
	c.last, c.dark, c.frames = make([]uint16, n), make([]int32, n), 0
	c.Refine(mean, variance)
	c.forget()
}

func (c *Cleaner) forget() {
	for i, level := range c.levels.Values {
		c.last[i] = uint16(min((level+track.Scale/2)/track.Scale, math.MaxUint16))
	}
	clear(c.dark)
	c.frames = 0
}

// Refine takes the pedestal of the cleaned frames so far, for the pixels that were dark in a quarter of them.
func (c *Cleaner) Refine(mean, variance []float64) {
	gates := c.cfg.Gates(variance)
	var least uint16
	if c.lit { // a gate that is too narrow by chance would keep the noise too low
		sorted := slices.DeleteFunc(slices.Clone(gates), func(gate uint16) bool { return gate == 0 })
		slices.Sort(sorted)
		least = append(sorted, 0)[len(sorted)/2]
	}
	for i, gate := range gates {
		if c.lit && gate != 0 && 4*int(c.dark[i]) < c.frames {
			continue
		}
		c.levels.Values[i] = track.Level(c.cfg.mirror(mean[i]))
		if gate != 0 {
			c.gates[i] = max(gate, least)
		}
	}
}

// describe returns the mean and the variance that estimate gives for each pixel's samples, which it may reorder.
func (c *Cleaner) describe(frames [][]uint16, estimate func(samples []int32) (mean, variance float64)) (means, variances []float64) {
	means, variances = make([]float64, c.cfg.pixels()), make([]float64, c.cfg.pixels())
	c.eachTile(func(from, to int) {
		samples := make([]int32, len(frames))
		for i := from; i < to; i++ {
			for f, frame := range frames {
				samples[f] = int32(frame[i])
			}
			means[i], variances[i] = estimate(samples)
		}
	})
	return means, variances
}

func (c *Cleaner) eachTile(do func(from, to int)) {
	const tile = 4096
	n := c.cfg.pixels()
	parallel.For(c.cfg.Threads, (n+tile-1)/tile, func(_, i int) { do(i*tile, min((i+1)*tile, n)) })
}

func moments(samples []int32) (mean, variance float64) {
	var sum, squares int64
	for _, x := range samples {
		sum += int64(x)
		squares += int64(x) * int64(x)
	}
	n := int64(len(samples))
	return float64(sum) / float64(n), float64(n*squares-sum*sum) / float64(n*n)
}

// quantiles takes the median, and the distance from it to one σ on the side that photons do not reach.
func (c *Cleaner) quantiles(samples []int32) (mean, variance float64) {
	slices.Sort(samples)
	if c.cfg.Negative {
		slices.Reverse(samples)
	}
	median := samples[(len(samples)-1)/2]
	noise := float64(median - samples[len(samples)*5/32])
	return float64(median), noise * noise
}

// Clean writes the cured frames into dst.
func (c *Cleaner) Clean(dst, src [][]uint16) { c.clean(dst, src, c.lit) }

func (c *Cleaner) clean(dst, src [][]uint16, hold bool) {
	corrector := &Corrector{Config: c.cfg, grid: c.grid, gates: c.gates}
	workers := make([]*worker, parallel.Threads(c.cfg.Threads))
	parallel.For(len(workers), len(src), func(w, f int) {
		if workers[w] == nil {
			workers[w] = newWorker(newRowMeter(c.grid, c.cfg.top(), fastestKernels()), c.grid)
		}
		copy(dst[f], src[f])
		corrector.correctFrame(workers[w], dst[f], dst[f], c.levels)
		if hold {
			workers[w].meter.(*rowMeter).markLit(dst[f], c.levels, c.gates)
		}
	})
	c.eachTile(func(from, to int) {
		for _, frame := range dst {
			if hold {
				holdLast(frame[from:to], c.last[from:to], c.dark[from:to])
			}
			if c.cfg.Negative {
				mirrorFast(frame[from:to], frame[from:to], c.cfg.top())
			}
		}
	})
	c.frames += len(src)
}

func holdLast(frame, last []uint16, dark []int32) {
	last, dark = last[:len(frame)], dark[:len(frame)]
	for i, sample := range frame {
		held, count := last[i], dark[i]
		if sample != notDark {
			held = sample
			count++
		}
		frame[i], last[i], dark[i] = held, held, count
	}
}

// SeldomDark counts the unmasked pixels that were dark in under a tenth of the frames, too few for their pedestal.
func (c *Cleaner) SeldomDark() (pixels int) {
	for i, dark := range c.dark {
		if c.lit && c.gates[i] != 0 && 10*int(dark) < c.frames {
			pixels++
		}
	}
	return pixels
}
