package pipeline

import (
	"context"
	"errors"
	"io"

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
	for free := room.Bytes(); len(numbers) < n; {
		frames, err := p.read(ctx, src, min(p.opt.Batch, n-len(numbers)))
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return frame.Stack{}, nil, err
		}
		free, numbers = free[copy(free, frames.Bytes()):], append(numbers, frames.Numbers...)
		frames.Release()
	}
	room, err = room.Slice(0, len(numbers))
	first := frame.Stack{Array: room, Numbers: numbers}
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
	dst, errDst := into.Slice(0, n)
	if err := errors.Join(errNext, errRest, errDst); err != nil {
		return frame.Stack{}, err
	}
	copy(dst.Bytes(), next.Bytes())
	r.held = rest
	return frame.Stack{Array: dst, Numbers: next.Numbers}, dst.Retain()
}
