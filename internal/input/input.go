// Package input opens the files that users name, and reads text however an editor has saved it.
package input

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"unicode/utf16"
)

// Open returns a file and its size. It refuses a folder, and a pipe, whose opening could wait for ever.
func Open(path string) (*os.File, int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s: not a regular file", path)
	}
	f, err := os.Open(path)
	return f, info.Size(), err
}

// An ID is the same for all the names of a file. Unlike os.SameFile, it can be a map's key.
type ID struct{ volume, file uint64 }

// Canonical gives one name to a file, however it was spelled.
func Canonical(path string) string {
	if file, dataset := SplitDataset(path); dataset != "" {
		return Canonical(file) + "::" + dataset
	}
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return path
}

// ReadText returns a file of at most mostBytes, decoded as by DecodeText.
func ReadText(path string, mostBytes int64) ([]byte, error) {
	f, size, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if size > mostBytes {
		return nil, fmt.Errorf("%s has %d bytes, and the most is %d", path, size, mostBytes)
	}
	text := make([]byte, size)
	if _, err := io.ReadFull(f, text); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return DecodeText(text), nil
}

// DecodeText returns UTF-8 with no byte order mark, also from UTF-16 that has one.
func DecodeText(text []byte) []byte {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(text, []byte{0xff, 0xfe}):
		order = binary.LittleEndian
	case bytes.HasPrefix(text, []byte{0xfe, 0xff}):
		order = binary.BigEndian
	default:
		return bytes.TrimPrefix(text, []byte("\uFEFF"))
	}
	units := make([]uint16, len(text)/2-1)
	for i := range units {
		units[i] = order.Uint16(text[2+2*i:])
	}
	return []byte(string(utf16.Decode(units)))
}
