package tiff

import (
	"errors"
	"fmt"
	"io"
	"slices"
)

// A file is an open TIFF.
type file struct {
	variant
	r         io.ReaderAt
	size      uint64
	bigEndian bool
	// claimed counts the bytes of all parts so far. A damaged file could point to the same bytes again and again, and
	// so take time and memory out of all proportion to its size.
	claimed uint64
}

// openFile reads the header, and also returns the offset of the first directory.
func openFile(r io.ReaderAt, size int64) (f *file, first uint64, err error) {
	f = &file{r: r, size: uint64(size)}
	magic, err := f.bytes(0, min(4, f.size))
	if err != nil {
		return nil, 0, err
	}
	switch string(magic) {
	case "II*\x00", "MM\x00*":
		f.variant = classic
	case "II+\x00", "MM\x00+":
		f.variant = big
	default:
		return nil, 0, fmt.Errorf("not a TIFF file: it starts with %q", magic)
	}
	f.bigEndian = magic[0] == 'M'
	b, err := f.bytes(uint64(f.headerSize-f.offsetSize), uint64(f.offsetSize))
	return f, f.number(b), err
}

// claim checks that a part lies within the file.
func (f *file) claim(offset, size uint64) error {
	if offset > f.size || size > f.size-offset {
		return fmt.Errorf("cut short: needs %d bytes at offset %d, and the file has %d", size, offset, f.size)
	}
	f.claimed += size
	if f.claimed > 2*f.size { // pages may share a few values
		return errors.New("damaged: its parts overlap")
	}
	return nil
}

func (f *file) bytes(offset, size uint64) ([]byte, error) {
	if err := f.claim(offset, size); err != nil {
		return nil, err
	}
	b := make([]byte, size)
	_, err := io.ReadFull(io.NewSectionReader(f.r, int64(offset), int64(size)), b)
	return b, err
}

// number returns the unsigned integer that fills b.
func (f *file) number(b []byte) (n uint64) {
	for i := range b {
		if !f.bigEndian {
			i = len(b) - 1 - i
		}
		n = n<<8 | uint64(b[i])
	}
	return n
}

// A directory gives the values of a page's tags. It keeps its first error in err, so that one check can follow many
// look-ups.
type directory struct {
	file    *file
	entries map[uint64][]byte // by tag
	next    uint64
	err     error
}

func (f *file) directory(offset uint64) (*directory, error) {
	b, err := f.bytes(offset, uint64(f.lengthSize))
	if err != nil {
		return nil, err
	}
	length := f.number(b)
	if length > 1<<16 { // there are no more tags than that
		return nil, fmt.Errorf("damaged: its directory has %d entries", length)
	}
	b, err = f.bytes(offset+uint64(f.lengthSize), uint64(f.directorySize(int(length))-f.lengthSize))
	if err != nil {
		return nil, err
	}
	end := len(b) - f.offsetSize
	d := &directory{file: f, entries: map[uint64][]byte{}, next: f.number(b[end:])}
	for entry := range slices.Chunk(b[:end], f.entrySize()) {
		d.entries[f.number(entry[:2])] = entry
	}
	return d, nil
}

// values returns nil if the page lacks the tag.
func (d *directory) values(tag uint64) []uint64 {
	f, entry := d.file, d.entries[tag]
	if entry == nil || d.err != nil {
		return nil
	}
	kind, count, data := f.number(entry[2:4]), f.number(entry[4:][:f.offsetSize]), entry[4+f.offsetSize:]
	size := typeSizes[kind]
	if size == 0 || count > f.size {
		d.err = fmt.Errorf("damaged: tag %d has %d values of type %d", tag, count, kind)
		return nil
	}
	if total := count * uint64(size); total > uint64(len(data)) {
		if data, d.err = f.bytes(f.number(data), total); d.err != nil {
			return nil
		}
	}
	values := make([]uint64, count)
	for i := range values {
		values[i] = f.number(data[i*size:][:size])
	}
	return values
}

// value returns the first value of a tag, or else its default.
func (d *directory) value(tag, otherwise uint64) uint64 {
	if values := d.values(tag); len(values) > 0 {
		return values[0]
	}
	return otherwise
}
