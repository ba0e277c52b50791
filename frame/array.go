// Package frame has the one array type of photonflow, stacks of numbered frames, and the sources that give them.
package frame

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/raw"
)

// MaxRank is the most dimensions that an array may have, as in NumPy.
const MaxRank = 64

// Array is a C-contiguous array of any rank, in host or GPU memory. It is a small value: copies and slices share
// the memory and its one reference. An array over a Go slice needs no Release. The zero Array is no array.
type Array struct {
	dtype  DType
	shape  []int
	buf    *device.Buffer
	offset int
}

// ByteSize returns the size of an array, and refuses a shape that is negative or overflows.
func ByteSize(dtype DType, shape ...int) (int, error) {
	n := dtype.Size()
	if n == 0 {
		return 0, fmt.Errorf("array: %v is not an element type", dtype)
	}
	if len(shape) > MaxRank {
		return 0, fmt.Errorf("array: %d dimensions, and the most is %d", len(shape), MaxRank)
	}
	for _, d := range shape {
		if d < 0 {
			return 0, fmt.Errorf("array: shape %v is negative", shape)
		}
		if d > math.MaxInt/n {
			return 0, fmt.Errorf("array: shape %v is too large", shape)
		}
		n *= max(d, 1)
	}
	if slices.Contains(shape, 0) {
		return 0, nil
	}
	return n, nil
}

// New allocates an array in dev's memory, with undefined contents.
func New(dev *device.Device, dtype DType, shape ...int) (Array, error) {
	return allocate(dev.Alloc, dtype, shape)
}

// NewHost allocates an array, with undefined contents, in host memory that dev copies at full speed.
func NewHost(dev *device.Device, dtype DType, shape ...int) (Array, error) {
	return allocate(dev.AllocHost, dtype, shape)
}

func allocate(alloc func(int) (*device.Buffer, error), dtype DType, shape []int) (Array, error) {
	n, err := ByteSize(dtype, shape...)
	if err != nil {
		return Array{}, err
	}
	buf, err := alloc(n)
	if err != nil {
		return Array{}, err
	}
	return Array{dtype, slices.Clone(shape), buf, 0}, nil
}

// FromBuffer returns an array over buf from offset on. It adds no reference: releasing the array releases buf.
func FromBuffer(buf *device.Buffer, offset int, dtype DType, shape ...int) (Array, error) {
	n, err := ByteSize(dtype, shape...)
	switch {
	case err != nil:
		return Array{}, err
	case buf == nil:
		return Array{}, errors.New("array: no buffer")
	case offset < 0 || n > buf.Len()-offset:
		return Array{}, fmt.Errorf("array: %v %v at offset %d does not fit a buffer of %d bytes", dtype, shape, offset, buf.Len())
	case n > 0 && (buf.Addr()+uintptr(offset))%dtype.alignment() != 0:
		return Array{}, fmt.Errorf("array: the memory is not aligned for %v", dtype)
	}
	return Array{dtype, slices.Clone(shape), buf, offset}, nil
}

func (t DType) alignment() uintptr {
	if t >= Complex64 {
		return uintptr(t.Size() / 2)
	}
	return uintptr(t.Size())
}

// Of returns an array that shares data, which must fill the shape exactly.
func Of[T Element](data []T, shape ...int) (Array, error) {
	b := raw.Bytes(data)
	if n, err := ByteSize(DTypeOf[T](), shape...); err == nil && n != len(b) {
		return Array{}, fmt.Errorf("array: %d elements do not make the shape %v", len(data), shape)
	}
	return FromBuffer(device.Wrap(b), 0, DTypeOf[T](), shape...)
}

// Abstract returns an array that has a type and a shape and no elements, to describe one. Its Err is not nil.
func Abstract(dtype DType, shape ...int) (Array, error) {
	if _, err := ByteSize(dtype, shape...); err != nil {
		return Array{}, err
	}
	return Array{dtype: dtype, shape: slices.Clone(shape)}, nil
}

