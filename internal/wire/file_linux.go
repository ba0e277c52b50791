package wire

import (
	"errors"
	"runtime/debug"

	"golang.org/x/sys/unix"

	"github.com/photonflow/photonflow/internal/parallel"
)

var errNoSpace = errors.New("no space is left on the device, or the file was cut short")

// writeMapped fills a large file in memory from all cores, which write(2) cannot do: it locks the file. It
// reports false if it has not tried.
func (f *outFile) writeMapped(data []byte, offset int64) (bool, error) {
	// Filling new pages through a mapping is nearly twice the work, so that pays only with several cores.
	if len(data) < large || !f.reuse && parallel.Threads(0) < 4 {
		return false, nil
	}
	known := len(f.mapped) // pages that an earlier message has already touched
	if f.end > int64(known) {
		var info unix.Statfs_t
		fd := int(f.file.Fd())
		if unix.Fstatfs(fd, &info) != nil || info.Type != unix.TMPFS_MAGIC {
			return false, nil // a disk reports its errors only to write and close
		}
		if f.end > f.size {
			if err := f.file.Truncate(f.end); err != nil {
				return true, err
			}
			f.size = f.end
		}
		f.unmap()
		mapped, err := unix.Mmap(fd, 0, int(f.end), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		if err != nil {
			return false, nil
		}
		f.mapped, known = mapped, 0
	}
	page := unix.Getpagesize()
	return true, inPieces(len(data), func(from, to int) (err error) {
		// A page that cannot be had is a SIGBUS.
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		defer func() {
			if recover() != nil {
				err = errNoSpace
			}
		}()
		start, end := int(offset)+from, int(offset)+to
		if end > known {
			_ = unix.Madvise(f.mapped[start&-page:end], unix.MADV_POPULATE_WRITE) // only saves faults
		}
		copy(f.mapped[start:end], data[from:to])
		return nil
	})
}

func (f *outFile) unmap() {
	if mapped := f.mapped; mapped != nil {
		f.mapped = nil
		go func() { _ = unix.Munmap(mapped) }() // it takes a while, and the reader need not wait
	}
}
