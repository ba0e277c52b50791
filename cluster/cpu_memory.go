package cluster

import (
	"unsafe"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/stage"
)

// cpuMemory keeps the first error of several allocations.
type cpuMemory struct {
	err error
	// spare is zeros that are handed out first. One large allocation can have huge pages, where many
	// small ones cannot.
	spare []byte
}

// zeroed returns n zeros that start a cache line, or nil once an allocation has failed. Clearing them
// also makes the system count them before the next allocation is judged.
func zeroed[T any](m *cpuMemory, n int) []T {
	if m.err != nil {
		return nil
	}
	size := n * int(unsafe.Sizeof(*new(T)))
	if lines := stage.Ceil(size, cpuLine) * cpuLine; lines < len(m.spare) {
		part := m.spare[:size:size]
		m.spare = m.spare[lines:]
		return raw.As[T](part)
	}
	buf, err := device.CPU().Alloc(size)
	if m.err = err; err != nil {
		return nil
	}
	clear(buf.Bytes())
	return raw.As[T](buf.Bytes())
}