// Data returns the elements of a host array without a copy. They are valid until the array's release.
func Data[T Element](a Array) ([]T, error) {
	switch err := a.Err(); {
	case err != nil:
		return nil, err
	case a.dtype != DTypeOf[T]():
		return nil, fmt.Errorf("array: the elements are %v, not %v", a.dtype, DTypeOf[T]())
	case a.OnGPU():
		return nil, errors.New("array: the elements are on a GPU; copy them with To")
	}
	return raw.As[T](a.Bytes()), nil
}

// Err says why a cannot be used, if it is the zero Array, abstract or released.
func (a Array) Err() error {
	switch {
	case a.buf == nil:
		return errors.New("array: none given")
	case a.buf.Released():
		return fmt.Errorf("array %w", device.ErrReleased)
	}
	return nil
}

// DType returns the element type.
func (a Array) DType() DType { return a.dtype }

// Shape returns the dimensions. The caller must not change them.
func (a Array) Shape() []int { return a.shape }

// Size returns the number of elements.
func (a Array) Size() int {
	if a.dtype == 0 {
		return 0
	}
	n := 1
	for _, d := range a.shape {
		n *= d
	}
	return n
}

// ByteSize returns the number of bytes.
func (a Array) ByteSize() int { return a.Size() * a.dtype.Size() }

// Buffer returns the buffer that holds the elements, from Offset on.
func (a Array) Buffer() *device.Buffer { return a.buf }

// Offset returns the position of the first element in the buffer, in bytes.
func (a Array) Offset() int { return a.offset }

// Arg returns the address of the first element, as an argument of a kernel.
func (a Array) Arg() device.Arg { return a.buf.Arg() + device.Arg(a.offset) }

// OnGPU reports whether the elements are in GPU memory.
func (a Array) OnGPU() bool { return a.buf != nil && a.buf.GPU() != nil }

// Bytes returns the memory of a host array, and nil for one that is on a GPU or released.
func (a Array) Bytes() []byte {
	if a.Err() != nil || a.OnGPU() {
		return nil
	}
	end := a.offset + a.ByteSize()
	return a.buf.Bytes()[a.offset:end:end]
}

// String describes the array, as in "uint16 [400 400]".
func (a Array) String() string { return fmt.Sprintf("%v %v", a.dtype, a.shape) }

// Slice returns positions from to to-1 of the first dimension.
func (a Array) Slice(from, to int) (Array, error) {
	if len(a.shape) == 0 || from < 0 || from > to || to > a.shape[0] {
		return Array{}, fmt.Errorf("array: %d:%d is not within the shape %v", from, to, a.shape)
	}
	if from > 0 {
		a.offset += from * (a.ByteSize() / a.shape[0])
	}
	a.shape = slices.Clone(a.shape)
	a.shape[0] = to - from
	return a, nil
}

// Reshape returns the same elements in another shape.
func (a Array) Reshape(shape ...int) (Array, error) {
	n, err := ByteSize(a.dtype, shape...)
	if err != nil {
		return Array{}, err
	}
	if n != a.ByteSize() {
		return Array{}, fmt.Errorf("array: shape %v cannot become %v", a.shape, shape)
	}
	a.shape = slices.Clone(shape)
	return a, nil
}

// To returns a copy in dev's memory. The caller releases it.
func (a Array) To(dev *device.Device) (Array, error) {
	if err := a.Err(); err != nil {
		return Array{}, err
	}
	b, err := New(dev, a.dtype, a.shape...)
	if err != nil {
		return Array{}, err
	}
	if err := device.Copy(b.buf, 0, a.buf, a.offset, a.ByteSize()); err != nil {
		b.Release()
		return Array{}, err
	}
	return b, nil
}

// Retain adds a reference to the memory.
func (a Array) Retain() error {
	if err := a.Err(); err != nil {
		return err
	}
	return a.buf.Retain()
}

// Release drops a reference to the memory.
func (a Array) Release() { a.buf.Release() }
