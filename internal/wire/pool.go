package wire

import (
	"errors"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

// What a pool keeps of buffers that nobody has on loan.
const (
	poolBytes   = 4 << 30
	poolBuffers = 256
	poolIdle    = time.Minute
)

// A pool lends buffers of any mix of sizes. The one that came back last goes out first, so that a peer sees the
// same few handles again and again.
type pool struct {
	alloc  func(int) (*device.Buffer, error)
	grain  int
	mu     sync.Mutex
	idle   []idleBuffer // oldest first
	bytes  int
	timer  *time.Timer // set while a sweep is due
	closed bool
}

type idleBuffer struct {
	*device.Buffer
	since time.Time
}

func newPool(alloc func(int) (*device.Buffer, error), grain int) *pool {
	return &pool{alloc: alloc, grain: grain}
}

func (p *pool) get(n int) (*device.Buffer, error) {
	step := max(p.grain, 1<<bits.Len(uint(n))>>4)
	size := max(step, (n+step-1)/step*step)
	buf := p.take(size)
	if buf == nil {
		var err error
		if buf, err = p.alloc(size); errors.Is(err, device.ErrOutOfMemory) {
			p.trim(0)
			buf, err = p.alloc(size)
		}
		if err != nil {
			return nil, err
		}
	}
	return buf.Slice(0, n, func() { p.put(buf) })
}

// take removes the best fit, unless more than half of it would be wasted.
func (p *pool) take(size int) *device.Buffer {
	p.mu.Lock()
	defer p.mu.Unlock()
	best := -1
	for i, b := range p.idle {
		if b.Len() >= size && b.Len()/2 <= size && (best < 0 || b.Len() <= p.idle[best].Len()) {
			best = i
		}
	}
	if best < 0 {
		return nil
	}
	buf := p.idle[best].Buffer
	p.idle, p.bytes = slices.Delete(p.idle, best, best+1), p.bytes-buf.Len()
	return buf
}

func (p *pool) put(buf *device.Buffer) {
	p.mu.Lock()
	p.idle, p.bytes = append(p.idle, idleBuffer{buf, time.Now()}), p.bytes+buf.Len()
	p.mu.Unlock()
	p.trim(poolIdle)
}

// trim frees what is over the bounds, and what has been idle for age.
func (p *pool) trim(age time.Duration) {
	var freed []idleBuffer
	p.mu.Lock()
	for len(p.idle) > 0 && (p.closed || p.bytes > poolBytes || len(p.idle) > poolBuffers || time.Since(p.idle[0].since) >= age) {
		freed, p.bytes = append(freed, p.idle[0]), p.bytes-p.idle[0].Len()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
	if len(p.idle) > 0 && p.timer == nil {
		p.timer = time.AfterFunc(poolIdle, func() {
			p.mu.Lock()
			p.timer = nil
			p.mu.Unlock()
			p.trim(poolIdle)
		})
	}
	p.mu.Unlock()
	for _, b := range freed {
		b.Release()
	}
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	if p.timer != nil {
		p.timer.Stop()
	}
	p.mu.Unlock()
	p.trim(0)
}

func (p *pool) array(dtype frame.DType, shape []int) (frame.Array, error) {
	n, err := frame.ByteSize(dtype, shape...)
	if err != nil {
		return frame.Array{}, err
	}
	if n > 1<<46 { // rounding it up could overflow
		return frame.Array{}, device.ErrOutOfMemory
	}
	buf, err := p.get(n)
	if err != nil {
		return frame.Array{}, err
	}
	return over(buf, dtype, shape)
}

// over makes an array of buf, or releases it.
func over(buf *device.Buffer, dtype frame.DType, shape []int) (frame.Array, error) {
	a, err := frame.FromBuffer(buf, 0, dtype, shape...)
	if err != nil {
		buf.Release()
	}
	return a, err
}

// clone copies a into the pool's memory: on stream, or at once if that is nil.
func (p *pool) clone(a frame.Array, stream *device.Stream) (frame.Array, error) {
	b, err := p.array(a.DType(), a.Shape())
	if err != nil {
		return b, err
	}
	if stream == nil {
		err = device.Copy(b.Buffer(), 0, a.Buffer(), a.Offset(), a.ByteSize())
	} else if err = stream.After(a.Buffer().Ready()); err == nil {
		err = stream.Copy(b.Buffer(), 0, a.Buffer(), a.Offset(), a.ByteSize())
	}
	if err != nil {
		b.Release()
		return frame.Array{}, err
	}
	return b, nil
}
