package result

import (
	"fmt"
	"strings"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/setting"
)

// A File is a stored result whose kind is not known yet.
type File struct {
	// Path is the name that has its sidecar, if it has one.
	Path string
	// Extension is that of the file's final name, also while it is partial.
	Extension string
	// Header is that of a .npy file, whose size has been checked against it.
	Header npy.Header
}

// Open reads all but the values of a stored result, which is of one of these kinds.
func Open(path string, kinds []*Kind) (*Result, error) {
	extension := setting.Extension(strings.TrimSuffix(path, output.Suffix))
	f := &File{Path: output.Described(path), Extension: extension}
	if f.Extension == ".npy" {
		if err := f.readHeader(); err != nil {
			return nil, err
		}
	}
	for _, kind := range kinds {
		if kind.Read == nil {
			continue
		}
		r, err := kind.Read(f)
		if err != nil {
			return nil, err
		}
		if r != nil {
			r.Kind, r.Path = kind, path
			r.Unfinished = r.Unfinished || strings.HasSuffix(path, output.Suffix)
			return r, nil
		}
	}
	if f.Extension == ".npy" {
		return nil, fmt.Errorf("%s is %v %v: a histogram has the shape (rows, cols, bins), an image or a sum has %[1]s.json beside it, "+
			"and a hit map is uint64 (rows, cols)",
			path, f.Header.DType, f.Header.Shape)
	}
	return nil, fmt.Errorf("%s cannot be added: want a histogram or a hit map (.npy), a spectrum (.csv), "+
		"an image with its sidecar (.npy or .tif), or an eta table (.npz)", path)
}

func (f *File) readHeader() error {
	file, size, err := input.Open(f.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	if f.Header, err = npy.ReadHeader(file); err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	h := &f.Header
	if bytes, _ := frame.ByteSize(h.DType, h.Shape...); int64(bytes) != size-h.Offset {
		return fmt.Errorf("%s: %v %v needs %d bytes, and %d follow the header", f.Path, h.DType, h.Shape, bytes, size-h.Offset)
	}
	return nil
}

// Values returns those of a .npy file. They stay on the disk, unless they are an image in Fortran order.
func (f *File) Values() (Values, error) {
	if !f.Header.Fortran {
		return stored{f}, nil
	}
	if len(f.Header.Shape) > 2 {
		return nil, fmt.Errorf("%s is in Fortran order; save numpy.ascontiguousarray of it", f.Path)
	}
	a, err := npy.ReadFile(f.Path)
	return Memory(a.Bytes()), err
}

// pieceBytes bounds a piece of values that are not in memory. It is a multiple of every element's size.
const pieceBytes = 8 << 20

// A randomAccess can read any part of its values.
type randomAccess interface {
	readAt(piece []byte, offset int) error
}

func (m Memory) readAt(piece []byte, offset int) error {
	copy(piece, m[offset:])
	return nil
}

// stored is the values of a .npy file. The file is open only during a read, so a sum can have any number of them.
type stored struct{ *File }

func (s stored) readAt(piece []byte, offset int) error {
	file, _, err := input.Open(s.Path)
	if err == nil {
		defer file.Close()
		_, err = file.ReadAt(piece, s.Header.Offset+int64(offset))
	}
	if err != nil {
		return fmt.Errorf("reading %s: %v", s.Path, err) //nolint:errorlint // output.CannotWrite would blame the output for a wrapped PathError
	}
	if s.Header.BigEndian {
		npy.Swap(piece, s.Header.DType)
	}
	return nil
}

func (s stored) Pieces(yield func([]byte) error) error {
	size, _ := frame.ByteSize(s.Header.DType, s.Header.Shape...)
	return inPieces(s, size, yield)
}

func inPieces(values randomAccess, size int, yield func([]byte) error) error {
	room := aligned(min(size, pieceBytes))
	for offset := 0; offset < size; offset += pieceBytes {
		piece := room[:min(size-offset, pieceBytes)]
		if err := values.readAt(piece, offset); err != nil {
			return err
		}
		if err := yield(piece); err != nil {
			return err
		}
	}
	return nil
}

// aligned returns n bytes that can hold elements of any type.
func aligned(n int) []byte { return raw.Bytes(make([]uint64, (n+7)/8))[:n] }
