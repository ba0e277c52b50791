package steady

import (
	_ "embed"
	"errors"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/stage"
)

//go:generate ../../scripts/ptx.sh kernels/steady.cu kernels/steady.ptx

//go:embed kernels/steady.ptx
var ptx string

// The shapes that the kernels assume.
const (
	blockThreads = 128
	stripCols    = 30
	applyPixels  = 4
	applyFrames  = 8
)

// A strip is what one warp of measure or survey takes: so many rows of so many frames.
type strip struct{ rows, frames int }

// A survey has few frames, so short strips spread it over the GPU.
var measureStrip, surveyStrip = strip{22, 4}, strip{6, 1}

// Frames are frames on a GPU, with their levels: a plane for each epoch that they touch, or one if Epoch is 0.
type Frames struct {
	Pixels, Levels device.Arg
	Phase, Epoch   int
}

// gpu is what the corrector and the surveyor share on a GPU. All their work is queued on one stream.
type gpu struct {
	cfg     Config
	grid    *grid
	stream  *device.Stream
	module  *device.Module
	memory  *stage.Memory
	kernels struct{ rough, measure, survey, report, offsets, apply, endEpoch *device.Kernel }

	samples, gates *device.Buffer
}

func (g *gpu) open(cfg Config, grid *grid, dev *device.Device, stream *device.Stream) (err error) {
	g.cfg, g.grid, g.stream, g.memory = cfg, grid, stream, stage.NewMemory(dev, stream)
	g.samples, g.gates = stage.Filled(g.memory, grid.samples), g.memory.Zeros(2*cfg.pixels())
	k := &g.kernels
	g.module, err = stage.LoadKernels(dev, ptx, map[string]**device.Kernel{
		"rough": &k.rough, "measure": &k.measure, "survey": &k.survey, "report": &k.report,
		"offsets": &k.offsets, "apply": &k.apply, "end_epoch": &k.endEpoch,
	})
	return err
}

// SetGates takes those of Config.Gates. It waits for the queued work.
func (g *gpu) SetGates(gates []uint16) error {
	return errors.Join(g.memory.Wait(), stage.Write(g.gates, gates))
}

// launch queues a kernel of so many threads, whose arguments start with those of the grid.
func (g *gpu) launch(k *device.Kernel, threads int, more ...device.Arg) error {
	args := append(make([]device.Arg, 0, 24), device.Arg(g.grid.rows), device.Arg(g.grid.cols),
		device.Arg(g.grid.height), device.Arg(g.grid.width), device.Arg(g.cfg.top()))
	return g.stream.Launch(k, stage.Line(stage.Ceil(threads, blockThreads), blockThreads), append(args, more...)...)
}

// tally queues the rough offsets of a series of frames, and then a kernel that sums their dark pixels. Each frame has
// frameWords in rough, of which each block has pitch.
func (g *gpu) tally(k *device.Kernel, each strip, f Frames, s Series, rough device.Arg, frameWords, pitch int, sums device.Arg) error {
	series := []device.Arg{
		f.Pixels, f.Levels, device.Arg(f.Phase), device.Arg(f.Epoch), device.Arg(s.First), device.Arg(s.Step), device.Arg(s.Count),
		rough, device.Arg(frameWords), device.Arg(pitch),
	}
	if err := g.launch(g.kernels.rough, 32*s.Count*g.grid.blocks(), append(series, g.samples.Arg())...); err != nil {
		return err
	}
	warps := stage.Ceil(g.grid.rows, each.rows) * stage.Ceil(g.grid.cols, stripCols) * stage.Ceil(s.Count, each.frames)
	return g.launch(k, 32*warps, append(series, g.gates.Arg(), device.Arg(each.rows), sums)...)
}

// Close waits for the stream, and frees the memory.
func (g *gpu) Close() {
	if g.memory != nil {
		g.memory.Close()
		_ = g.module.Close()
	}
}
