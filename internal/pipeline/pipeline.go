// Package pipeline takes the frames of a source to the consumers that work on them. Reading, uploading, computing
// and writing overlap, and each batch is uploaded once, however many consumers there are.
//
// A batch holds one of a few tickets from before it is read until its last result is written. That bounds the
// memory, and makes a slow step hold back the reader.
package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/fault"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/stage"
)

// MaxBatchBytes bounds a batch of more than one frame.
const MaxBatchBytes = 1 << 30

// A Consumer works on the batches of a run.
type Consumer interface {
	// Submit starts on frames that are on the pipeline's device once their buffer's ready event is done. They stay
	// valid and unchanged until finish returns. Finish is called exactly once, in order, on another goroutine, and
	// at most InFlight batches are between the two calls.
	Submit(frames frame.Stack) (finish func() error, err error)
}

// Options change a pipeline's speed and memory, never its results. A field left at zero takes its default.
type Options struct {
	Batch   int // frames read and submitted at once; default about 20 MB on the CPU and 40 MB on a GPU
	Threads int // on the host; default all cores
	// Lent says that the sources give frames in memory of their own, as a ring does. The pipeline then has no
	// buffers to read into: it gives Read an array of shape (n, 0, 0), for its length alone.
	Lent bool
	// Progress, if set, is called after each batch with the source's account up to its end.
	Progress func(frame.SourceStats)
}

// Pipeline has the memory to move frames of one shape to one device. It does one thing at a time.
type Pipeline struct {
	dev      *device.Device
	info     frame.Info
	opt      Options
	inFlight int
	bytes    int // in a full batch
	host     *stage.Pool
	stream   *device.Stream
	uploader *stage.Uploader
}

