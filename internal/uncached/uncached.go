// Package uncached copies bytes past the processor's caches. An ordinary store first reads its line
// from memory, which is wasted on bytes that only a GPU will read.
package uncached

import "unsafe"

const line = 64

// Copy is copy for slices of equal length that do not overlap.
func Copy(dst, src []byte) {
	dst = dst[:len(src)]
	head := min(int(-uintptr(unsafe.Pointer(unsafe.SliceData(dst)))%line), len(dst))
	tail := head + (len(dst)-head)/line*line
	copy(dst[:head], src)
	copyLines(dst[head:tail], src[head:tail])
	copy(dst[tail:], src[tail:])
}
