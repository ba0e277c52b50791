package frame

import (
	"fmt"
	"image"
)

// Stack is an array of shape (frames, rows, cols), with each frame's number.
type Stack struct {
	Array
	Numbers []uint64
	// Lost is nil, or has for each frame the parts that never arrived, and read 0. Only a source that was asked to
	// salvage incomplete frames sets it.
	Lost [][]image.Rectangle
}

// NewStack numbers the frames of a from first on. An array of shape (rows, cols) is one frame.
func NewStack(a Array, first uint64) (Stack, error) {
	if err := a.Err(); err != nil {
		return Stack{}, err
	}
	if len(a.shape) == 2 {
		a.shape = []int{1, a.shape[0], a.shape[1]}
	}
	if len(a.shape) != 3 || a.shape[1] == 0 || a.shape[2] == 0 {
		return Stack{}, fmt.Errorf("stack: shape %v is not (frames, rows, cols) or (rows, cols)", a.shape)
	}
	numbers := make([]uint64, a.shape[0])
	for i := range numbers {
		numbers[i] = first + uint64(i)
	}
	return Stack{Array: a, Numbers: numbers}, nil
}

// StackOf returns the frames that lie one after another in data, without a copy, numbered from first on.
func StackOf[T Element](data []T, rows, cols int, first uint64) (Stack, error) {
	if rows <= 0 || cols <= 0 {
		return Stack{}, fmt.Errorf("stack: frames of %d×%d pixels", rows, cols)
	}
	a, err := Of(data, len(data)/rows/cols, rows, cols)
	if err != nil {
		return Stack{}, err
	}
	return NewStack(a, first)
}

// Len returns the number of frames.
func (s Stack) Len() int { return len(s.Numbers) }

// Slice returns the frames from to to-1.
func (s Stack) Slice(from, to int) (Stack, error) {
	a, err := s.Array.Slice(from, to)
	if err != nil {
		return Stack{}, err
	}
	if to > s.Len() {
		return Stack{}, fmt.Errorf("stack: %d numbers for %d frames", s.Len(), s.shape[0])
	}
	part := Stack{Array: a, Numbers: s.Numbers[from:to]}
	if to <= len(s.Lost) {
		part.Lost = s.Lost[from:to]
	}
	return part, nil
}

// Check returns an error unless s is usable and holds numbered frames of this type and shape.
func (s Stack) Check(dtype DType, rows, cols int) error {
	switch err := s.Err(); {
	case err != nil:
		return err
	case s.dtype != dtype || len(s.shape) != 3 || s.shape[1] != rows || s.shape[2] != cols:
		return fmt.Errorf("stack: got %v, want %v frames of %d×%d pixels", s.Array, dtype, rows, cols)
	case s.shape[0] != s.Len():
		return fmt.Errorf("stack: %d numbers for %d frames", s.Len(), s.shape[0])
	case s.Lost != nil && len(s.Lost) != s.Len():
		return fmt.Errorf("stack: lost parts of %d frames, for %d", len(s.Lost), s.Len())
	}
	return nil
}
