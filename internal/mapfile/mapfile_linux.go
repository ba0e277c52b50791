package mapfile

import (
	"os"
	"unsafe"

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
	// A huge page needs an address that is aligned like its offset, so the file is mapped over a
	// part of a longer range.
	start := offset - offset%HugePage
	n += int(offset - start)
	length := (n + HugePage - 1) / HugePage * HugePage
	all, err := unix.Mmap(-1, 0, length+HugePage, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return Window{}
	}
	data := all[-uintptr(unsafe.Pointer(&all[0]))%HugePage:][:length]
	_, err = unix.MmapPtr(fd, start, unsafe.Pointer(&data[0]), uintptr(length),
		unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_FIXED)
	if err != nil {
		_ = unix.Munmap(all)
		return Window{}
	}
	return Window{start, data[:n:length], all}
}

// MakeHuge asks for one huge page in place of the small ones from an offset on, and reports whether
// it got it. The offset is a multiple of HugePage within the file, and the page may reach past the
// file's end. Linux can do this since 6.1, however the file system is mounted, unless its setting
// shmem_enabled is "deny".
func (w Window) MakeHuge(offset int64) bool {
	first := w.Bytes(offset, 1)
	// The system refuses a range that has no page at all.
	return first != nil && unix.Madvise(first, unix.MADV_POPULATE_WRITE) == nil &&
		unix.Madvise(first[:HugePage], unix.MADV_COLLAPSE) == nil
}

// closing bounds the windows that wait for their end, and so the memory that they count for.
var closing = make(chan struct{}, 2)

// Close ends a window that nobody uses any more. That takes a while, and goes on in the background.
func (w *Window) Close() {
	all := w.reserved
	if *w = (Window{}); all == nil {
		return
	}
	closing <- struct{}{}
	go func() {
		_ = unix.Munmap(all)
		<-closing
	}()
}
