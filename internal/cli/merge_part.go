package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/output"
)

const (
	kindHistogram = "histogram"
	kindSpectrum  = "spectrum"
	kindHitMap    = "hit map"
)

// A part is an input of merge.
type part struct {
	path, kind string
	axis       histAxis   // none for a hit map
	header     npy.Header // of a spectrum, only the type
	sidecar    histSidecar
	spectrum   cluster.Spectrum

	file   *os.File
	counts io.Reader
	bytes  int
}

func openPart(path string) (p *part, err error) {
	p = &part{path: path}
	switch extension(strings.TrimSuffix(path, output.Suffix)) {
	case ".csv":
		p.spectrum, err = readSpectrum(path)
		p.kind, p.header.DType = kindSpectrum, frame.Uint64
		p.axis = histAxis{len(p.spectrum.Counts), p.spectrum.Lo, p.spectrum.Hi, frame.Float64}
	case ".npy":
		if err = p.openNpy(); err != nil {
			p.close()
		}
	default:
		err = fmt.Errorf("%s: the name of an input must end in .npy or .csv", path)
	}
	return p, err
}

func (p *part) openNpy() (err error) {
	var size int64
	if p.file, size, err = input.Open(p.path); err != nil {
		return err
	}
	if p.header, err = npy.ReadHeader(p.file); err != nil {
		return fmt.Errorf("%s: %w", p.path, err)
	}
	h := &p.header
	p.counts = p.file
	if p.bytes, _ = frame.ByteSize(h.DType, h.Shape...); int64(p.bytes) != size-h.Offset {
		return fmt.Errorf("%s: %v %v needs %d bytes, and %d follow the header", p.path, h.DType, h.Shape, p.bytes, size-h.Offset)
	}
	switch {
	case len(h.Shape) == 3:
		return p.openHistogram()
	case len(h.Shape) != 2 || h.DType != frame.Uint64:
		return fmt.Errorf("%s is %v %v: a histogram has the shape (rows, cols, bins), and a hit map is uint64 (rows, cols)", p.path, h.DType, h.Shape)
	}
	if p.kind = kindHitMap; h.Fortran { // one image, which memory can hold
		a, err := npy.ReadFile(p.path)
		if err != nil {
			return err
		}
		p.counts, h.BigEndian = bytes.NewReader(a.Bytes()), false
	}
	return nil
}

func (p *part) openHistogram() (err error) {
	if p.sidecar, err = readHistSidecar(p.path); err != nil {
		return err
	}
	h, s := p.header, &p.sidecar
	switch {
	case h.DType != s.CountType || !slices.Equal(h.Shape, s.shape()):
		return fmt.Errorf("%s is %v %v, and %[1]s%[4]s describes %v %v", p.path, h.DType, h.Shape, sidecarSuffix, s.CountType, s.shape())
	case h.Fortran:
		return fmt.Errorf("%s is in Fortran order; save numpy.ascontiguousarray of it", p.path)
	}
	p.kind, p.axis = kindHistogram, s.Axis
	return nil
}

func (p *part) extension() string {
	if p.kind == kindSpectrum {
		return ".csv"
	}
	return ".npy"
}

// matches says why the two cannot be added, if so.
func (p *part) matches(q *part) error {
	switch a, b := p.header, q.header; {
	case p.kind != q.kind:
		return fmt.Errorf("different kinds: %s is a %s, and %s is a %s", p.path, p.kind, q.path, q.kind)
	case p.axis != q.axis:
		return fmt.Errorf("different axes: %s has %v, and %s has %v", p.path, p.axis, q.path, q.axis)
	case !slices.Equal(a.Shape, b.Shape):
		return fmt.Errorf("different shapes: %s has %d×%d pixels, and %s has %d×%d", p.path, a.Shape[0], a.Shape[1], q.path, b.Shape[0], b.Shape[1])
	case a.DType != b.DType:
		return fmt.Errorf("different count types: %s has %v, and %s has %v", p.path, a.DType, q.path, b.DType)
	}
	return nil
}

// read fills piece with the next counts.
func (p *part) read(piece []byte) error {
	if _, err := io.ReadFull(p.counts, piece); err != nil {
		return fmt.Errorf("reading %s: %v", p.path, err) //nolint:errorlint // output.CannotWrite would blame the output for a wrapped PathError
	}
	if p.header.BigEndian {
		npy.Swap(piece, p.header.DType)
	}
	return nil
}

func (p *part) close() {
	if p.file != nil {
		_ = p.file.Close()
	}
}
