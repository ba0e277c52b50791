package device

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/photonflow/photonflow/internal/cuda"
	"github.com/photonflow/photonflow/internal/memory"
)

// Buffer is a range of host or GPU memory, counted by reference. Whoever gets one from a constructor holds one
// reference, and the memory is given up when the last is released. Work queued on a stream holds no reference:
// keep one until that work is done.
type Buffer struct {
	gpu   *Device // where the memory is; nil for the host
	host  []byte
	addr  uintptr
	size  int
	refs  atomic.Int64
	free  func() // nil for plain Go memory, which is not counted
	ready *Event

	pinned bool
}

func newBuffer(gpu *Device, addr uintptr, size int, free func()) *Buffer {
	b := &Buffer{gpu: gpu, addr: addr, size: size, free: free}
	b.refs.Store(1)
	return b
}

// Wrap borrows host memory. The garbage collector looks after it, so Retain and Release do nothing.
func Wrap(data []byte) *Buffer { return hostBuffer(data, nil) }

func hostBuffer(data []byte, free func()) *Buffer {
	b := newBuffer(nil, uintptr(unsafe.Pointer(unsafe.SliceData(data))), len(data), free)
	b.host = data
	return b
}

// Alloc returns n bytes of the device's own memory, with undefined contents.
func (d *Device) Alloc(n int) (*Buffer, error) {
	if !d.IsGPU() {
		return allocPlain(n)
	}
	addr, free, err := d.allocate("GPU", n, d.ctx.Alloc, d.ctx.Free)
	if err != nil {
		return nil, err
	}
	return newBuffer(d, addr, n, free), nil
}

// AllocHost returns n bytes of host memory, with undefined contents, that d copies at full speed: pinned
// memory for a GPU.
func (d *Device) AllocHost(n int) (*Buffer, error) {
	if !d.IsGPU() {
		return allocPlain(n)
	}
	addr, free, err := d.allocate("pinned host", n, d.ctx.AllocHost, d.ctx.FreeHost)
	if err != nil {
		return nil, err
	}
	b := hostBuffer(unsafe.Slice((*byte)(cuda.Pointer(addr)), n), free)
	b.pinned = true
	return b, nil
}

func (d *Device) allocate(kind string, n int, alloc func(int) (uintptr, error), free func(uintptr) error) (uintptr, func(), error) {
	if n < 0 {
		return 0, nil, fmt.Errorf("device: cannot allocate %d bytes", n)
	}
	if err := d.join(); err != nil {
		return 0, nil, err
	}
	addr, err := alloc(max(n, 1)) // the driver refuses 0
	if err != nil {
		d.leave()
		return 0, nil, fmt.Errorf("device %s: %d bytes of %s memory: %w", d.info.ID, n, kind, err)
	}
	return addr, func() { _ = free(addr); d.leave() }, nil
}

func allocPlain(n int) (*Buffer, error) {
	const line = 64
	if n < 0 {
		return nil, fmt.Errorf("device: cannot allocate %d bytes", n)
	}
	data, err := memory.Bytes(min(n, math.MaxInt-line) + line)
	if err != nil {
		return nil, fmt.Errorf("device cpu: %w", err)
	}
	skip := int(-uintptr(unsafe.Pointer(&data[0])) % line)
	preferHugePages(data)
	return Wrap(data[skip : skip+n : skip+n]), nil
}

// Pin locks the caller's host memory until the buffer's release, so that d copies any part of it at full speed.
// For the CPU it is Wrap.
func (d *Device) Pin(data []byte) (*Buffer, error) {
	if !d.IsGPU() || len(data) == 0 {
		return Wrap(data), nil
	}
	b := hostBuffer(data, nil)
	b.pinned = true
	register := func(n int) (uintptr, error) { return b.addr, d.ctx.Register(b.addr, n) }
	var err error
	if _, b.free, err = d.allocate("pinned host", len(data), register, d.ctx.Unregister); err != nil {
		return nil, err
	}
	return b, nil
}

