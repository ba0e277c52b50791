// Package bench measures the product beside the limits of the machine that it runs on.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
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

// MeasureCeilings times copies far larger than any cache.
func MeasureCeilings(ctx context.Context, dev *device.Device) (c Ceilings, err error) {
	const size, repeats = 256 << 20, 5
	var failure error
	alloc := func(f func(int) (*device.Buffer, error)) *device.Buffer {
		buf, err := f(size)
		failure = errors.Join(failure, err)
		return buf
	}
	// rate queues several copies in a pass, so that the wait at its end hardly counts.
	rate := func(copies int, queue func() error, streams ...*device.Stream) float64 {
		t, err := median(ctx, repeats, timed(func() (err error) {
			for range copies {
				err = errors.Join(err, queue())
			}
			for _, s := range streams {
				err = errors.Join(err, s.Synchronize())
			}
			return err
		}))
		failure = errors.Join(failure, err)
		return float64(copies) * size / t.Seconds() / 1e9
	}

	hostA, hostB := alloc(dev.AllocHost), alloc(dev.AllocHost)
	defer hostA.Release()
	defer hostB.Release()
	if failure != nil {
		return c, failure
	}
	for i, a := 0, hostA.Bytes(); i < size; i += 61 { // untouched pages would all be one page of zeros
		a[i] = byte(i)
	}
	c.HostCopy = rate(1, func() error {
		parallel.Copy(0, hostB.Bytes(), hostA.Bytes())
		return nil
	})
	if !dev.IsGPU() {
		return c, failure
	}

	gpuA, gpuB := alloc(dev.Alloc), alloc(dev.Alloc)
	defer gpuA.Release()
	defer gpuB.Release()
	up, err1 := dev.NewStream()
	defer up.Close()
	down, err2 := dev.NewStream()
	defer down.Close()
	if err := errors.Join(failure, err1, err2); err != nil {
		return c, err
	}
	upload := func() error { return up.Copy(gpuA, 0, hostA, 0, size) }
	download := func() error { return down.Copy(hostB, 0, gpuB, 0, size) }
	c.Upload = rate(2, upload, up)
	c.GPUMemory = 2 * rate(32, func() error { return up.Copy(gpuB, 0, gpuA, 0, size) }, up)
	c.Download = rate(2, download, down)
	c.TwoWay = rate(2, func() error { return errors.Join(upload(), download()) }, up, down)
	return c, failure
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

// link is the limit for so many bytes each way. The smaller transfer can hide in the larger, at the two-way rate.
func (c Ceilings) link(up, down float64) limit {
	both := min(up, down)
	shared := (both/c.TwoWay + (up-both)/c.Upload + (down-both)/c.Download) / 1e9
	return limit{min(shared, (up/c.Upload+down/c.Download)/1e9), "link"}
}

func (c Ceilings) gpuMemory(bytes float64) limit {
	return limit{bytes / c.GPUMemory / 1e9, "GPU memory"}
}

// hostMemory counts bytes read plus bytes written, of which a copy has two for each byte copied.
func (c Ceilings) hostMemory(bytes float64) limit {
	return limit{bytes / 2 / c.HostCopy / 1e9, "host memory"}
}
