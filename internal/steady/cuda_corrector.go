package steady

import (
	"errors"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/internal/track"
)

// A GPUCorrector is a Corrector whose frames and pedestal are on a GPU. Its methods only queue their work.
type GPUCorrector struct {
	gpu
	atOnce int // frames that the scratch memory serves

	live, offsets, sums, taken, nextTaken *device.Buffer
	history                               *device.Buffer
	recent                                device.Arg
	// Counts holds the struct of that name.
	Counts *device.Buffer
}

// NewGPUCorrector returns one that works on stream. Call Restart first.
func NewGPUCorrector(cfg Config, dev *device.Device, stream *device.Stream) (*GPUCorrector, error) {
	c := new(GPUCorrector)
	err := c.open(cfg, newGrid(&cfg, cfg.Block), dev, stream)
	const mostFrames, mostBlocks, mostPixels = 128, 1 << 22, 1 << 28
	m, blocks := c.memory, c.grid.blocks()
	c.atOnce = max(min(mostFrames, mostBlocks/blocks, mostPixels/cfg.pixels()), 1)
	c.live, c.offsets, c.sums = stage.Filled(m, c.grid.live), m.Zeros(4*c.atOnce*blocks), m.Zeros(16*c.atOnce*blocks)
	c.taken, c.nextTaken, c.Counts = m.Zeros(8*blocks), m.Zeros(8*blocks), m.Zeros(16)
	if cfg.Relock {
		c.history = m.Zeros(2 * cfg.historyFrames() * cfg.pixels())
	}
	if err := errors.Join(err, m.Wait()); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Restart is Corrector.Restart. It waits for the queued work.
func (c *GPUCorrector) Restart(variance []float64) error {
	return errors.Join(c.stream.Zero(c.taken), c.SetGates(c.cfg.Gates(variance)))
}

// Correct is Corrector.Correct, for n frames.
func (c *GPUCorrector) Correct(dst, src device.Arg, n int, levels device.Arg) error {
	for from := 0; from < n; from += c.atOnce {
		skip := device.Arg(2 * from * c.cfg.pixels())
		if err := c.correct(dst+skip, src+skip, min(n-from, c.atOnce), levels); err != nil {
			return err
		}
	}
	return nil
}

func (c *GPUCorrector) correct(dst, src device.Arg, n int, levels device.Arg) error {
	if c.cfg.Negative {
		if err := c.apply(dst, src, n, 0); err != nil {
			return err
		}
		src = dst
	}
	if !c.cfg.HasBlocks() {
		return nil
	}
	blocks := c.grid.blocks()
	err := c.tally(c.kernels.measure, measureStrip, Frames{Pixels: src, Levels: levels}, Series{Step: 1, Count: n}, c.offsets.Arg(), blocks, 1, c.sums.Arg())
	if err == nil {
		err = c.launch(c.kernels.offsets, n*blocks, device.Arg(n), c.live.Arg(), c.sums.Arg(), c.offsets.Arg(), c.taken.Arg(), c.Counts.Arg())
	}
	if err != nil {
		return err
	}
	return c.apply(dst, src, n, c.offsets.Arg())
}

// apply mirrors the frames if there are no offsets.
func (c *GPUCorrector) apply(dst, src device.Arg, n int, offsets device.Arg) error {
	aligned := c.cfg.pixels()%applyPixels == 0 && (dst|src)%(2*applyPixels) == 0
	threads := stage.Ceil(c.cfg.pixels(), applyPixels) * stage.Ceil(n, applyFrames)
	return c.launch(c.kernels.apply, threads, dst, src, device.Arg(n), offsets, stage.Flag(aligned))
}

// Remember is Corrector.Remember, for the frames that start at that offset of a buffer.
func (c *GPUCorrector) Remember(frames *device.Buffer, offset int, span track.Span) error {
	size := 2 * c.cfg.pixels()
	from, to, slot := c.cfg.historyOf(span)
	switch to - from {
	case 0:
		return nil
	case c.cfg.historyFrames():
		c.recent = frames.Arg() + device.Arg(offset+from*size)
		return nil
	}
	c.recent = c.history.Arg()
	return c.stream.Copy(c.history, slot*size, frames, offset+from*size, (to-from)*size)
}

// EndEpoch is Corrector.EndEpoch. Levels may be 0, for none.
func (c *GPUCorrector) EndEpoch(mean, variance, levels device.Arg) error {
	cfg := &c.cfg
	if !cfg.TrackNoise {
		variance = 0
	}
	c.taken, c.nextTaken = c.nextTaken, c.taken
	return c.launch(c.kernels.endEpoch, cfg.pixels(), mean, variance, levels, c.gates.Arg(), c.nextTaken.Arg(), c.taken.Arg(),
		device.Float64(float64(track.Scale*cfg.Window)), stage.Flag(cfg.Negative), c.recent, device.Arg(cfg.historyFrames()), c.Counts.Arg())
}
