package live

import (
	_ "embed"
	"math"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/stage"
)

//go:generate ../../scripts/ptx.sh kernels/live.cu kernels/live.ptx

//go:embed kernels/live.ptx
var ptx string

const blockThreads = 256

// pixelWork reads frames where they lie, once they are ready. It is for one goroutine at a time.
type pixelWork struct {
	dev    *device.Device
	pixels int

	// The rest is nil on the CPU.
	stream                     *device.Stream
	module                     *device.Module
	subtractKernel, pickKernel *device.Kernel
	levels, picked             *device.Buffer
	uploaded                   *pedestalMaps // whose levels those are
}

func newPixelWork(dev *device.Device, pixels int) (_ *pixelWork, err error) {
	w := &pixelWork{dev: dev, pixels: pixels}
	if !dev.IsGPU() {
		return w, nil
	}
	if w.stream, err = dev.NewStream(); err == nil {
		w.module, err = stage.LoadKernels(dev, ptx, map[string]**device.Kernel{"subtract": &w.subtractKernel, "pick": &w.pickKernel})
	}
	if err == nil {
		w.levels, err = dev.Alloc(4 * pixels)
	}
	if err == nil {
		w.picked, err = dev.Alloc(2 * pickFrames)
	}
	if err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

// subtract writes the frames less their levels to the start of dst. A GPU has done so only after wait.
func (w *pixelWork) subtract(dst frame.Array, frames frame.Stack, m *pedestalMaps) error {
	if w.stream == nil {
		y, x := raw.As[float32](dst.Bytes()), raw.As[uint16](frames.Bytes())
		for at := 0; at < len(x); at += w.pixels {
			y, x := y[at:][:len(m.levels.Values)], x[at:][:len(m.levels.Values)]
			for i, level := range m.levels.Values {
				y[i] = m.seen(x[i]) - level
				if math.IsNaN(float64(level)) {
					y[i] = 0
				}
			}
		}
		return nil
	}
	if w.uploaded != m {
		if err := w.wait(); err != nil {
			return err
		}
		if err := stage.Write(w.levels, m.levels.Values); err != nil {
			return err
		}
		w.uploaded = m
	}
	return w.stream.Launch(w.subtractKernel, stage.Line(stage.Ceil(w.pixels, blockThreads), blockThreads),
		frames.Arg(), w.levels.Arg(), device.Arg(frames.Len()), device.Arg(w.pixels),
		device.Arg(int(m.top)), dst.Arg())
}

const pickFrames = 4096

// pick fills values, of which there are at most pickFrames, with one pixel of the frames from first on.
func (w *pixelWork) pick(values []uint16, frames frame.Stack, first, pixel int) error {
	if w.stream == nil {
		x := raw.As[uint16](frames.Bytes())
		for i := range values {
			values[i] = x[(first+i)*w.pixels+pixel]
		}
		return nil
	}
	err := w.stream.Launch(w.pickKernel, stage.Line(stage.Ceil(len(values), blockThreads), blockThreads),
		frames.Arg(), device.Arg(first*w.pixels+pixel), device.Arg(len(values)), device.Arg(w.pixels), w.picked.Arg())
	if err == nil {
		err = w.wait()
	}
	if err != nil {
		return err
	}
	return stage.Read(values, w.picked)
}

// last copies the last of the frames to host memory.
func (w *pixelWork) last(dst *device.Buffer, frames frame.Stack) error {
	size := 2 * w.pixels
	from := frames.Offset() + (frames.Len()-1)*size
	if w.stream == nil {
		return device.Copy(dst, 0, frames.Buffer(), from, size)
	}
	if err := w.stream.Copy(dst, 0, frames.Buffer(), from, size); err != nil {
		return err
	}
	return w.wait()
}

func (w *pixelWork) wait() error {
	if w.stream == nil {
		return nil
	}
	return w.stream.Synchronize()
}

func (w *pixelWork) close() {
	_ = w.wait()
	w.levels.Release()
	w.picked.Release()
	_ = w.module.Close()
	_ = w.stream.Close()
}
