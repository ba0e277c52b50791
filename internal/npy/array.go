package npy

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/memory"
)

// Read returns the array in r, little-endian and in C order. It needs no Release. Size is the most bytes that r
// can give, header included: an array that claims more is refused before any memory is taken for it.
func Read(r io.Reader, size int64) (frame.Array, error) {
	h, err := ReadHeader(r)
	if err != nil {
		return frame.Array{}, err
	}
	if n, _ := frame.ByteSize(h.DType, h.Shape...); int64(n) > size-h.Offset {
		return frame.Array{}, fmt.Errorf("cut short: %v %v needs %d bytes, and %d follow the header", h.DType, h.Shape, n, max(size-h.Offset, 0))
	}
	a, err := frame.New(device.CPU(), h.DType, h.Shape...)
	if err != nil {
		return frame.Array{}, err
	}
	if n, err := io.ReadFull(r, a.Bytes()); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return frame.Array{}, fmt.Errorf("cut short: %v needs %d bytes, and %d follow the header", a, a.ByteSize(), n)
	} else if err != nil {
		return frame.Array{}, err
	}
	if h.BigEndian {
		Swap(a.Bytes(), h.DType)
	}
	if h.DType == frame.Bool {
		b := a.Bytes()
		for i := range b {
			b[i] = min(b[i], 1) // a Go bool must be 0 or 1
		}
	}
	if h.Fortran && len(h.Shape) > 1 {
		return fromFortran(a)
	}
	return a, nil
}

// ReadFile is Read for a file. Its errors name the file.
func ReadFile(path string) (frame.Array, error) {
	f, size, err := input.Open(path)
	if err != nil {
		return frame.Array{}, err
	}
	defer f.Close()
	a, err := Read(f, size)
	if err != nil {
		return frame.Array{}, fmt.Errorf("%s: %w", path, err)
	}
	return a, nil
}

// Swap changes the byte order of the elements in b.
func Swap(b []byte, dtype frame.DType) {
	n := dtype.Size()
	if dtype == frame.Complex64 || dtype == frame.Complex128 {
		n /= 2
	}
	for ; len(b) >= n; b = b[n:] {
		slices.Reverse(b[:n])
	}
}

// fromFortran returns a copy in C order of a, whose first index runs fastest in memory.
func fromFortran(a frame.Array) (frame.Array, error) {
	shape, size := a.Shape(), a.DType().Size()
	out, err := frame.New(device.CPU(), a.DType(), shape...)
	if err != nil {
		return frame.Array{}, err
	}
	index, stride := make([]int, len(shape)), make([]int, len(shape))
	for d, n := 0, size; d < len(shape); d++ {
		stride[d], n = n, n*shape[d]
	}
	src, at := a.Bytes(), 0
	for dst := range slices.Chunk(out.Bytes(), size) {
		copy(dst, src[at:])
		for d := len(shape) - 1; d >= 0; d-- {
			at += stride[d]
			if index[d]++; index[d] < shape[d] {
				break
			}
			at, index[d] = at-stride[d]*shape[d], 0
		}
	}
	return out, nil
}

// Write writes a host array, byte for byte as numpy.save does.
func Write(w io.Writer, a frame.Array) error {
	if err := a.Err(); err != nil {
		return err
	}
	if a.OnGPU() {
		return errors.New("array: the elements are on a GPU; copy them with To")
	}
	if err := WriteHeader(w, a.DType(), a.Shape()...); err != nil {
		return err
	}
	_, err := w.Write(a.Bytes())
	return err
}

// ReadShape returns that of a file's array, so that a whole run is refused before it is read.
func ReadShape(path string) ([]int, error) {
	f, _, err := input.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	h, err := ReadHeader(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return h.Shape, nil
}

// ReadMask reads an image of any element type, and gives 1 where it is not zero. NaN is not zero.
func ReadMask(path string) (mask []uint8, rows, cols int, err error) {
	shape, err := ReadShape(path)
	if err != nil {
		return nil, 0, 0, err
	}
	if len(shape) != 2 && (len(shape) != 3 || shape[0] != 1) || slices.Contains(shape, 0) {
		return nil, 0, 0, fmt.Errorf("%s: a mask has the shape (rows, cols), not %v", path, shape)
	}
	shape = shape[len(shape)-2:]
	a, err := ReadFile(path)
	if err != nil {
		return nil, 0, 0, err
	}
	size := a.DType().Size()
	float := size + 1 // bytes up to a sign, which leaves a zero a zero
	switch a.DType() {
	case frame.Float16, frame.Float32, frame.Float64:
		float = size
	case frame.Complex64, frame.Complex128:
		float = size / 2
	}
	if mask, err = memory.Bytes(a.Size()); err != nil {
		return nil, 0, 0, fmt.Errorf("%s: %w", path, err)
	}
	for i, b := range a.Bytes() {
		if i%size%float == float-1 {
			b &= 0x7f
		}
		mask[i/size] |= min(b, 1)
	}
	return mask, shape[0], shape[1], nil
}
