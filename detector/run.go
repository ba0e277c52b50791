// Package detector reads the frames of MOENCH and JUNGFRAU detectors from slsReceiver runs, JUNGFRAU .dat series,
// HDF5 and .npy files. It also simulates such frames and writes them as runs.
//
// docs/formats.md describes the formats and their limits.
package detector

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/parallel"
)

// Options say how to read a run. The zero value reads all its complete frames.
type Options struct {
	// Rows and Cols are the shape of a whole frame, for a run with no master or a .dat file that was cut short.
	// If the file states a shape, they must be that or zero.
	Rows, Cols int
	// From and To are half-open positions in the run, which count skipped frames too. A To of 0, or past the end,
	// is the end.
	From, To int
	// Threads is the most threads that read at once; 0 is one for each core.
	Threads int
	// KeepIncomplete delivers a frame for every position: incomplete, repeated and forced-gain ones, and those of
	// any storage cell. Stats still counts them. A port that lacks the frame reads 0xFFFF.
	KeepIncomplete bool
	// Salvage delivers a frame that lacks packets or a port, if some of its rows came. The others read 0, and are
	// listed in Stack.Lost. Stats counts it as salvaged, and not as incomplete. It cannot go with KeepIncomplete.
	Salvage bool
	// KeepForcedGain delivers the frames that JUNGFRAU took in forced G1 or G2.
	KeepForcedGain bool
}

// reader is one file format.
type reader interface {
	// read goes through at most len(numbers) positions from at on, puts the frames to deliver at the start of dst
	// and their numbers in numbers, and adds to t. Both counts may be 0, and both hold if there is an error too.
	read(dst []byte, numbers []uint64, at int, t *tally) (positions, frames int, err error)
	// seek prepares for a read that does not follow the last.
	seek(at int) error
	close()
}

// Run is a run on disk, and a frame.Source. Its methods may be called from any goroutine.
type Run struct {
	meta Metadata
	mask []uint8
	crop frame.Crop
	opt  Options

	mu     sync.Mutex
	reader reader // nil once closed
	at     int
	barren bool // every position from the first up to at was skipped
	err    error

	statsMu sync.Mutex
	tally   tally
}

