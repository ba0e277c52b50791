package mapfile

import (
	"os"

	"golang.org/x/sys/unix"
)

// Map returns n bytes of f from an offset on, which may reach past its end. The window is empty
// unless the file is in memory and the process's address space has no limit.
func Map(f *os.File, offset int64, n int) Window {
	var system unix.Statfs_t
	var limit unix.Rlimit
	fd := int(f.Fd())
	if unix.Fstatfs(fd, &system) != nil || system.Type != unix.TMPFS_MAGIC ||
		unix.Getrlimit(unix.RLIMIT_AS, &limit) != nil || limit.Cur != unix.RLIM_INFINITY {
		return Window{}
	}
	start := offset - offset%int64(os.Getpagesize())
	data, err := unix.Mmap(fd, start, n+int(offset-start), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return Window{}
	}
	return Window{start, data}
}

// closing bounds the windows that wait for their end, and so the memory that they count for.
var closing = make(chan struct{}, 2)

// Close ends a window that nobody uses any more. That takes a while, and goes on in the background.
func (w *Window) Close() {
	data := w.data
	if *w = (Window{}); data == nil {
		return
	}
	closing <- struct{}{}
	go func() {
		_ = unix.Munmap(data)
		<-closing
	}()
}
