package source

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

// A FetchFunc lends frames of shape (n, rows, cols), on the host or a GPU: those from a position on, at least one, and
// none from the position to on. The caller releases them.
type FetchFunc func(ctx context.Context, from, to int) (frame.Array, error)

// InMemory opens the frames that fetch lends, of which there are shape[0]. They are numbered by
// their positions.
func InMemory(name string, dtype frame.DType, shape [3]int, fetch FetchFunc) OpenFunc {
	return func(from, to int) (Sequence, error) {
		if to == 0 || to > shape[0] {
			to = shape[0]
		}
		if from > 0 && from >= to {
			return nil, fmt.Errorf("%s has %d frames, so there is none from position %d on", name, shape[0], from)
		}
		info := frame.Info{Name: name, DType: dtype, Rows: shape[1], Cols: shape[2], Frames: to - from}
		return &memory{fetch: fetch, info: info, position: from, end: to}, nil
	}
}

// OfArray is InMemory for one uint16 array of shape (frames, rows, cols).
func OfArray(name string, frames frame.Array) OpenFunc {
	return InMemory(name, frame.Uint16, [3]int(frames.Shape()), func(_ context.Context, from, to int) (frame.Array, error) {
		part, err := frames.Slice(from, to)
		if err != nil {
			return frame.Array{}, err
		}
		return part, part.Retain()
	})
}

type memory struct {
	fetch         FetchFunc
	info          frame.Info
	position, end int
	delivered     atomic.Int64

	held             frame.Array // the last chunk that was fetched
	heldFrom, heldTo int         // its positions
}

func (m *memory) Info() frame.Info                         { return m.info }
func (*memory) Traits() Traits                             { return Traits{Lends: true} }
func (*memory) Join(context.Context, *device.Device) error { return nil }
func (m *memory) Tell() int                                { return m.position }
func (m *memory) End() int                                 { return m.end }
func (*memory) Broken() error                              { return nil }

func (m *memory) Stats() frame.SourceStats {
	return frame.SourceStats{Delivered: int(m.delivered.Load())}
}

func (m *memory) Seek(position int) error {
	m.position = position
	return nil
}

func (m *memory) Read(ctx context.Context, into frame.Array) (frame.Stack, error) {
	if m.position >= m.end {
		m.drop()
		return frame.Stack{}, io.EOF
	}
	if m.position < m.heldFrom || m.position >= m.heldTo {
		if err := m.fetchNext(ctx); err != nil {
			return frame.Stack{}, err
		}
	}
	n := min(into.Shape()[0], min(m.heldTo, m.end)-m.position)
	first := m.position - m.heldFrom
	part, err := m.held.Slice(first, first+n)
	if err != nil {
		return frame.Stack{}, err
	}
	frames, err := frame.NewStack(part, uint64(m.position))
	if err != nil {
		return frame.Stack{}, err
	}
	m.position += n
	m.delivered.Add(int64(n))
	return frames, frames.Retain()
}

func (m *memory) fetchNext(ctx context.Context) error {
	m.drop()
	chunk, err := m.fetch(ctx, m.position, m.end)
	if err != nil {
		return err
	}
	shape := chunk.Shape()
	if chunk.DType() != m.info.DType || len(shape) != 3 || shape[0] == 0 || shape[1] != m.info.Rows || shape[2] != m.info.Cols {
		chunk.Release()
		return fmt.Errorf("%s gave %v from position %d on, and should have %d×%d %v frames up to %d",
			m.info.Name, chunk, m.position, m.info.Rows, m.info.Cols, m.info.DType, m.end)
	}
	m.held, m.heldFrom, m.heldTo = chunk, m.position, m.position+shape[0]
	return nil
}

// drop gives the last chunk back.
func (m *memory) drop() {
	m.held.Release()
	m.held, m.heldFrom, m.heldTo = frame.Array{}, 0, 0
}

func (m *memory) Close() error {
	m.drop()
	return nil
}
