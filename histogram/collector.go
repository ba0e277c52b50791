package histogram

import (
	"context"
	"errors"
	"fmt"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/fault"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/stage"
)

// A collector joins fills into batches on the device. Each batch walks through all the counts, which are far
// larger than any cache, so a short one costs nearly as much as a long one. A GPU has two buffers: one is uploaded
// while the other is counted.
type collector struct {
	h       *Histogram
	buffers []*device.Buffer
	turn    int   // the buffer that is filling
	pending int   // frames in it
	broken  error // a panic that left a batch half counted, after which no count could be trusted

	// On a GPU only:
	upload, compute *device.Stream
	uploader        *stage.Uploader
	keeper          *stage.Keeper
	uploaded        *device.Event
	counted         [2]*device.Event
}

func collectorBuffers(dev *device.Device) int {
	if dev.IsGPU() {
		return 2
	}
	return 1
}

func (c *collector) open(h *Histogram) error {
	c.h = h
	for range collectorBuffers(h.dev) {
		buf, err := h.dev.Alloc(h.cfg.Batch * h.cfg.frameBytes())
		if err != nil {
			return err
		}
		c.buffers = append(c.buffers, buf)
	}
	if !h.dev.IsGPU() {
		return nil
	}
	var errs [5]error
	c.upload, errs[0] = h.dev.NewStream()
	c.compute, errs[1] = h.dev.NewStream()
	c.uploaded, errs[2] = h.dev.NewEvent()
	c.counted[0], errs[3] = h.dev.NewEvent()
	c.counted[1], errs[4] = h.dev.NewEvent()
	const fillsAhead = 4
	c.uploader, c.keeper = stage.NewUploader(h.dev, c.upload, h.cfg.Threads), stage.NewKeeper(h.dev, fillsAhead)
	c.uploader.Timer = h.timers.Upload
	return errors.Join(errs[:]...)
}

func (c *collector) add(frames frame.Array) error {
	if c.broken != nil {
		return c.broken
	}
	n, batch := frames.Shape()[0], c.h.cfg.Batch
	if stage.Resident(c.h.dev, frames) && 2*n >= batch {
		return c.countInPlace(frames)
	}
	for from := 0; from < n; {
		part, err := frames.Slice(from, min(n, from+batch-c.pending))
		if err != nil {
			return err
		}
		if err := c.copy(part); err != nil {
			return err
		}
		taken := part.Shape()[0]
		from, c.pending = from+taken, c.pending+taken
		if c.accept(taken); c.pending == batch {
			if err := c.countPending(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *collector) accept(frames int) {
	c.h.frames += frames
	c.h.timedFrames += frames
}

// copy appends frames to the pending ones.
func (c *collector) copy(frames frame.Array) error {
	dst, offset := c.buffers[c.turn], c.pending*c.h.cfg.frameBytes()
	switch {
	case c.h.dev.IsGPU():
		return c.keeper.While(frames, c.upload, func() error { return c.uploader.Copy(dst, offset, frames) })
	case frames.OnGPU():
		return device.Copy(dst, offset, frames.Buffer(), frames.Offset(), frames.ByteSize())
	}
	if err := frames.Buffer().Ready().Wait(context.Background()); err != nil {
		return err
	}
	parallel.Copy(c.h.cfg.Threads, dst.Bytes()[offset:offset+frames.ByteSize()], frames.Bytes())
	return nil
}

func (c *collector) countInPlace(frames frame.Array) error {
	err := c.countPending()
	if err == nil && c.h.dev.IsGPU() {
		err = c.keeper.While(frames, c.compute, func() error { return c.count(frames, frames.Buffer().Ready()) })
	} else if err == nil {
		err = c.count(frames, frames.Buffer().Ready())
	}
	if err == nil {
		c.accept(frames.Shape()[0])
	}
	return err
}

func (c *collector) countPending() error {
	if c.pending == 0 {
		return nil
	}
	cfg, was := c.h.cfg, c.turn
	frames, err := frame.FromBuffer(c.buffers[was], 0, cfg.DType, c.pending, cfg.rows, cfg.cols)
	if err != nil {
		return err
	}
	c.pending, c.turn = 0, (was+1)%len(c.buffers)
	if !c.h.dev.IsGPU() {
		return c.count(frames, nil)
	}
	return errors.Join(c.upload.Record(c.uploaded), c.count(frames, c.uploaded),
		c.compute.Record(c.counted[was]), c.upload.After(c.counted[c.turn]))
}

func (c *collector) count(frames frame.Array, ready *device.Event) (err error) {
	if c.h.dev.IsGPU() {
		err = c.compute.After(ready)
	} else {
		err = ready.Wait(context.Background())
	}
	if err != nil {
		return err
	}
	fill := func() error { return c.h.engine.fill(frames, c.h.nSigma) }
	if panicked := fault.Try(func() { err = c.h.timers.Kernel.Time(c.compute, fill) }); panicked != nil {
		c.broken = fmt.Errorf("histogram: the counts are incomplete, so close this histogram: %w", panicked)
		return c.broken
	}
	return err
}

func (c *collector) flush() error {
	if c.broken != nil {
		return c.broken
	}
	err := c.countPending()
	if c.h.dev.IsGPU() {
		err = errors.Join(err, c.compute.Synchronize(), c.keeper.Wait())
	}
	return err
}

func (c *collector) close() error {
	err := c.keeper.Close()
	if c.uploader != nil {
		c.uploader.Close()
	}
	for _, buf := range c.buffers {
		buf.Release()
	}
	return errors.Join(err, c.upload.Close(), c.compute.Close(),
		c.uploaded.Close(), c.counted[0].Close(), c.counted[1].Close())
}
