package gains

import (
	"context"
	_ "embed"
	"errors"
	"unsafe"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/stage"
)

//go:generate ../../scripts/ptx.sh kernels/gains.cu kernels/gains.ptx

//go:embed kernels/gains.ptx
var ptx string

// The shapes that the kernels assume.
const (
	blockThreads = 128
	lanePixels   = 8
)

// gpu is the back end on a GPU. Its kernels run on one stream, and frames are downloaded on another.
type gpu struct {
	opt            Options
	dev            *device.Device
	pixels, placed int
	work, download *device.Stream
	module         *device.Module
	memory         *stage.Memory
	scratch        *stage.Pool
	// convert gives the type that addUp takes, if frames are added.
	convert, addUp, place *device.Kernel

	codes                               bool
	top                                 uint16
	blocks, usable                      *device.Buffer
	tally, sums, image, sources, shares *device.Buffer
}

// wideType returns the type that raw frames are converted to first.
func (o Options) wideType() frame.DType {
	if o.Sum > 1 && o.DType == frame.Int16 {
		return frame.Int32
	}
	return o.DType
}

func newCUDA(dev *device.Device, pixels int, opt Options) (_ *gpu, err error) {
	g := &gpu{opt: opt, dev: dev, pixels: pixels, placed: pixels, scratch: stage.NewPool(dev.Alloc)}
	defer func() {
		if err != nil {
			g.close()
		}
	}()
	if g.work, err = dev.NewStream(); err != nil {
		return nil, err
	}
	if g.download, err = dev.NewStream(); err != nil {
		return nil, err
	}
	g.module, err = stage.LoadKernels(dev, ptx, map[string]**device.Kernel{
		"convert_" + opt.wideType().String(): &g.convert,
		"add_up_" + opt.DType.String():       &g.addUp,
		"place_" + opt.DType.String():        &g.place,
	})
	if err != nil {
		return nil, err
	}
	g.memory = stage.NewMemory(dev, g.work)
	g.tally = g.memory.Zeros(int(unsafe.Sizeof(Counts{})))
	if l := opt.Layout; l != nil {
		g.placed = len(l.Source)
		g.sources, g.shares = stage.Filled(g.memory, l.Source), stage.Filled(g.memory, l.Shares)
	}
	if opt.Sum > 1 {
		g.sums = g.memory.Zeros(8 * pixels)
	}
	if opt.Image {
		g.image = g.memory.Zeros(8 * g.placed)
	}
	return g, g.memory.Wait()
}

func (*gpu) name() string { return "cuda" }

func (g *gpu) setTable(t *table) error {
	g.codes, g.top = t.codes, t.top
	if g.blocks == nil {
		g.blocks, g.usable = stage.Filled(g.memory, t.blocks), stage.Filled(g.memory, t.usable)
		return g.memory.Wait()
	}
	return errors.Join(g.memory.Wait(), stage.Write(g.blocks, t.blocks), stage.Write(g.usable, t.usable))
}

// A job is a step under way, with the memory that it borrows.
type job struct {
	*gpu
	step
	loans []*device.Buffer
	done  *device.Event
}

func (g *gpu) start(s step) (wait func() error, err error) {
	j := &job{gpu: g, step: s}
	if j.done, err = g.dev.NewEvent(); err == nil {
		err = j.queue()
	}
	if err != nil {
		err = errors.Join(err, g.work.Synchronize(), g.download.Synchronize())
		j.release()
		return nil, err
	}
	return func() error {
		defer j.release()
		return j.done.Wait(context.Background())
	}, nil
}

func (j *job) release() {
	for _, loan := range j.loans {
		loan.Release()
	}
	_ = j.done.Close()
}

// room returns memory for a kernel's output. That of the last kernel is the step's own, if that is on the GPU.
func (j *job) room(values int, dtype frame.DType, last bool) (*device.Buffer, error) {
	if last && j.out != nil && j.opt.Resident {
		return j.out, nil
	}
	loan, err := j.scratch.Get(max(values*dtype.Size(), 1), nil)
	j.loans = append(j.loans, loan)
	return loan, err
}

