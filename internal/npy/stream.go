package npy

import (
	"io"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/output"
)

// A Stream writes a .npy file whose first dimension is not known until its end.
type Stream struct {
	*output.File
	dtype frame.DType
	shape []int
}

// CreateStream starts a file whose items each have that shape.
func CreateStream(path string, force bool, dtype frame.DType, item ...int) (*Stream, error) {
	file, err := output.Create(path, force)
	if err != nil {
		return nil, err
	}
	return NewStream(file, dtype, item...)
}

// NewStream is CreateStream in a file that is still empty. If it fails, it removes the file.
func NewStream(file *output.File, dtype frame.DType, item ...int) (*Stream, error) {
	s := &Stream{file, dtype, append([]int{0}, item...)}
	if err := WriteHeader(file, dtype, s.shape...); err != nil {
		file.Abort()
		return nil, output.CannotWrite(file.Path(), err)
	}
	return s, nil
}

// Len returns the number of items so far.
func (s *Stream) Len() int { return s.shape[0] }

// Append writes count items.
func (s *Stream) Append(count int, data []byte) error {
	_, err := s.Write(data)
	s.shape[0] += count
	return output.CannotWrite(s.Path(), err)
}

// Seal makes the file valid, under its partial name.
func (s *Stream) Seal() error {
	err := WriteHeader(io.NewOffsetWriter(s.File, 0), s.dtype, s.shape...)
	if err == nil {
		err = s.Sync()
	}
	return output.CannotWrite(s.Path(), err)
}
