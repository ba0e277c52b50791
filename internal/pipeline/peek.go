package pipeline

import (
	"context"
	"errors"
	"image"
	"io"
	"slices"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

// Peek returns a copy of the next n frames of src, or of as many as it has, and a source that gives them again and
// then the rest of src. So it needs no source that can seek. The copy is in Go's memory, and must not be changed.
func (p *Pipeline) Peek(ctx context.Context, src frame.Source, n int) (frame.Stack, frame.Source, error) {
	if err := p.accept(src); err != nil {
		return frame.Stack{}, nil, err
	}
	room, err := frame.New(device.CPU(), p.info.DType, n, p.info.Rows, p.info.Cols)
	if err != nil {
		return frame.Stack{}, nil, err
	}
	var numbers []uint64
	var lost [][]image.Rectangle
	for free := room.Bytes(); len(numbers) < n; {
		frames, err := p.read(ctx, src, min(p.opt.Batch, n-len(numbers)))
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return frame.Stack{}, nil, err
		}
		size := frames.ByteSize()
		err = device.Copy(device.Wrap(free), 0, frames.Buffer(), frames.Offset(), size)
		if frames.Lost != nil {
			lost = slices.Concat(lost, make([][]image.Rectangle, len(numbers)-len(lost)), frames.Lost)
		}
		free, numbers = free[size:], append(numbers, frames.Numbers...)
		frames.Release() // at once: a ring may have fewer slots than the frames asked for take
		if err != nil {
			return frame.Stack{}, nil, err
		}
	}
	room, err = room.Slice(0, len(numbers))
	first := frame.Stack{Array: room, Numbers: numbers}
	if lost != nil {
		first.Lost = append(lost, make([][]image.Rectangle, len(numbers)-len(lost))...)
	}
	return first, &replay{src, first}, err
}

// replay is a source with some frames put back.
type replay struct {
	frame.Source
	held frame.Stack
}

func (r *replay) Read(ctx context.Context, into frame.Array) (frame.Stack, error) {
	if len(r.held.Numbers) == 0 {
		r.held = frame.Stack{}
		return r.Source.Read(ctx, into)
	}
	n := min(r.held.Len(), into.Shape()[0])
	next, errNext := r.held.Slice(0, n)
	rest, errRest := r.held.Slice(n, r.held.Len())
	if err := errors.Join(errNext, errRest); err != nil {
		return frame.Stack{}, err
	}
	r.held = rest
	return next, next.Retain()
}
