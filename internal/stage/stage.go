// Package stage brings frames to the device that works on them: pinned staging, upload, and pooled memory.
package stage

import (
	"context"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/fault"
	"github.com/photonflow/photonflow/internal/parallel"
)

// BatchBytes is the usual size of a batch: long enough to hide the cost of a launch, short enough that a
// pipeline fills and drains quickly. It is 64 MOENCH frames.
const BatchBytes = 64 * 400 * 400 * 2

// BatchFrames returns how many frames of this size make a usual batch.
func BatchFrames(frameBytes int) int {
	const most = 4096 // of tiny frames
	return min(max(BatchBytes/frameBytes, 1), most)
}

// Pageable memory goes through a few pinned pieces, so that filling one overlaps the upload of another.
const (
	bouncePieces = 3
	bounceBytes  = BatchBytes
)

// Uploader puts stacks on one device. It is for one goroutine at a time.
type Uploader struct {
	// Timer, if set, times the uploads.
	Timer *Timer

	dev     *device.Device
	stream  *device.Stream
	threads int
	pool    *Pool
	events  events
	bounce  [bouncePieces]struct {
		buf  *device.Buffer
		sent *device.Event
	}
	turn int
}

// NewUploader returns an uploader that copies on the caller's stream, which is nil for the CPU.
func NewUploader(dev *device.Device, stream *device.Stream, threads int) *Uploader {
	return &Uploader{dev: dev, stream: stream, threads: threads, pool: NewPool(dev.Alloc), events: events{create: dev.NewEvent}}
}

// Resident reports whether dev can work on a where it lies.
func Resident(dev *device.Device, a frame.Array) bool {
	if !a.OnGPU() {
		return !dev.IsGPU()
	}
	return dev.IsGPU() && a.Buffer().GPU().Info().Ordinal == dev.Info().Ordinal
}

// Upload returns s on the device, with a reference that the caller releases once its work on it is done. That
// work must wait for the buffer's ready event. A stack already there is not copied. The caller may release s at
// once, but must not change it before releasing the result.
func (u *Uploader) Upload(s frame.Stack) (frame.Stack, error) {
	if Resident(u.dev, s.Array) {
		return s, s.Retain()
	}
	upload := u.toGPU
	if !u.dev.IsGPU() {
		upload = u.toHost
	}
	buf, err := upload(s.Array)
	if err != nil {
		return frame.Stack{}, err
	}
	a, err := frame.FromBuffer(buf, 0, s.DType(), s.Shape()...)
	if err != nil {
		buf.Release()
	}
	return frame.Stack{Array: a, Numbers: s.Numbers, Lost: s.Lost}, err
}

func (u *Uploader) toHost(a frame.Array) (*device.Buffer, error) {
	buf, err := u.pool.Get(a.ByteSize(), nil)
	if err != nil {
		return nil, err
	}
	if err := device.Copy(buf, 0, a.Buffer(), a.Offset(), a.ByteSize()); err != nil {
		buf.Release()
		return nil, err
	}
	return buf, nil
}

func (u *Uploader) toGPU(a frame.Array) (*device.Buffer, error) {
	ready, err := u.events.get()
	if err != nil {
		return nil, err
	}
	if err := a.Retain(); err != nil {
		u.events.put(ready)
		return nil, err
	}
	done := func() {
		_ = ready.Wait(context.Background()) // a stack may be dropped while it is still on its way
		u.events.put(ready)
		a.Release()
	}
	buf, err := u.pool.Get(a.ByteSize(), done)
	if err != nil {
		done()
		return nil, err
	}
	buf.SetReady(ready)
	err = fault.Catch(func() error { return u.Copy(buf, 0, a) }) // a panic must not keep the buffer or the frames
	if recordErr := u.stream.Record(ready); err == nil {
		err = recordErr
	}
	if err != nil {
		buf.Release()
		return nil, err
	}
	return buf, nil
}

// Copy queues the copy of a into GPU memory. Only pageable memory has been read when it returns.
func (u *Uploader) Copy(dst *device.Buffer, offset int, a frame.Array) error {
	if a.OnGPU() || u.dev.IsPinned(a.Bytes()) {
		if err := u.stream.After(a.Buffer().Ready()); err != nil {
			return err
		}
		return u.send(dst, offset, a.Buffer(), a.Offset(), a.ByteSize())
	}
	if err := a.Buffer().Ready().Wait(context.Background()); err != nil {
		return err
	}
	for rest := a.Bytes(); len(rest) > 0; {
		n := min(len(rest), bounceBytes)
		if err := u.sendPiece(dst, offset, rest[:n]); err != nil {
			return err
		}
		offset, rest = offset+n, rest[n:]
	}
	return nil
}

func (u *Uploader) sendPiece(dst *device.Buffer, offset int, piece []byte) (err error) {
	b := &u.bounce[u.turn%bouncePieces]
	u.turn++
	if b.sent == nil {
		if b.sent, err = u.dev.NewEvent(); err != nil {
			return err
		}
	}
	if err := b.sent.Wait(context.Background()); err != nil {
		return err
	}
	if err := Grow(&b.buf, len(piece), u.dev.AllocHost); err != nil {
		return err
	}
	parallel.Copy(u.threads, b.buf.Bytes()[:len(piece)], piece)
	if err := u.send(dst, offset, b.buf, 0, len(piece)); err != nil {
		return err
	}
	return u.stream.Record(b.sent)
}

func (u *Uploader) send(dst *device.Buffer, dstOffset int, src *device.Buffer, srcOffset, n int) error {
	return u.Timer.Time(u.stream, func() error { return u.stream.Copy(dst, dstOffset, src, srcOffset, n) })
}

// Close frees the uploader's memory. Stacks that it gave out stay valid.
func (u *Uploader) Close() {
	for i := range u.bounce {
		b := &u.bounce[i]
		_ = b.sent.Wait(context.Background())
		_ = b.sent.Close()
		b.buf.Release()
		b.buf, b.sent = nil, nil
	}
	u.pool.Close()
	u.events.close()
}
