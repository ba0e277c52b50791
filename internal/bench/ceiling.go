// Package bench measures the product beside the limits of the machine that it runs on.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/parallel"
)

// Ceilings are the speeds of plain copies, in GB/s. All but HostCopy are 0 without a GPU.
type Ceilings struct {
	HostCopy  float64 `json:"host_copy_gb_s"` // bytes copied, on all cores
	Upload    float64 `json:"upload_gb_s"`    // from pinned memory
	Download  float64 `json:"download_gb_s"`
	TwoWay    float64 `json:"two_way_gb_s"`    // in each direction, with both at once
	GPUMemory float64 `json:"gpu_memory_gb_s"` // bytes read plus bytes written
}

// median returns the middle time of some passes, after one that warms clocks, caches and pools.
func median(ctx context.Context, repeats int, pass func() (time.Duration, error)) (time.Duration, error) {
	times := make([]time.Duration, 1+repeats)
	for i := range times {
		err := ctx.Err()
		if err == nil {
			times[i], err = pass()
		}
		if err != nil {
			return 0, err
		}
	}
	times = times[1:]
	slices.Sort(times)
	return (times[(repeats-1)/2] + times[repeats/2]) / 2, nil
}

// timed makes a pass of work that is timed as a whole.
func timed(work func() error) func() (time.Duration, error) {
	return func() (time.Duration, error) {
		start := time.Now()
		err := work()
		return time.Since(start), err
	}
}

// A gauge times plain copies through buffers that are larger than the caches.
type gauge struct {
	Ceilings
	hostIn, hostOut, gpuIn, gpuOut *device.Buffer
	up, down                       *device.Stream
}

const gaugeBytes = 512 << 20

func newGauge(ctx context.Context, dev *device.Device) (*gauge, error) {
	g := new(gauge)
	if err := g.measure(ctx, dev); err != nil {
		g.close()
		return nil, fmt.Errorf("measuring the ceilings: %w", err)
	}
	return g, nil
}

func (g *gauge) measure(ctx context.Context, dev *device.Device) error {
	var errs [4]error
	g.hostIn, errs[0] = dev.AllocHost(gaugeBytes)
	g.hostOut, errs[1] = dev.AllocHost(gaugeBytes)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	for i, in := 0, g.hostIn.Bytes(); i < gaugeBytes; i += 61 { // untouched pages would all be one page of zeros
		in[i] = byte(i)
	}
	var failure error
	rate := func(bytes int, queue func() error) float64 {
		t, err := g.time(ctx, queue)
		failure = errors.Join(failure, err)
		return float64(bytes) / t.Seconds() / 1e9
	}
	g.HostCopy = rate(gaugeBytes, func() error {
		parallel.Copy(0, g.hostOut.Bytes(), g.hostIn.Bytes())
		return nil
	})
	if !dev.IsGPU() {
		return failure
	}
	g.gpuIn, errs[0] = dev.Alloc(gaugeBytes)
	g.gpuOut, errs[1] = dev.Alloc(gaugeBytes)
	g.up, errs[2] = dev.NewStream()
	g.down, errs[3] = dev.NewStream()
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	const copies = 16 // so that the wait at the end hardly counts
	g.GPUMemory = rate(2*copies*gaugeBytes, func() (err error) {
		for range copies {
			err = errors.Join(err, g.up.Copy(g.gpuOut, 0, g.gpuIn, 0, gaugeBytes))
		}
		return err
	})
	g.Upload = rate(gaugeBytes, func() error { return g.cross(gaugeBytes, 0) })
	g.Download = rate(gaugeBytes, func() error { return g.cross(0, gaugeBytes) })
	g.TwoWay = rate(gaugeBytes, func() error { return g.cross(gaugeBytes, gaugeBytes) })
	return failure
}

// time returns how long the work that queue starts takes at best, since a ceiling is what the machine can do.
func (g *gauge) time(ctx context.Context, queue func() error) (time.Duration, error) {
	const tries = 8
	best := time.Duration(math.MaxInt64)
	for range tries {
		start := time.Now()
		err := errors.Join(ctx.Err(), queue())
		if g.up != nil {
			err = errors.Join(err, g.up.Synchronize(), g.down.Synchronize())
		}
		if err != nil {
			return best, err
		}
		best = min(best, time.Since(start))
	}
	return best, nil
}

// cross queues an upload and a download that run side by side.
func (g *gauge) cross(up, down int) error {
	return errors.Join(g.up.Copy(g.gpuIn, 0, g.hostIn, 0, up), g.down.Copy(g.hostOut, 0, g.gpuOut, 0, down))
}

// link measures the limit for a frame that sends so many bytes each way. Each direction slows the other, and not
// equally, so the copies have the same proportion.
func (g *gauge) link(ctx context.Context, up, down float64) (limit, error) {
	frames := (gaugeBytes - 1) / max(up, down)
	t, err := g.time(ctx, func() error { return g.cross(int(frames*up), int(frames*down)) })
	return limit{t.Seconds() / frames, "link"}, err
}

func (g *gauge) close() {
	_, _ = g.up.Close(), g.down.Close()
	for _, b := range []*device.Buffer{g.hostIn, g.hostOut, g.gpuIn, g.gpuOut} {
		b.Release()
	}
}

// Print states the ceilings.
func (c Ceilings) Print(w io.Writer) {
	fmt.Fprintf(w, "ceilings, GB/s: host copy %.1f", c.HostCopy)
	if c.Upload > 0 {
		fmt.Fprintf(w, ", upload %.1f, download %.1f, both at once %.1f each, GPU memory %.0f", c.Upload, c.Download, c.TwoWay, c.GPUMemory)
	}
	fmt.Fprintln(w)
}

// A limit is the least time that a frame can take, and what sets it.
type limit struct {
	seconds float64
	name    string
}

func (a limit) or(b limit) limit {
	if b.seconds > a.seconds {
		return b
	}
	return a
}

func (c Ceilings) gpuMemory(bytes float64) limit {
	return limit{bytes / c.GPUMemory / 1e9, "GPU memory"}
}

// hostMemory counts bytes read plus bytes written, of which a copy has two for each byte copied.
func (c Ceilings) hostMemory(bytes float64) limit {
	return limit{bytes / 2 / c.HostCopy / 1e9, "host memory"}
}
