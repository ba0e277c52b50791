package ops

import (
	"errors"
	"math"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/tesseract"
)

// maxJacobian bounds the elements of all the Jacobians of a call: 512 MiB, nearly all of it zeros.
const maxJacobian = 1 << 27

func checkJacobian(rows, cols int) error {
	if rows > 0 && cols > maxJacobian/rows {
		return tesseract.Invalid("", "a Jacobian of %d×%d elements is over the limit of %d: use the Jacobian-vector or the vector-Jacobian product",
			rows, cols, maxJacobian)
	}
	return nil
}

// An allocator is Call.New, or frame.Abstract: one function lays out the outputs for both.
type allocator func(frame.DType, ...int) (frame.Array, error)

// maker makes arrays until one fails.
type maker struct {
	alloc allocator
	err   error
}

func (m *maker) array(dtype frame.DType, shape ...int) (a frame.Array) {
	if m.err == nil {
		a, m.err = m.alloc(dtype, shape...)
	}
	return a
}

// floats returns the elements of a host array, and nil for the zero Array.
func floats(a frame.Array) []float32 {
	if a.DType() == 0 {
		return nil
	}
	return raw.As[float32](a.Bytes())
}

// spread cuts n items, each of that many elements, into ranges that are worth a thread.
func spread(n, each int, do func(from, to int)) {
	const elements, fewest = 1 << 16, 256
	piece := max(elements/max(each, 1), fewest)
	parallel.For(0, stage.Ceil(n, piece), func(_, i int) { do(i*piece, min((i+1)*piece, n)) })
}

// zeroFrom clears a from that element on.
func zeroFrom(c *tesseract.Call, a frame.Array, first int) error {
	if a.DType() == 0 || first == a.Size() {
		return nil
	}
	offset := first * a.DType().Size()
	if !a.OnGPU() {
		rest := a.Bytes()[offset:]
		spread(len(rest), 1, func(from, to int) { clear(rest[from:to]) })
		return nil
	}
	rest, err := a.Buffer().Slice(a.Offset()+offset, a.ByteSize()-offset, nil)
	if err != nil {
		return err
	}
	defer rest.Release() // the call holds a until the stream is done
	return c.Stream().Zero(rest)
}

// put copies data into a, and waits.
func put[T frame.Element](a frame.Array, data []T) error {
	if len(data) != a.Size() || frame.DTypeOf[T]() != a.DType() {
		return errors.New("ops: a result does not fit its array")
	}
	if len(data) == 0 {
		return nil
	}
	return device.Copy(a.Buffer(), a.Offset(), device.Wrap(raw.Bytes(data)), 0, a.ByteSize())
}

// putCounts is put for counts, which stop at the largest uint32.
func putCounts(a frame.Array, counts ...uint64) error {
	narrow := make([]uint32, len(counts))
	for i, n := range counts {
		narrow[i] = uint32(min(n, math.MaxUint32))
	}
	return put(a, narrow)
}

// doubles returns a host copy of a float32 array that is ready.
func doubles(a frame.Array) ([]float64, error) {
	narrow, wide := make([]float32, a.Size()), make([]float64, a.Size())
	err := device.Copy(device.Wrap(raw.Bytes(narrow)), 0, a.Buffer(), a.Offset(), a.ByteSize())
	for i, x := range narrow {
		wide[i] = float64(x)
	}
	return wide, err
}

// settle waits for the call's stream, before work on another takes over its arrays.
func settle(c *tesseract.Call) error {
	if c.Stream() == nil {
		return nil
	}
	return c.Stream().Synchronize()
}
