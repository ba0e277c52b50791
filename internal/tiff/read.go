package tiff

import (
	"errors"
	"fmt"
	"io"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/input"
)

// The limits of ReadFile.
const (
	maxBytes = 4 << 30 // of all samples, once decompressed
	maxPages = 1 << 16
)

// ReadFile returns the grey image in a file, in the file's own element type. One page gives the shape (rows, cols), and
// several, which must be alike, give (pages, rows, cols). Thumbnails are left out. The array needs no Release.
//
// It reads TIFF and BigTIFF in either byte order, with strips or tiles, integers of 8 to 64 bits and floats of 16 to
// 64, and no compression, LZW, deflate or PackBits, with or without a predictor. Values and rows are as stored:
// colour tables and the orientation are for display, and are ignored.
//
// It takes at most 65 536 pages and 4 GiB of samples. A file that is too short for the samples that it claims is
// refused before memory is taken for them. Errors name the file.
func ReadFile(path string) (frame.Array, error) {
	f, size, err := input.Open(path)
	if err != nil {
		return frame.Array{}, err
	}
	defer f.Close()
	a, err := read(f, size)
	if err != nil {
		return frame.Array{}, fmt.Errorf("%s: %w", path, err)
	}
	return a, nil
}

func read(r io.ReaderAt, size int64) (frame.Array, error) {
	f, first, err := openFile(r, size)
	if err != nil {
		return frame.Array{}, err
	}
	pages, err := f.pages(first)
	if err != nil {
		return frame.Array{}, err
	}
	shape := []int{len(pages), pages[0].rows, pages[0].cols}
	if len(pages) == 1 {
		shape = shape[1:]
	}
	a, err := frame.New(device.CPU(), pages[0].dtype, shape...)
	if err != nil {
		return frame.Array{}, err
	}
	for i, p := range pages {
		if err := f.decode(p, a.Bytes()[i*p.size():][:p.size()]); err != nil {
			return frame.Array{}, fmt.Errorf("page %d: %w", i+1, err)
		}
	}
	return a, nil
}

// pages follows the directories from the one at offset on. It returns at least one page, and all are alike.
func (f *file) pages(offset uint64) ([]*page, error) {
	var pages []*page
	for seen := map[uint64]bool{}; offset != 0; {
		if seen[offset] {
			return nil, errors.New("damaged: its pages form a loop")
		}
		if len(seen) == maxPages {
			return nil, fmt.Errorf("has over %d pages, which is the most", maxPages)
		}
		seen[offset] = true
		p, next, err := f.page(offset)
		if err != nil {
			return nil, fmt.Errorf("page %d: %w", len(pages)+1, err)
		}
		offset = next
		if p == nil {
			continue
		}
		pages = append(pages, p)
		if p.image != pages[0].image {
			return nil, fmt.Errorf("page %d is %v, and page 1 is %v: want them alike", len(pages), p.image, pages[0].image)
		}
		if len(pages)*p.size() > maxBytes {
			return nil, fmt.Errorf("%d pages of %v are over %d GiB, which is the most", len(pages), p.image, maxBytes>>30)
		}
	}
	if len(pages) == 0 {
		return nil, errors.New("holds no image")
	}
	return pages, nil
}
