package steady

import (
	"math"
	"slices"

	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/track"
)

// Counts are what a cure has done. kernels/steady.cu adds to the same layout.
type Counts struct {
	Blind    uint64 // blocks, of all frames, that had too few dark pixels for an offset
	Relocked uint64 // times that a pixel was re-seated
}

// A Corrector cures frames on the host. One goroutine drives it. Call Restart first.
type Corrector struct {
	Config
	grid    *grid
	gates   []uint16
	workers []*worker
	history []uint16 // room for the last frames of an epoch
	recent  []uint16 // those frames, once the epoch has them all
}

// A worker is one thread's scratch memory, and its part of the sums.
type worker struct {
	meter   meter
	tallies []tally
	offsets []int32
	taken   []int64 // from each block in the open epoch: the sum of its offsets
	Counts
}

func newWorker(m meter, g *grid) *worker {
	return &worker{meter: m, tallies: make([]tally, g.blocks()), offsets: make([]int32, g.blocks()), taken: make([]int64, g.blocks())}
}

// NewCorrector returns one for a config that has been checked.
func NewCorrector(cfg Config) *Corrector {
	c := &Corrector{Config: cfg, grid: newGrid(&cfg, cfg.Block)}
	for range parallel.Threads(cfg.Threads) {
		c.workers = append(c.workers, newWorker(newMeter(&cfg, c.grid), c.grid))
	}
	c.history = make([]uint16, c.historyFrames()*c.pixels())
	return c
}

// Blocks returns how many blocks of a frame have unmasked pixels.
func (c *Config) Blocks() int {
	if !c.HasBlocks() {
		return 0
	}
	return len(slices.DeleteFunc(newGrid(c, c.Block).live, func(n int32) bool { return n == 0 }))
}

// Restart takes the noise of a new pedestal, and drops the open epoch.
func (c *Corrector) Restart(variance []float64) {
	c.gates = c.Gates(variance)
	for _, w := range c.workers {
		clear(w.taken)
	}
}

// Correct writes the cured frames into dst, which may be src. They share an epoch, which has these levels.
func (c *Corrector) Correct(dst, src []uint16, levels Levels) {
	n := c.pixels()
	const grain = 32 << 10 // the fewest samples that are worth waking a thread for
	parallel.For(min(len(c.workers), 1+len(src)/grain), len(src)/n, func(worker, f int) {
		c.correctFrame(c.workers[worker], dst[f*n:][:n], src[f*n:][:n], levels)
	})
}

func (c *Corrector) correctFrame(w *worker, dst, src []uint16, levels Levels) {
	if c.Negative {
		w.meter.mirror(dst, src)
		src = dst
	}
	if !c.HasBlocks() {
		return
	}
	w.meter.measure(src, levels, c.gates, w.tallies, Survey{})
	for b, t := range w.tallies {
		w.offsets[b] = 0
		if c.grid.enough(b, t.count) {
			w.offsets[b] = t.offset()
		} else if c.grid.live[b] > 0 {
			w.Blind++
		}
		w.taken[b] += int64(w.offsets[b])
	}
	w.meter.subtract(dst, src, w.offsets)
}

// Remember takes the cured frames of a span, of which Relock needs the last in each epoch. If the span closes its
// epoch, they must stay as they are until EndEpoch.
func (c *Corrector) Remember(frames []uint16, span track.Span) {
	n := c.pixels()
	from, to, slot := c.historyOf(span)
	if to-from == c.historyFrames() {
		c.recent = frames[from*n : to*n]
		return
	}
	copy(c.history[slot*n:], frames[from*n:to*n])
	c.recent = c.history
}

// EndEpoch follows the fold of the quiet samples. It re-seats the pixels that have jumped, and moves each pedestal
// towards its block's offsets. The rows of mean and variance are as far apart as those of the levels, which it renews.
func (c *Corrector) EndEpoch(mean, variance []float64, levels Levels) {
	g := c.grid
	steps := make([]float64, g.blocks())
	for b := range steps {
		var taken int64
		for _, w := range c.workers {
			taken += w.taken[b]
			w.taken[b] = 0
		}
		steps[b] = float64(taken) / float64(track.Scale*c.Window)
	}
	const rowsAtOnce = 16
	parallel.For(len(c.workers), (c.Rows+rowsAtOnce-1)/rowsAtOnce, func(worker, task int) {
		for y := task * rowsAtOnce; y < min((task+1)*rowsAtOnce, c.Rows); y++ {
			at := y * levels.Stride
			relocked := c.endRow(y, mean[at:][:c.Cols], variance[at:], levels.Values[at:], steps[y/g.height*g.across:])
			c.workers[worker].Relocked += relocked
		}
	})
	c.recent = nil
}

// endRow takes the steps of the row's blocks.
func (c *Corrector) endRow(y int, means, variance []float64, levels []int32, steps []float64) (relocked uint64) {
	gates := c.gates[y*c.Cols:][:len(means)]
	if c.TrackNoise {
		for x, gate := range gates {
			if gate != 0 {
				gates[x] = gateOf(variance[x])
			}
		}
	}
	if c.Relock {
		relocked = c.relockRow(y, means, gates)
	}
	for from := 0; from < len(means); from += c.grid.width {
		to := min(from+c.grid.width, len(means))
		c.move(means[from:to], levels[from:to], gates[from:to], steps[from/c.grid.width])
	}
	return relocked
}

// move adds a step to the unmasked pixels' means, and renews their levels.
func (c *Corrector) move(means []float64, levels []int32, gates []uint16, step float64) {
	for x, mean := range means {
		if gates[x] == 0 {
			continue
		}
		switch mean += step; { // the built-in min and max of floats are slower
		case mean < 0:
			mean = 0
		case mean > math.MaxUint16:
			mean = math.MaxUint16
		}
		if c.Negative { // so that a saved pedestal gives this very mean back
			mean = c.mirror(c.mirror(mean))
		}
		means[x], levels[x] = mean, int32(float64(mean*track.Scale)+0.5)
	}
}

// Counts returns those since ResetCounts.
func (c *Corrector) Counts() (all Counts) {
	for _, w := range c.workers {
		all.Blind += w.Blind
		all.Relocked += w.Relocked
	}
	return all
}

// ResetCounts starts them again from 0.
func (c *Corrector) ResetCounts() {
	for _, w := range c.workers {
		w.Counts = Counts{}
	}
}
