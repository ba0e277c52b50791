package transfer

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/source"
)

// images is a .npy file that a ring can carry as it is, and that package detector would refuse or convert. A row
// of its frames has each pixel's channels side by side.
type images struct {
	info      frame.Info
	channels  int
	file      *os.File
	elements  io.ReaderAt
	bigEndian bool
	from      int
	delivered int
}

// openImages returns nil for any other file.
func openImages(path string, opt source.Options, keepInt32 bool) (*images, error) {
	f, size, err := input.Open(path)
	if err != nil {
		return nil, nil //nolint:nilerr // a run may be named in other ways, and detector says what is wrong
	}
	h, err := npy.ReadHeader(f)
	rank, ownType := len(h.Shape), slices.Contains([]frame.DType{frame.Uint8, frame.Int8, frame.Int16, frame.Float16}, h.DType)
	ownType = ownType || keepInt32 && h.DType == frame.Int32
	if err != nil || rank < 2 || rank > 4 || rank < 4 && !ownType {
		return nil, f.Close()
	}
	m := &images{info: frame.Info{Name: path, DType: h.DType}, file: f, from: opt.From}
	if err := m.load(h, size, opt); err != nil {
		_ = f.Close()
		return nil, err
	}
	return m, nil
}

func (m *images) load(h npy.Header, size int64, opt source.Options) error {
	path, shape := m.info.Name, h.Shape
	if len(shape) == 2 {
		shape = slices.Concat([]int{1}, shape)
	}
	shape = slices.Concat(shape, []int{1})[:4]
	need, _ := frame.ByteSize(h.DType, shape...)
	switch {
	case need == 0:
		return fmt.Errorf("%s: the shape %v holds no frames", path, h.Shape)
	case int64(need) > size-h.Offset:
		return fmt.Errorf("%s: cut short: %v %v needs %d bytes, and %d follow the header", path, h.DType, h.Shape, need, size-h.Offset)
	case opt.Rows > 0 && (opt.Rows != shape[1] || opt.Cols != shape[2]):
		return fmt.Errorf("%s has %d×%d pixels, and --shape is %dx%d", path, shape[1], shape[2], opt.Rows, opt.Cols)
	case opt.From >= shape[0]:
		return fmt.Errorf("%s has %d frames, and --frames starts at %d", path, shape[0], opt.From)
	}
	m.info.Rows, m.info.Cols, m.channels = shape[1], shape[2]*shape[3], shape[3]
	m.info.Frames = min(cmp.Or(opt.To, shape[0]), shape[0]) - opt.From
	if !h.Fortran {
		m.elements, m.bigEndian = io.NewSectionReader(m.file, h.Offset, int64(need)), h.BigEndian
		return nil
	}
	all, err := npy.ReadFile(path) // each frame is spread over the whole file
	if err == nil {
		m.elements = bytes.NewReader(all.Bytes())
	}
	return err
}

func (m *images) Info() frame.Info         { return m.info }
func (m *images) Stats() frame.SourceStats { return frame.SourceStats{Delivered: m.delivered} }
func (m *images) Close() error             { return m.file.Close() }

func (m *images) Read(_ context.Context, into frame.Array) (frame.Stack, error) {
	n, position := min(into.Shape()[0], m.info.Frames-m.delivered), m.from+m.delivered
	if n == 0 {
		return frame.Stack{}, io.EOF
	}
	dst, err := into.Slice(0, n)
	if err != nil {
		return frame.Stack{}, err
	}
	if got, err := m.elements.ReadAt(dst.Bytes(), int64(position)*int64(dst.ByteSize()/n)); got < dst.ByteSize() {
		return frame.Stack{}, fmt.Errorf("%s: cannot read from frame %d on: %s", m.info.Name, position, err.Error()) // not wrapped: io.EOF would pass for the end
	}
	if m.bigEndian {
		npy.Swap(dst.Bytes(), dst.DType())
	}
	m.delivered += n
	frames, err := frame.NewStack(dst, uint64(position))
	if err != nil {
		return frame.Stack{}, err
	}
	return frames, dst.Retain()
}