// Open opens a master file, any data file of its run, a .dat file with those that follow it, a .npy file, or
// an HDF5 file, in which FILE::/PATH names a dataset. It reads a few frame headers, however long the run is.
func Open(path string, opt Options) (*Run, error) {
	r, err := load(path, opt)
	if err != nil {
		return nil, err
	}
	if opt.To == 0 || opt.To > r.meta.Frames {
		r.opt.To = r.meta.Frames
	}
	if opt.From >= r.meta.Frames {
		err = fmt.Errorf("%s: frames from position %d were asked for, and the run has %d", path, opt.From, r.meta.Frames)
	} else {
		err = r.Seek(opt.From)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// load returns a run even with an error, holding the metadata found until then.
func load(path string, opt Options) (*Run, error) {
	opt.Threads = parallel.Threads(opt.Threads)
	r := &Run{meta: Metadata{Path: path}, opt: opt, tally: tally{keepsForced: opt.KeepForcedGain}}
	if opt.From < 0 || opt.To != 0 && opt.To <= opt.From {
		return r, fmt.Errorf("%s: the range %d:%d holds no frames", path, opt.From, opt.To)
	}
	if opt.KeepIncomplete && opt.Salvage {
		return r, fmt.Errorf("%s: KeepIncomplete and Salvage exclude each other", path)
	}
	shaped := opt.Rows != 0 || opt.Cols != 0
	if err := checkShape(opt.Rows, opt.Cols); shaped && err != nil {
		return r, fmt.Errorf("%s: %w", path, err)
	}
	err := r.loadFormat(path)
	slices.Sort(r.meta.Files)
	if err == nil && shaped && (opt.Rows != r.meta.Rows || opt.Cols != r.meta.Cols) {
		err = fmt.Errorf("%s: the frames are %dx%d, not the %dx%d given as their shape", path, r.meta.Rows, r.meta.Cols, opt.Rows, opt.Cols)
	}
	if err != nil {
		r.Close()
	}
	return r, err
}

func (r *Run) warn(code, format string, args ...any) {
	r.meta.Warnings = append(r.meta.Warnings, frame.Warning{Code: code, Message: fmt.Sprintf(format, args...)})
}

// Info describes the frames between Options.From and To.
func (r *Run) Info() frame.Info {
	m := r.meta
	return frame.Info{
		Name: m.Path, Detector: m.Detector, GainSetting: m.GainSetting, DType: m.DType,
		Rows: m.Rows, Cols: m.Cols, Frames: r.opt.To - r.opt.From, Mask: r.mask, Crop: r.crop,
	}
}

// Metadata describes the whole run.
func (r *Run) Metadata() Metadata { return r.meta }

// Read fills the start of into with the next frames, and returns io.EOF after the last. If every frame of the run
// had to be skipped, it returns an error that says why instead. The frames before a damaged record are delivered
// first, and its error then stays until a Seek.
func (r *Run) Read(ctx context.Context, into frame.Array) (frame.Stack, error) {
	room, err := capacity(into, r.Info())
	if err != nil {
		return frame.Stack{}, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	records, _ := r.reader.(*recordReader)
	if records != nil {
		records.pinned = into.Buffer().Pinned()
	}
	numbers := make([]uint64, min(room, r.opt.To-r.at))
	for r.err == nil && r.at < r.opt.To {
		if err := ctx.Err(); err != nil {
			return frame.Stack{}, err
		}
		t := r.tally
		positions, frames, err := r.reader.read(into.Bytes(), numbers[:min(room, r.opt.To-r.at)], r.at, &t)
		r.at, r.err = r.at+positions, err
		t.Delivered += frames
		t.positions += positions
		r.statsMu.Lock()
		r.tally = t
		r.statsMu.Unlock()
		if frames > 0 {
			r.barren = false
			stack, err := deliver(into, numbers[:frames])
			if records != nil {
				stack.Lost = records.lost.take(frames)
			}
			return stack, err
		}
	}
	switch {
	case r.err != nil:
		return frame.Stack{}, r.err
	case r.barren:
		return frame.Stack{}, fmt.Errorf("%s: all %d frames were skipped: %s", r.meta.Path, r.opt.To-r.opt.From, r.tally.causes())
	}
	return frame.Stack{}, io.EOF
}

// capacity returns how many frames fit the array given to a Read.
func capacity(into frame.Array, info frame.Info) (int, error) {
	if err := into.Err(); err != nil {
		return 0, fmt.Errorf("%s: %w", info.Name, err)
	}
	s := into.Shape()
	if into.OnGPU() || into.DType() != info.DType || len(s) != 3 || s[0] == 0 || s[1] != info.Rows || s[2] != info.Cols {
		return 0, fmt.Errorf("%s: cannot read into %v: want %v [n %d %d] in host memory", info.Name, into, info.DType, info.Rows, info.Cols)
	}
	return s[0], nil
}

// deliver returns the first frames of into, with a reference of their own.
func deliver(into frame.Array, numbers []uint64) (frame.Stack, error) {
	a, err := into.Slice(0, len(numbers))
	if err == nil {
		err = a.Retain()
	}
	if err != nil {
		return frame.Stack{}, err
	}
	return frame.Stack{Array: a, Numbers: numbers}, nil
}

// Seek makes the next Read begin at a position in the run, from Options.From up to To.
func (r *Run) Seek(position int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reader == nil {
		return r.err
	}
	if position < r.opt.From || position > r.opt.To {
		return fmt.Errorf("%s: position %d is not within %d:%d", r.meta.Path, position, r.opt.From, r.opt.To)
	}
	r.at, r.barren, r.err = position, position == r.opt.From, nil
	if position < r.opt.To {
		r.err = r.reader.seek(position)
	}
	return r.err
}

// Tell returns the position at which the next Read begins.
func (r *Run) Tell() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.at
}

// Stats accounts for every Read so far. A frame that is read again after a Seek counts again.
func (r *Run) Stats() frame.SourceStats {
	r.statsMu.Lock()
	t := r.tally
	r.statsMu.Unlock()
	t.Warnings = append(t.warnings(r.meta.Path, r.opt.KeepIncomplete), r.meta.Warnings...)
	return t.SourceStats
}

// Close closes the files, once a Read in progress has returned.
func (r *Run) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reader != nil {
		r.reader.close()
		r.reader, r.err = nil, fmt.Errorf("%s: %w", r.meta.Path, os.ErrClosed)
	}
	return nil
}

// Limits on what a file may claim. The largest JUNGFRAU has 16 million pixels on 64 ports.
const (
	maxPixels = 1 << 27
	maxPorts  = 256
)

func checkShape(rows, cols int) error {
	switch {
	case rows <= 0 || cols <= 0:
		return fmt.Errorf("frames of %dx%d pixels are empty", rows, cols)
	case rows > maxPixels/cols:
		return fmt.Errorf("frames of %dx%d pixels are too large: the most is %d pixels", rows, cols, maxPixels)
	}
	return nil
}

// spread is parallel.For for jobs that can fail. It returns the error of the first job that did.
func spread(threads, n int, do func(worker, job int) error) (first error) {
	var mu sync.Mutex
	failed := n
	parallel.For(threads, n, func(worker, job int) {
		if err := do(worker, job); err != nil {
			mu.Lock()
			defer mu.Unlock()
			if job < failed {
				failed, first = job, err
			}
		}
	})
	return first
}

// scratch is a buffer for each worker, made on first use.
type scratch [][]byte

func (s scratch) get(worker, n int) []byte {
	if len(s[worker]) < n {
		s[worker] = make([]byte, (n+7)&^7) // aligned for any element
	}
	return s[worker][:n]
}

// readAt fills b from a part of f that was there on opening.
func readAt(f *os.File, b []byte, offset int64) error {
	_, err := f.ReadAt(b, offset)
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: the file became shorter while it was being read", f.Name())
	}
	return err
}
