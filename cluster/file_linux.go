package cluster

import (
	"errors"
	"io"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// vectorWriter hands many slices to the kernel in one call, with no copy of its own.
type vectorWriter struct{ vectors []unix.Iovec }

// write changes parts, none of which may be empty.
func (w *vectorWriter) write(f *os.File, parts [][]byte) error {
	const iovMax = 1024
	defer runtime.KeepAlive(f)
	for len(parts) > 0 {
		w.vectors = w.vectors[:0]
		for _, p := range parts[:min(len(parts), iovMax)] {
			v := unix.Iovec{Base: &p[0]}
			v.SetLen(len(p))
			w.vectors = append(w.vectors, v)
		}
		written, _, errno := unix.Syscall(unix.SYS_WRITEV, f.Fd(), uintptr(unsafe.Pointer(&w.vectors[0])), uintptr(len(w.vectors)))
		clear(w.vectors)
		switch {
		case errors.Is(errno, unix.EINTR):
			continue
		case errno != 0:
			return errno
		case written == 0:
			return io.ErrShortWrite
		}
		for n := int(written); n > 0; {
			done := min(n, len(parts[0]))
			if parts[0], n = parts[0][done:], n-done; len(parts[0]) == 0 {
				parts = parts[1:]
			}
		}
	}
	return nil
}