// IsPinned reports whether d can copy all of data directly, whoever pinned it.
func (d *Device) IsPinned(data []byte) bool {
	if len(data) == 0 || d.join() != nil {
		return false
	}
	defer d.leave()
	addr := uintptr(unsafe.Pointer(&data[0]))
	first, err1 := d.ctx.Lookup(addr)
	last, err2 := d.ctx.Lookup(addr + uintptr(len(data)-1))
	return err1 == nil && err2 == nil && first.Type == cuda.MemoryHost && first == last
}

// Borrow wraps n bytes of GPU memory that another library owns, such as a PyTorch tensor's. Done, which may be
// nil, is called at the last release.
func (d *Device) Borrow(addr uintptr, n int, done func()) (*Buffer, error) {
	if err := d.join(); err != nil {
		return nil, err
	}
	if err := d.checkRange(addr, n); err != nil {
		d.leave()
		return nil, err
	}
	return newBuffer(d, addr, n, func() {
		if done != nil {
			done()
		}
		d.leave()
	}), nil
}

func (d *Device) checkRange(addr uintptr, n int) error {
	if n == 0 {
		return nil
	}
	a, err := d.ctx.Lookup(addr)
	switch {
	case err != nil:
		return err
	case a.Type != cuda.MemoryDevice || a.Ordinal != d.info.Ordinal:
		return fmt.Errorf("device %s: address %#x is not in this GPU's memory", d.info.ID, addr)
	case n < 0 || n > a.Size-int(addr-a.Start):
		return fmt.Errorf("device %s: %d bytes at %#x do not fit their allocation of %d bytes at %#x", d.info.ID, n, addr, a.Size, a.Start)
	}
	return nil
}

// Slice returns n bytes from offset as a buffer with a count of its own, which keeps b alive. Done, which may be
// nil, is called at its last release: that is how a pool learns that a loan is over.
func (b *Buffer) Slice(offset, n int, done func()) (*Buffer, error) {
	if err := b.check(offset, n); err != nil {
		return nil, err
	}
	if err := b.Retain(); err != nil {
		return nil, err
	}
	s := newBuffer(b.gpu, b.addr+uintptr(offset), n, func() {
		b.Release()
		if done != nil {
			done()
		}
	})
	s.ready, s.pinned = b.ready, b.pinned
	if b.gpu == nil {
		s.host = b.host[offset : offset+n : offset+n]
	}
	return s, nil
}

var errBufferReleased = fmt.Errorf("device: buffer %w", ErrReleased)

func (b *Buffer) check(offset, n int) error {
	switch {
	case b == nil:
		return errors.New("device: no buffer")
	case b.Released():
		return errBufferReleased
	case offset < 0 || n < 0 || n > b.size-offset:
		return fmt.Errorf("device: %d bytes at offset %d do not fit a buffer of %d", n, offset, b.size)
	}
	return nil
}

// Retain adds a reference. It fails if the last one is gone.
func (b *Buffer) Retain() error {
	if b.free != nil && !increment(&b.refs) {
		return errBufferReleased
	}
	return nil
}

// Release drops a reference. It does nothing to a nil or released buffer.
func (b *Buffer) Release() {
	if b != nil && b.free != nil && b.refs.Add(-1) == 0 {
		b.free()
	}
}

// Released reports whether the last reference is gone.
func (b *Buffer) Released() bool { return b.refs.Load() <= 0 }

// Len returns the size in bytes.
func (b *Buffer) Len() int { return b.size }

// GPU returns the GPU that holds the memory, or nil for host memory.
func (b *Buffer) GPU() *Device { return b.gpu }

// Pinned reports whether the buffer is from a GPU's AllocHost or Pin, or is a slice of one that is.
// Device.IsPinned also knows the memory that others have pinned.
func (b *Buffer) Pinned() bool { return b.pinned }

// Addr returns the address of the first byte, on the host or the GPU.
func (b *Buffer) Addr() uintptr { return b.addr }

// Bytes returns host memory, valid until the last release. It is nil for GPU memory and after that release.
func (b *Buffer) Bytes() []byte {
	if b.Released() {
		return nil
	}
	return b.host
}

// Ready returns the event after which the contents are complete, or nil if they already are.
func (b *Buffer) Ready() *Event { return b.ready }

// SetReady names the event that readers must wait for. Call it before sharing b, and keep the event open as long.
func (b *Buffer) SetReady(e *Event) { b.ready = e }
