package ring

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/shm"
	"github.com/photonflow/photonflow/internal/stage"
)

// Frame is what one slot carried: one frame or a stack.
//
// A view keeps its slot until its array's last reference is released. A lossless exporter waits for that. Any other
// passes the slot over while it has a free one, and then overwrites it, which Release reports.
type Frame struct {
	// Array has the shape (frames, height, width, channels), and must not be written to.
	Array frame.Array
	Meta
	// Missed is how many frames were published since the last that this importer gave out, and not given out.
	Missed int
	// Latency is the time from the publication until the frames were given out, or 0 if that is not known.
	Latency time.Duration

	importer *Importer
	whole    func() bool // nil for a copy
	released atomic.Bool
}

// newFrame takes over the hold on the offer's slot. It returns ErrOverwritten for a copy that is torn.
func (r *Importer) newFrame(o offer, pool *stage.Pool) (*Frame, error) {
	c, n := r.conn, len(o.numbers)
	f := &Frame{importer: r, Meta: Meta{o.numbers, o.note.sourceTime, o.note.streamID}}
	slot, size := c.slots.buffers[o.slot], n*c.spec.frameBytes()
	var buf *device.Buffer
	var err error
	if pool != nil {
		buf, err = c.copyOut(o, pool, size)
		c.letGo(o.slot)
	} else {
		f.whole = func() bool { return c.whole(o) }
		buf, err = slot.Slice(0, size, func() {
			if !c.whole(o) {
				r.overwritten.Add(int64(n))
			}
			c.letGo(o.slot)
		})
		if err != nil {
			c.letGo(o.slot)
		}
	}
	if err != nil {
		return nil, err
	}
	if f.Array, err = frame.FromBuffer(buf, 0, c.spec.DType, n, c.spec.Height, c.spec.Width, c.spec.Channels); err != nil {
		buf.Release()
		return nil, err
	}
	if age := shm.Now() - o.note.time; o.note.time > 0 && age > 0 {
		f.Latency = time.Duration(age * 1e9)
	}
	return f, nil
}

func (c *connection) copyOut(o offer, pool *stage.Pool, size int) (*device.Buffer, error) {
	buf, err := pool.Get(size, nil)
	if err != nil {
		return nil, err
	}
	if slot := c.slots.buffers[o.slot]; buf.GPU() == nil && slot.GPU() == nil {
		parallel.Copy(0, buf.Bytes(), slot.Bytes()[:size])
	} else {
		err = device.Copy(buf, 0, slot, 0, size)
	}
	if err == nil && !c.whole(o) {
		err = ErrOverwritten
	}
	if err != nil {
		buf.Release()
		return nil, err
	}
	return buf, nil
}

var errFrameReleased = fmt.Errorf("ring: frame %w", device.ErrReleased)

// Release waits for the work on stream, which is nil if no stream has used the frames, and gives them up. It returns
// ErrOverwritten unless they were whole until then; whatever was made of them is then to be thrown away.
func (f *Frame) Release(stream *device.Stream) (err error) {
	if f.released.Swap(true) || f.Array.Retain() != nil {
		return errFrameReleased
	}
	defer f.Array.Release()
	defer f.Array.Release()
	if stream != nil {
		err = stream.Synchronize()
	}
	if f.whole != nil && !f.whole() {
		return errors.Join(ErrOverwritten, err)
	}
	return err
}

// ReleaseAfter is Release without the wait: the frames are given up once the work now on stream is done. If they
// were overwritten by then, only the importer's Stats say so.
func (f *Frame) ReleaseAfter(stream *device.Stream) error {
	if r := f.importer; stream != nil && r.dev.IsGPU() && !f.released.Load() {
		if kept, err := r.keeper.keep(r.dev, f.Array, stream); kept {
			if !f.released.Swap(true) {
				f.Array.Release()
			}
			return err
		}
	}
	if err := f.Release(stream); !errors.Is(err, ErrOverwritten) {
		return err
	}
	return nil
}

// keeper is a stage.Keeper that starts on first use, and declines once the importer is closed.
type keeper struct {
	mu     sync.Mutex
	keeper *stage.Keeper
	closed bool
}

func (k *keeper) keep(dev *device.Device, a frame.Array, stream *device.Stream) (kept bool, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.closed {
		return false, nil
	}
	if k.keeper == nil {
		k.keeper = stage.NewKeeper(dev, 2*MaxSlots)
	}
	return true, k.keeper.While(a, stream, func() error { return nil })
}

func (k *keeper) close() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.closed = true
	return k.keeper.Close()
}
