package device

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// preferHugePages spares a large buffer most of its page faults and TLB misses, where the system allows that.
func preferHugePages(data []byte) {
	const huge = 2 << 20
	if len(data) >= 2*huge {
		data = data[-uintptr(unsafe.Pointer(&data[0]))%huge:]
		_ = unix.Madvise(data[:len(data)&^(huge-1)], unix.MADV_HUGEPAGE)
	}
}
