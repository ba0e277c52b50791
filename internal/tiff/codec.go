package tiff

import (
	"bufio"
	"compress/zlib"
	"io"

	"golang.org/x/image/tiff/lzw"
)

// A codec undoes one kind of compression.
type codec struct {
	name      string
	expansion uint64 // the most bytes that one stored byte can give
	expand    func(dst []byte, stored io.Reader) error
}

// codecs are by the value of the Compression tag.
var codecs = map[uint64]codec{
	uncompressed: {"uncompressed", 1, fill},
	5:            {"LZW", 4096, expandLZW},
	8:            {"deflate", 1032, inflate},
	32946:        {"deflate", 1032, inflate},
	32773:        {"PackBits", 64, unpackBits},
}

func fill(dst []byte, r io.Reader) error {
	_, err := io.ReadFull(r, dst)
	return err
}

func expandLZW(dst []byte, stored io.Reader) error {
	r := lzw.NewReader(stored, lzw.MSB, 8)
	defer r.Close()
	return fill(dst, r)
}

func inflate(dst []byte, stored io.Reader) error {
	r, err := zlib.NewReader(stored)
	if err != nil {
		return err
	}
	defer r.Close()
	if err := fill(dst, r); err != nil {
		return err
	}
	// The checksum comes last, after any rows that pad a tile.
	_, err = io.Copy(io.Discard, r)
	return err
}

// unpackBits reads runs. Each starts with a byte n: under 128, n+1 bytes follow; over 128, one follows that stands for
// 257−n of its kind; 128 means nothing.
func unpackBits(dst []byte, stored io.Reader) error {
	r := bufio.NewReader(stored)
	for len(dst) > 0 {
		n, err := r.ReadByte()
		if err != nil {
			return err
		}
		var run []byte
		switch {
		case n < 128:
			run = dst[:min(int(n)+1, len(dst))]
			err = fill(run, r)
		case n > 128:
			run = dst[:min(257-int(n), len(dst))]
			err = fill(run[:1], r)
			for i := range run {
				run[i] = run[0]
			}
		}
		if err != nil {
			return err
		}
		dst = dst[len(run):]
	}
	return nil
}
