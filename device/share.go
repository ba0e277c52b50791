package device

import (
	"errors"
	"fmt"

	"github.com/photonflow/photonflow/internal/cuda"
)

// Handle names GPU memory or an event to another process on the same machine. It is CUDA's IPC handle. The process
// that made it cannot open it.
type Handle [64]byte

// Share returns the handle of the allocation that holds b, where b starts in it, and its size. It fails for memory
// that is not from a plain allocation, such as JAX's. The memory must stay allocated while others have it open.
func (b *Buffer) Share() (h Handle, offset, size int, err error) {
	if err := b.check(0, 0); err != nil {
		return h, 0, 0, err
	}
	if b.gpu == nil {
		return h, 0, 0, errors.New("device: only GPU memory can be shared")
	}
	a, err := b.gpu.ctx.Lookup(b.addr)
	if err == nil {
		h, err = b.gpu.ctx.ShareMemory(a.Start)
	}
	return h, int(b.addr - a.Start), a.Size, err
}

// OpenShared maps the whole allocation of another process, until the buffer's release. Its length is the driver's
// word, not the sender's.
func (d *Device) OpenShared(h Handle) (*Buffer, error) {
	if err := d.join(); err != nil {
		return nil, err
	}
	addr, err := d.ctx.OpenMemory(h)
	if err != nil {
		d.leave()
		return nil, fmt.Errorf("device %s: opening another process's memory: %w", d.info.ID, err)
	}
	b := newBuffer(d, addr, 0, func() { _ = d.ctx.CloseMemory(addr); d.leave() })
	a, err := d.ctx.Lookup(addr)
	if err != nil {
		b.Release()
		return nil, err
	}
	b.size = a.Size - int(addr-a.Start)
	return b, nil
}

// NewSharedEvent makes an event that other processes can wait for, and its handle.
func (d *Device) NewSharedEvent() (*Event, Handle, error) {
	e, err := d.newEvent(cuda.EventDisableTiming | cuda.EventInterprocess)
	if err != nil {
		return nil, Handle{}, err
	}
	h, err := d.ctx.ShareEvent(e.id)
	if err != nil {
		_ = e.Close()
		return nil, Handle{}, err
	}
	return e, h, nil
}

// OpenSharedEvent opens an event of another process.
func (d *Device) OpenSharedEvent(h Handle) (*Event, error) {
	e := new(Event)
	if err := e.open(d, func() (uintptr, error) { return d.ctx.OpenEvent(h) }, d.ctx.DestroyEvent); err != nil {
		return nil, fmt.Errorf("device %s: opening another process's event: %w", d.info.ID, err)
	}
	return e, nil
}
