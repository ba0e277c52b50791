package npy

import (
	"io"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/output"
)

// A Stream writes a .npy file whose first dimension is not known until its end.
type Stream struct {
	*output.File
	header func(w io.Writer, items int) error // always of the same length
	items  int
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
	return start(file, func(w io.Writer, items int) error { return WriteHeader(w, dtype, append([]int{items}, item...)...) })
}

// CreateRecordStream starts a structured array of one dimension. Fields is NumPy's list of their names and types.
func CreateRecordStream(path string, force bool, fields string) (*Stream, error) {
	file, err := output.Create(path, force)
	if err != nil {
		return nil, err
	}
	return start(file, func(w io.Writer, items int) error { return writeHeader(w, fields, []int{items}) })
}

func start(file *output.File, header func(w io.Writer, items int) error) (*Stream, error) {
	if err := header(file, 0); err != nil {
		file.Abort()
		return nil, output.CannotWrite(file.Path(), err)
	}
	return &Stream{File: file, header: header}, nil
}

// Len returns the number of items so far.
func (s *Stream) Len() int { return s.items }

// Append writes count items.
func (s *Stream) Append(count int, data []byte) error {
	_, err := s.Write(data)
	s.items += count
	return output.CannotWrite(s.Path(), err)
}

// Seal makes the file valid, under its partial name.
func (s *Stream) Seal() error {
	err := s.header(io.NewOffsetWriter(s.File, 0), s.items)
	if err == nil {
		err = s.Sync()
	}
	return output.CannotWrite(s.Path(), err)
}
