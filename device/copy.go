package device

import (
	"cmp"
	"context"
	"errors"
	"runtime"
)

func checkCopy(dst *Buffer, dstOffset int, src *Buffer, srcOffset, n int) error {
	return errors.Join(dst.check(dstOffset, n), src.check(srcOffset, n))
}

// Copy copies n bytes between any two buffers, once src is ready, and returns when they have arrived.
func Copy(dst *Buffer, dstOffset int, src *Buffer, srcOffset, n int) error {
	if err := checkCopy(dst, dstOffset, src, srcOffset, n); err != nil || n == 0 {
		return err
	}
	if err := src.ready.Wait(context.Background()); err != nil {
		return err
	}
	d := cmp.Or(dst.gpu, src.gpu)
	if d == nil {
		copy(dst.host[dstOffset:], src.host[srcOffset:srcOffset+n])
		return nil
	}
	d.copier.Lock()
	defer d.copier.Unlock()
	if d.copier.handle == 0 {
		var err error
		if d.copier.handle, err = d.ctx.NewStream(); err != nil {
			return err
		}
	}
	defer runtime.KeepAlive(dst)
	defer runtime.KeepAlive(src)
	if err := d.ctx.Copy(dst.addr+uintptr(dstOffset), src.addr+uintptr(srcOffset), n, d.copier.handle); err != nil {
		return err
	}
	return d.ctx.SynchronizeStream(d.copier.handle)
}

// Copy queues a copy of n bytes. It does not wait for src's ready event. Only GPU and pinned memory are copied
// in the background, and at the speed of the link.
func (s *Stream) Copy(dst *Buffer, dstOffset int, src *Buffer, srcOffset, n int) error {
	if err := errors.Join(s.check(), checkCopy(dst, dstOffset, src, srcOffset, n)); err != nil || n == 0 {
		return err
	}
	defer runtime.KeepAlive(dst)
	defer runtime.KeepAlive(src)
	return s.dev.ctx.Copy(dst.addr+uintptr(dstOffset), src.addr+uintptr(srcOffset), n, s.id)
}

// Zero queues the clearing of a buffer of GPU memory.
func (s *Stream) Zero(b *Buffer) error {
	if err := errors.Join(s.check(), b.check(0, 0)); err != nil || b.size == 0 {
		return err
	}
	if b.gpu == nil {
		return errors.New("device: a stream clears GPU memory only")
	}
	return s.dev.ctx.Fill(b.addr, 0, b.size, s.id)
}
