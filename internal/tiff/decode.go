package tiff

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/raw"
)

// decode fills dst with a page's samples, little-endian.
func (f *file) decode(p *page, dst []byte) error {
	sample := p.dtype.Size()
	var tile []byte
	for _, c := range p.chunks {
		corner := dst[(c.top*p.cols+c.left)*sample:]
		if c.cols == p.cols { // whole rows need no copy
			if err := f.decodeChunk(p, c, corner[:c.size()]); err != nil {
				return err
			}
			continue
		}
		if tile == nil {
			tile = make([]byte, c.size()) // none is larger than the first
		}
		if err := f.decodeChunk(p, c, tile[:c.size()]); err != nil {
			return err
		}
		inside := min(c.cols, p.cols-c.left) * sample
		for row := range c.rows {
			copy(corner[row*p.cols*sample:], tile[row*c.cols*sample:][:inside])
		}
	}
	return nil
}

func (f *file) decodeChunk(p *page, c chunk, dst []byte) error {
	err := p.codec.expand(dst, io.NewSectionReader(f.r, int64(c.offset), int64(c.stored)))
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it ends early")
	}
	if err != nil {
		return fmt.Errorf("damaged %s data at row %d, column %d: %w", p.codec.name, c.top, c.left, err)
	}
	if f.bigEndian && p.predictor != floatPredictor { // that has a byte order of its own
		npy.Swap(dst, p.dtype)
	}
	sample := p.dtype.Size()
	for row := range slices.Chunk(dst, c.cols*sample) {
		switch p.predictor {
		case differencePredictor:
			undoDifferences(row, sample)
		case floatPredictor:
			undoFloatPredictor(row, sample)
		}
	}
	return nil
}

// undoDifferences restores a row in which each sample is stored less the one before it.
func undoDifferences(row []byte, sample int) {
	switch sample {
	case 1:
		accumulate(row)
	case 2:
		accumulate(raw.As[uint16](row))
	case 4:
		accumulate(raw.As[uint32](row))
	case 8:
		accumulate(raw.As[uint64](row))
	}
}

func accumulate[T uint8 | uint16 | uint32 | uint64](values []T) {
	for i := 1; i < len(values); i++ {
		values[i] += values[i-1]
	}
}

// undoFloatPredictor restores a row that holds the highest byte of every sample, then the second highest, and so on,
// each less the byte before it.
func undoFloatPredictor(row []byte, sample int) {
	accumulate(row)
	planes, cols := slices.Clone(row), len(row)/sample
	for plane := range sample {
		for col, b := range planes[plane*cols:][:cols] {
			row[col*sample+sample-1-plane] = b
		}
	}
}
