package histogram

import (
	_ "embed"
	"errors"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/internal/track"
)

//go:generate ../scripts/ptx.sh kernels/histogram.cu kernels/histogram.ptx

//go:embed kernels/histogram.ptx
var ptx string

// The shapes that the kernels assume.
const (
	blockPixels  = 32
	blockThreads = 256
	slotGroup    = 8
	slotBytes    = 2 * blockPixels // of shared memory
	launchFrames = 1 << 15         // the counters in shared memory have 16 bits
)

type cudaEngine struct {
	*config
	stream               *device.Stream
	module               *device.Module
	fillKernel, follow   *device.Kernel
	memory               *stage.Memory
	window, windows      int // of slots: the bins, and a group for the totals
	axis                 [3]device.Arg
	counts, mask, totals *device.Buffer

	prober *cudaProber // for uint16 frames

	mean, variance, open, levels *device.Buffer
	planes                       int // of levels
	phase                        int // frames in the open epoch
}

func newCUDA(c *config, dev *device.Device, stream *device.Stream, counts *device.Buffer) (engine, error) {
	e := &cudaEngine{config: c, stream: stream, counts: counts, memory: stage.NewMemory(dev, stream), planes: 1}
	const mostSlots = 1152 // three blocks fit a multiprocessor of an H100
	groups := stage.Ceil(c.Bins, slotGroup) + 1
	e.windows = stage.Ceil(groups, min(mostSlots, dev.Info().SharedMemory/slotBytes-2)/slotGroup)
	e.window = stage.Ceil(groups, e.windows) * slotGroup
	e.axis = [3]device.Arg{device.Float32(c.axis32.Lo), device.Float32(c.axis32.Hi), device.Float32(c.axis32.Scale)}
	if c.DType == frame.Float64 {
		e.axis = [3]device.Arg{device.Float64(c.axis64.Lo), device.Float64(c.axis64.Hi), device.Float64(c.axis64.Scale)}
	}

	m, kernel := e.memory, "fill_"+c.DType.String()
	e.totals = m.Zeros(3 * 8)
	if c.Mask != nil {
		e.mask = stage.Filled(m, c.Mask)
	}
	if c.epoch() > 0 {
		const planeBytes = 64 << 20
		kernel, e.planes = "fill_tracked", min(max(planeBytes/(4*c.pixels()), 4), 2+launchFrames/c.epoch())
	}
	if c.subtract {
		e.mean, e.variance, e.open = m.Zeros(8*c.pixels()), m.Zeros(8*c.pixels()), m.Zeros(8*c.pixels())
		e.levels = m.Zeros(4 * c.pixels() * e.planes)
	}
	err := m.Wait()
	if err == nil {
		e.module, err = stage.LoadKernels(dev, ptx, map[string]**device.Kernel{kernel: &e.fillKernel, "follow": &e.follow})
	}
	if err != nil {
		e.close()
		return nil, err
	}
	return e, nil
}

func (e *cudaEngine) name() string { return "cuda" }

func (e *cudaEngine) restart(mean, variance []float64) error {
	levels := make([]float32, len(mean))
	for i, m := range mean {
		levels[i] = float32(track.Level(m)) / track.Scale
	}
	e.phase = 0
	return errors.Join(e.stream.Zero(e.open), e.memory.Wait(),
		stage.Write(e.mean, mean), stage.Write(e.variance, variance), stage.Write(e.levels, levels))
}

func (e *cudaEngine) fill(frames frame.Array, nSigma float64) error {
	grid := stage.Line(stage.Ceil(e.pixels(), blockPixels)*e.windows, blockThreads)
	grid.SharedMemory = (e.window + 2) * slotBytes
	pixels, epoch := device.Arg(e.pixels()), e.epoch()
	for at, left := frames.Arg(), frames.Shape()[0]; left > 0; {
		n, phase := min(left, launchFrames), device.Arg(e.phase)
		if epoch > 0 {
			n = min(n, e.planes*epoch-e.phase)
			if err := e.stream.Launch(e.follow, stage.Line(stage.Ceil(e.pixels(), 128), 128), at, pixels, device.Arg(n), e.mask.Arg(),
				e.mean.Arg(), e.variance.Arg(), e.open.Arg(), device.Float64(nSigma), device.Float64(float64(e.PedestalWindow)),
				e.levels.Arg(), phase, device.Arg(epoch)); err != nil {
				return err
			}
			e.phase = (e.phase + n) % epoch
		}
		if err := e.prober.beside(at, n, phase, func() error {
			return e.stream.Launch(e.fillKernel, grid, at, pixels, device.Arg(n), device.Arg(e.Bins), e.axis[0], e.axis[1], e.axis[2],
				device.Arg(e.window), device.Arg(e.windows), e.mask.Arg(), e.counts.Arg(), device.Arg(e.CountType.Size()), e.totals.Arg(),
				e.levels.Arg(), phase, device.Arg(epoch))
		}); err != nil {
			return err
		}
		at, left = at+device.Arg(n*e.frameBytes()), left-n
	}
	return nil
}

func (e *cudaEngine) tracked() ([]float64, error) {
	mean := make([]float64, e.pixels())
	return mean, errors.Join(e.memory.Wait(), stage.Read(mean, e.mean))
}

func (e *cudaEngine) takeOutside() (Outside, error) {
	totals := make([]uint64, 3)
	err := errors.Join(e.memory.Wait(), stage.Read(totals, e.totals), e.stream.Zero(e.totals))
	return Outside{totals[0], totals[1], totals[2]}, err
}

func (e *cudaEngine) close() {
	if e.prober != nil {
		e.prober.close()
	}
	e.memory.Close()
	_ = e.module.Close()
}
