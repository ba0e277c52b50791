package tiff

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/photonflow/photonflow/frame"
)

// An image is the type and shape of a page.
type image struct {
	dtype      frame.DType
	rows, cols int
}

func (m image) size() int      { return m.rows * m.cols * m.dtype.Size() }
func (m image) String() string { return fmt.Sprintf("%d×%d %v", m.rows, m.cols, m.dtype) }

// A page is a directory that has been checked. Its chunks cover the image from left to right, and then downwards.
type page struct {
	image
	codec     codec
	predictor uint64
	chunks    []chunk
}

// A chunk is a strip or a tile. A tile may reach over the right edge; its rows under the lower edge are left out.
type chunk struct {
	image
	top, left      int
	offset, stored uint64 // its bytes in the file
}

// page reads the directory at offset. For a thumbnail it returns only the offset of the next.
func (f *file) page(offset uint64) (p *page, next uint64, err error) {
	d, err := f.directory(offset)
	if err != nil {
		return nil, 0, err
	}
	if d.value(tagNewSubfileType, 0)&thumbnailBit != 0 {
		return nil, d.next, nil
	}
	p = new(page)
	for _, step := range []func(*directory) error{p.readImage, p.readCoding, p.readChunks} {
		err := step(d)
		// A value that could not be read is the cause of whatever the step finds wrong.
		if err = cmp.Or(d.err, err); err != nil {
			return nil, 0, err
		}
	}
	return p, d.next, nil
}

func (p *page) readImage(d *directory) (err error) {
	if n := d.value(tagSamplesPerPixel, 1); n != 1 {
		return fmt.Errorf("has %d samples a pixel, as in a colour image: want a grey one", n)
	}
	format, bits := d.value(tagSampleFormat, unsignedFormat), d.value(tagBitsPerSample, 1)
	for dtype, its := range sampleFormats {
		if its == format && uint64(8*dtype.Size()) == bits {
			p.dtype = dtype
		}
	}
	if p.dtype == 0 {
		return fmt.Errorf("has %d-bit samples of format %d: want integers of 8, 16, 32 or 64 bits, or floats", bits, format)
	}
	p.image, err = newImage(p.dtype, d.value(tagImageLength, 0), d.value(tagImageWidth, 0))
	return err
}

func newImage(dtype frame.DType, rows, cols uint64) (image, error) {
	if rows == 0 || cols == 0 {
		return image{}, fmt.Errorf("damaged: it has a part of %d×%d pixels", rows, cols)
	}
	if rows > maxBytes/uint64(dtype.Size())/cols {
		return image{}, fmt.Errorf("%d×%d %v is over %d GiB, which is the most", rows, cols, dtype, maxBytes>>30)
	}
	return image{dtype, int(rows), int(cols)}, nil
}

func (p *page) readCoding(d *directory) error {
	compression := d.value(tagCompression, uncompressed)
	var known bool
	if p.codec, known = codecs[compression]; !known {
		return fmt.Errorf("has compression %d: save it with none, LZW, deflate or PackBits", compression)
	}
	if d.value(tagFillOrder, 1) != 1 {
		return errors.New("has the bits of each byte reversed: save it with the usual fill order")
	}
	p.predictor = noPredictor
	if compression != uncompressed {
		p.predictor = d.value(tagPredictor, noPredictor)
	}
	if p.predictor < noPredictor || p.predictor > floatPredictor {
		return fmt.Errorf("has predictor %d: want 1, 2 or 3", p.predictor)
	}
	return nil
}

func (p *page) readChunks(d *directory) error {
	rows, cols := min(d.value(tagRowsPerStrip, uint64(p.rows)), uint64(p.rows)), uint64(p.cols)
	offsets, counts := d.values(tagStripOffsets), d.values(tagStripByteCounts)
	if d.entries[tagTileOffsets] != nil {
		rows, cols = d.value(tagTileLength, 0), d.value(tagTileWidth, 0)
		offsets, counts = d.values(tagTileOffsets), d.values(tagTileByteCounts)
	}
	whole, err := newImage(p.dtype, rows, cols)
	if err != nil {
		return err
	}
	across, down := (p.cols+whole.cols-1)/whole.cols, (p.rows+whole.rows-1)/whole.rows
	// Without compression the sizes follow from the shape. Some programs leave them out, or round them up.
	compressed := p.codec.expansion > 1
	if n := across * down; len(offsets) < n || compressed && len(counts) < n {
		return fmt.Errorf("damaged: %d offsets and %d sizes for %d strips or tiles", len(offsets), len(counts), n)
	}
	for i := range across * down {
		c := chunk{image: whole, top: i / across * whole.rows, left: i % across * whole.cols, offset: offsets[i]}
		c.rows = min(c.rows, p.rows-c.top)
		c.stored = uint64(c.size())
		if compressed {
			c.stored = counts[i]
		}
		if err := d.file.claim(c.offset, c.stored); err != nil {
			return err
		}
		if uint64(c.size()) > c.stored*p.codec.expansion {
			return fmt.Errorf("damaged: %d bytes of %s cannot hold %v", c.stored, p.codec.name, c.image)
		}
		p.chunks = append(p.chunks, c)
	}
	return nil
}
