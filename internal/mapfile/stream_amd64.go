package mapfile

import "unsafe"

// Stream is copy for slices of equal length, of which this core will not read dst. It writes past
// the cache, so dst is not first fetched from memory.
func Stream(dst, src []byte) {
	const line = 64
	head := min(int(-uintptr(unsafe.Pointer(unsafe.SliceData(dst)))%line), len(dst))
	body := (len(dst) - head) &^ (line - 1)
	copy(dst[:head], src)
	copy(dst[head+body:], src[head+body:len(dst)])
	if body > 0 {
		streamLines(&dst[head], &src[head], body)
	}
}

//go:noescape
func streamLines(dst, src *byte, n int)
