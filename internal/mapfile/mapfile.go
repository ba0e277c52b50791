// Package mapfile writes to files in memory, such as those of /dev/shm, by mapping
// them. Several threads then write more than system calls can. It is only ever a short cut: where it
// fails, the caller does the same work with system calls, which name the cause.
package mapfile

import (
	"runtime/debug"
)

// HugePage is the size of the pages that Window.MakeHuge asks for.
const HugePage = 2 << 20

// A Window is a part of a file, mapped. The zero Window holds nothing.
type Window struct {
	start    int64
	data     []byte // its capacity reaches the end of a huge page
	reserved []byte // the addresses around data
}

// Bytes returns n bytes from an offset in the file, or nil if the window lacks any of them.
func (w Window) Bytes(offset int64, n int) []byte {
	if offset < w.start || offset+int64(n) > w.start+int64(len(w.data)) {
		return nil
	}
	return w.data[offset-w.start:][:n]
}

// Try runs work on mapped memory, and reports whether it got to its end. It does not if the file
// was cut short meanwhile, or if its file system is full. Both would otherwise end the process.
func Try(work func()) (done bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch cause := recover(); cause.(type) {
		case nil, interface{ Addr() uintptr }:
		default:
			panic(cause)
		}
	}()
	work()
	return true
}