func (j *job) queue() (err error) {
	adds, places := j.sums != nil, j.sources != nil
	var frames *device.Buffer
	if j.n > 0 {
		if frames, err = j.queueConvert(!adds && !places); err != nil {
			return err
		}
	}
	if adds {
		if frames, err = j.queueAddUp(frames, !places); err != nil {
			return err
		}
	}
	if j.count > 0 && (j.image != nil || places && j.out != nil) {
		if frames, err = j.queuePlace(frames); err != nil {
			return err
		}
	}
	if err := j.work.Record(j.done); err != nil || j.out == nil || j.opt.Resident {
		return err
	}
	if err := j.download.After(j.done); err != nil {
		return err
	}
	if err := j.download.Copy(j.out, 0, frames, 0, j.out.Len()); err != nil {
		return err
	}
	return j.download.Record(j.done)
}

func (j *job) queueConvert(last bool) (*device.Buffer, error) {
	frames, err := j.room(j.n*j.pixels, j.opt.wideType(), last)
	if err == nil {
		err = j.work.After(j.raw.Buffer().Ready())
	}
	if err != nil {
		return nil, err
	}
	grid := stage.Line(stage.Ceil(j.pixels, lanePixels*blockThreads), blockThreads)
	// Small frames are shared out among several rows of blocks, since one row would leave most of the GPU idle.
	const blocksAtOnce, fewestFrames = 4, 8
	grid.Blocks[1] = max(min(blocksAtOnce*j.dev.Info().Processors/grid.Blocks[0], j.n/fewestFrames), 1)
	aligned := j.pixels%lanePixels == 0 && (j.raw.Arg()|frames.Arg())%16 == 0
	return frames, j.work.Launch(j.convert, grid, frames.Arg(), j.raw.Arg(), j.blocks.Arg(), j.usable.Arg(),
		device.Arg(j.pixels), device.Arg(j.top), stage.Flag(j.codes), device.Arg(j.n), stage.Flag(aligned), j.tally.Arg())
}

func (j *job) queueAddUp(frames *device.Buffer, last bool) (*device.Buffer, error) {
	sums, err := j.room(j.count*j.pixels, j.opt.DType, last)
	if err != nil {
		return nil, err
	}
	grid := stage.Line(stage.Ceil(j.pixels, blockThreads), blockThreads)
	return sums, j.work.Launch(j.addUp, grid, sums.Arg(), frames.Arg(), j.sums.Arg(), device.Arg(j.pixels),
		device.Arg(j.n), device.Arg(j.open), device.Arg(j.opt.Sum), stage.Flag(j.flush), j.tally.Arg())
}

// queuePlace adds frames to the image, and returns them in their layout if they are asked for.
func (j *job) queuePlace(frames *device.Buffer) (_ *device.Buffer, err error) {
	placed := frames
	var dst device.Arg
	if j.sources != nil && j.out != nil {
		if placed, err = j.room(j.count*j.placed, j.opt.DType, true); err != nil {
			return nil, err
		}
		dst = placed.Arg()
	}
	const turns = 4 // after which each part of a split pixel has had the remainder
	grid := stage.Line(stage.Ceil(j.placed, blockThreads), blockThreads)
	return placed, j.work.Launch(j.place, grid, dst, frames.Arg(), j.image.Arg(), j.sources.Arg(), j.shares.Arg(),
		device.Arg(j.pixels), device.Arg(j.placed), device.Arg(j.count), device.Arg(j.index%turns))
}

func (g *gpu) read(image []float64) error {
	return errors.Join(g.work.Synchronize(), stage.Read(image, g.image))
}

func (g *gpu) write(image []float64) error {
	return errors.Join(g.work.Synchronize(), stage.Write(g.image, image))
}

func (g *gpu) counts() (Counts, error) {
	var counts [1]Counts
	err := errors.Join(g.work.Synchronize(), stage.Read(counts[:], g.tally))
	return counts[0], err
}

func (g *gpu) reset() (err error) {
	for _, buffer := range []*device.Buffer{g.tally, g.sums, g.image} {
		if buffer != nil {
			err = errors.Join(err, g.work.Zero(buffer))
		}
	}
	return err
}

func (g *gpu) close() {
	if g.memory != nil {
		_ = g.download.Synchronize()
		g.memory.Close()
	}
	g.scratch.Close()
	_ = errors.Join(g.module.Close(), g.work.Close(), g.download.Close())
}
