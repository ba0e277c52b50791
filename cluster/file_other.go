//go:build !linux

package cluster

import (
	"bufio"
	"os"
)

// vectorWriter joins small slices, and passes large ones on as they are.
type vectorWriter struct{ buffer *bufio.Writer }

func (w *vectorWriter) write(f *os.File, parts [][]byte) error {
	if w.buffer == nil {
		w.buffer = bufio.NewWriterSize(f, 1<<20)
	}
	for _, p := range parts {
		if _, err := w.buffer.Write(p); err != nil {
			return err
		}
	}
	return w.buffer.Flush()
}
