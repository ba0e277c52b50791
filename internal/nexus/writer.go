package nexus

import (
	"errors"
	"io/fs"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/bitshuffle"
	"github.com/photonflow/photonflow/internal/fault"
	"github.com/photonflow/photonflow/internal/hdf5"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/raw"
)

const (
	// numbersPerChunk is also how many frames lie between two flushes, so a killed run's partial
	// file has a number for each of its frames.
	numbersPerChunk = 256
	// batchesInFlight lets one batch be packed while one is written, and one waits.
	batchesInFlight = 3
)

// A Writer writes frames as NXmx, one chunk with bitshuffle and LZ4 for each. One goroutine calls
// it at a time. The first of Commit and Abort ends it, so Abort may be deferred.
type Writer struct {
	spec   Spec
	file   *file
	packer *packer
	length int
	ended  bool

	// A goroutine stores the queued batches, and hands them back as free.
	queued, free chan *batch
	drained      chan struct{}
	failure      fault.First

	// These are that goroutine's, until it has drained the queue.
	frames, numbers *hdf5.ChunkWriter
	stored          int
	pending         [numbersPerChunk]uint64
}

// Create starts a file under its partial name.
func Create(path string, spec Spec) (*Writer, error) {
	if err := spec.check(); err != nil {
		return nil, output.CannotWrite(path, err)
	}
	if err := Check(path); err != nil {
		return nil, err
	}
	out, err := output.Create(path, spec.Force)
	if err != nil {
		return nil, err
	}
	w := &Writer{spec: spec, packer: newPacker(&spec)}
	if err := w.start(out); err != nil {
		out.Abort()
		return nil, output.CannotWrite(path, err)
	}
	w.queued, w.free = make(chan *batch, batchesInFlight), make(chan *batch, batchesInFlight)
	w.drained = make(chan struct{})
	for range batchesInFlight {
		w.free <- new(batch)
	}
	go w.drain()
	return w, nil
}

func (w *Writer) start(out *output.File) (err error) {
	if w.file, err = newFile(out, kindFrames); err != nil {
		return err
	}
	s := &w.spec
	err = s.describe(w.file)
	attrs := labelled("", s.Unit)
	attrs["interpretation"] = "image"
	w.frames = w.file.Chunked("/entry/data/data", hdf5.Chunking{
		DType: s.DType, Shape: []int{0, s.Rows, s.Cols}, Chunk: []int{1, s.Rows, s.Cols},
		Filter: bitshuffle.Filter, Parameters: bitshuffle.Parameters(s.DType.Size()),
	}, attrs)
	w.numbers = w.file.Chunked("/entry/data/frame_number", hdf5.Chunking{
		DType: frame.Uint64, Shape: []int{0}, Chunk: []int{numbersPerChunk},
	}, nil)
	if err == nil {
		err = w.file.Flush()
	}
	if err != nil {
		w.file.discard()
	}
	return err
}

// Len returns how many frames have been appended.
func (w *Writer) Len() int { return w.length }

// Append packs frames that are on the host. They are the caller's again when it returns, and are
// written meanwhile. So a failure to write comes from a later Append, or from Commit.
func (w *Writer) Append(frames frame.Stack) error {
	if w.ended {
		return w.cannot(fs.ErrClosed)
	}
	if err := frames.Check(w.spec.DType, w.spec.Rows, w.spec.Cols); err != nil {
		return w.cannot(err)
	}
	if frames.OnGPU() {
		return w.cannot(errors.New("the frames are on a GPU"))
	}
	data, numbers := frames.Bytes(), frames.Numbers
	for len(numbers) > 0 && w.failure.Err() == nil {
		b, n := <-w.free, min(len(numbers), w.packer.mostFrames())
		if err := fault.Try(func() { w.packer.pack(b, data, numbers[:n]) }); err != nil {
			w.failure.Keep(err)
		}
		w.queued <- b
		w.length += n
		data, numbers = data[n*w.packer.frameBytes:], numbers[n:]
	}
	return w.cannot(w.failure.Err())
}

func (w *Writer) cannot(err error) error { return output.CannotWrite(w.file.out.Path(), err) }

func (w *Writer) drain() {
	defer close(w.drained)
	for b := range w.queued {
		if w.failure.Err() == nil {
			w.failure.Keep(fault.Catch(func() error { return w.store(b) }))
		}
		w.free <- b
	}
}

func (w *Writer) store(b *batch) error {
	origin := make([]int, 3)
	for i, number := range b.numbers {
		origin[0] = w.stored
		w.pending[w.stored%numbersPerChunk] = number
		w.stored++
		w.frames.Grow(w.stored)
		w.frames.Write(origin, b.chunks[i])
		if w.stored%numbersPerChunk == 0 {
			w.storeNumbers()
			_ = w.file.Flush()
		}
	}
	return w.file.Err()
}

// storeNumbers writes the chunk that has the last frame's number.
func (w *Writer) storeNumbers() {
	w.numbers.Grow(w.stored)
	w.numbers.Write([]int{(w.stored - 1) / numbersPerChunk * numbersPerChunk}, raw.Bytes(w.pending[:]))
	clear(w.pending[:])
}

// Commit completes the file, and returns its name. That of an unfinished run stays the partial one,
// since other programs would take the file for the whole run. If Commit fails while it writes, it
// leaves nothing.
func (w *Writer) Commit(
	finished bool, settings map[string]any, warnings []frame.Warning,
) (name string, err error) {
	if w.ended {
		return "", w.cannot(fs.ErrClosed)
	}
	w.end()
	out, err := w.file.out, w.failure.Err()
	if err == nil {
		if w.stored%numbersPerChunk != 0 {
			w.storeNumbers()
		}
		err = w.file.close(Record{
			Finished: finished, Frames: w.stored, Settings: settings, Warnings: warnings,
		})
	}
	if err != nil {
		w.file.discard()
		out.Abort()
		return "", w.cannot(err)
	}
	if !finished {
		return out.Name(), w.cannot(out.Close())
	}
	return out.Path(), out.Commit()
}

func (w *Writer) end() {
	w.ended = true
	close(w.queued)
	<-w.drained
}

// Abort removes the partial file. It does nothing to a nil or ended Writer.
func (w *Writer) Abort() {
	if w == nil || w.ended {
		return
	}
	w.failure.Keep(fs.ErrClosed) // so that the queued batches are dropped
	w.end()
	w.file.discard()
	w.file.out.Abort()
}