// New returns a pipeline for frames like those of info. It does not take over dev.
func New(dev *device.Device, info frame.Info, opt Options) (*Pipeline, error) {
	frameBytes, err := frame.ByteSize(info.DType, info.Rows, info.Cols)
	if err != nil || frameBytes == 0 {
		return nil, fmt.Errorf("%s: frames of %d×%d %v pixels cannot be read", info.Name, info.Rows, info.Cols, info.DType)
	}
	opt.Threads = parallel.Threads(opt.Threads)
	usual, inFlight := stage.BatchFrames(frameBytes), 3 // one batch each is read, searched and written
	switch {
	case dev.IsGPU():
		usual, inFlight = 2*usual, 4 // at a GPU's rate, starting the reader's threads shows in a shorter batch
	case opt.Threads == 1:
		inFlight = 1 // any overlap would take a second core
	}
	if opt.Batch = cmp.Or(opt.Batch, usual); info.Frames >= 0 {
		opt.Batch = min(opt.Batch, max(info.Frames, usual))
	}
	if most := max(MaxBatchBytes/frameBytes, 2); opt.Batch < 1 || opt.Batch > most {
		return nil, fmt.Errorf("batch of %d frames: must be 1 to %d at %d×%d pixels", opt.Batch, most, info.Rows, info.Cols)
	}
	p := &Pipeline{dev: dev, info: info, opt: opt, inFlight: inFlight, bytes: opt.Batch * frameBytes, host: stage.NewPool(dev.AllocHost)}
	if dev.IsGPU() {
		if p.stream, err = dev.NewStream(); err != nil {
			return nil, err
		}
	}
	p.uploader = stage.NewUploader(dev, p.stream, opt.Threads)
	if opt.Lent {
		return p, nil
	}
	if err := p.host.Reserve(inFlight, p.bytes); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// OnProgress replaces Options.Progress, between two runs.
func (p *Pipeline) OnProgress(progress func(frame.SourceStats)) { p.opt.Progress = progress }

// Batch returns the most frames that a consumer gets at once.
func (p *Pipeline) Batch() int { return p.opt.Batch }

// Threads returns the threads that the host works on.
func (p *Pipeline) Threads() int { return p.opt.Threads }

// InFlight returns the most batches that a consumer has unfinished.
func (p *Pipeline) InFlight() int { return p.inFlight }

// Close frees the pipeline's memory.
func (p *Pipeline) Close() {
	p.uploader.Close()
	p.host.Close()
	_ = p.stream.Close()
}

func (p *Pipeline) accept(src frame.Source) error {
	if got, want := src.Info(), p.info; got.DType != want.DType || got.Rows != want.Rows || got.Cols != want.Cols {
		return fmt.Errorf("%s has frames of %d×%d %v, and %s has %d×%d %v",
			got.Name, got.Rows, got.Cols, got.DType, want.Name, want.Rows, want.Cols, want.DType)
	}
	return nil
}

// read returns up to n frames, which the caller releases.
func (p *Pipeline) read(ctx context.Context, src frame.Source, n int) (frame.Stack, error) {
	if err := ctx.Err(); err != nil {
		return frame.Stack{}, err
	}
	if p.opt.Lent {
		into, err := frame.Of([]uint8{}, n, 0, 0)
		if err != nil {
			return frame.Stack{}, err
		}
		return src.Read(ctx, into)
	}
	buf, err := p.host.Get(p.bytes, nil)
	if err != nil {
		return frame.Stack{}, err
	}
	defer buf.Release()
	into, err := frame.FromBuffer(buf, 0, p.info.DType, n, p.info.Rows, p.info.Cols)
	if err != nil {
		return frame.Stack{}, err
	}
	return src.Read(ctx, into)
}

func (p *Pipeline) progress(s frame.SourceStats) {
	if p.opt.Progress != nil {
		p.opt.Progress(s)
	}
}

type batch struct {
	frames   frame.Stack
	account  frame.SourceStats
	finishes []func() error
	err      error // from the upload or a Submit
}

// finish takes the last step of every consumer, whatever the others do, and releases the frames.
func (b *batch) finish() (err error) {
	for _, finish := range b.finishes {
		err = cmp.Or(err, fault.Catch(finish))
	}
	return cmp.Or(err, b.err, fault.Try(b.frames.Release))
}

// Run gives the rest of src to every consumer. If ctx ends or src fails, the frames already read are still
// finished, and then that error is returned. A consumer's error comes before either, and no frame after the batch
// that it refused is submitted. A panic of the source, a consumer or Options.Progress counts as its error.
func (p *Pipeline) Run(ctx context.Context, src frame.Source, consumers ...Consumer) error {
	if err := p.accept(src); err != nil {
		return err
	}
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	tickets := make(chan struct{}, p.inFlight)
	read, submitted := make(chan batch, p.inFlight), make(chan batch, p.inFlight)

	var wg sync.WaitGroup
	var readErr, err error
	wg.Go(func() {
		defer close(read)
		readErr = fault.Catch(func() error { return p.readAll(reading, src, tickets, read) })
	})
	wg.Go(func() {
		defer close(submitted)
		var refusal error
		for b := range read {
			if refusal == nil {
				refusal = fault.Catch(func() error { return p.submit(&b, consumers) })
			}
			b.err = refusal
			submitted <- b
		}
	})
	for b := range submitted {
		err = cmp.Or(err, b.finish())
		if err == nil {
			err = fault.Try(func() { p.progress(b.account) })
		}
		if err != nil {
			stopReading()
		}
		<-tickets
	}
	wg.Wait()
	return cmp.Or(err, readErr)
}

func (p *Pipeline) readAll(ctx context.Context, src frame.Source, tickets chan<- struct{}, out chan<- batch) error {
	for {
		tickets <- struct{}{} // one always comes back, so this need not watch ctx
		frames, err := p.read(ctx, src, p.opt.Batch)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		b := batch{frames: frames}
		if p.opt.Progress != nil {
			err = fault.Try(func() { b.account = src.Stats() })
		}
		out <- b // also after a panic in Stats, so that its frames are released
		if err != nil {
			return err
		}
	}
}

// submit leaves in b one reference to its frames, on the device if they got there.
func (p *Pipeline) submit(b *batch, consumers []Consumer) error {
	resident, err := p.uploader.Upload(b.frames)
	if err != nil {
		return err
	}
	original := b.frames
	b.frames = resident
	original.Release() // the uploader keeps the host's copy for as long as the GPU may read it
	for _, c := range consumers {
		finish, err := c.Submit(resident)
		if err != nil {
			return err
		}
		b.finishes = append(b.finishes, finish)
	}
	return nil
}
