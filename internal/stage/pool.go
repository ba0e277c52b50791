package stage

import (
	"slices"
	"sync"

	"github.com/photonflow/photonflow/device"
)

// Pool lends buffers, because allocating GPU or pinned memory is slow and freeing it stalls the GPU. It never
// holds more buffers than were on loan at once. A loan ends at its last release, so reuse is safe as long as
// whoever queues work on a buffer keeps a reference until that work is done.
type Pool struct {
	alloc  func(int) (*device.Buffer, error)
	mu     sync.Mutex
	idle   []*device.Buffer // by size
	closed bool
}

// NewPool returns a pool over a device's Alloc or AllocHost.
func NewPool(alloc func(int) (*device.Buffer, error)) *Pool { return &Pool{alloc: alloc} }

// Get lends n bytes. Done, which may be nil, runs when the loan ends and before the memory is lent again.
func (p *Pool) Get(n int, done func()) (*device.Buffer, error) {
	buf := p.take(n)
	if buf == nil || buf.Len() < n {
		buf.Release()
		// Sizes vary a little from batch to batch: leave room, if there is any.
		var err error
		if buf, err = p.alloc(n + n/8); err != nil {
			if buf, err = p.alloc(n); err != nil {
				return nil, err
			}
		}
	}
	return buf.Slice(0, n, func() {
		if done != nil {
			done()
		}
		p.put(buf)
	})
}

// take removes the smallest idle buffer that fits, or else the largest.
func (p *Pool) take(n int) *device.Buffer {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	i := min(p.position(n), len(p.idle)-1)
	buf := p.idle[i]
	p.idle = slices.Delete(p.idle, i, i+1)
	return buf
}

func (p *Pool) position(n int) int {
	i, _ := slices.BinarySearchFunc(p.idle, n, func(b *device.Buffer, n int) int { return b.Len() - n })
	return i
}

func (p *Pool) put(buf *device.Buffer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		buf.Release()
		return
	}
	p.idle = slices.Insert(p.idle, p.position(buf.Len()), buf)
}

// Reserve makes sure that count loans of n bytes need no allocation.
func (p *Pool) Reserve(count, n int) error {
	for range count {
		buf, err := p.Get(n, nil)
		if err != nil {
			return err
		}
		defer buf.Release()
	}
	return nil
}

// Close frees the idle buffers now, and the others as they come back. The pool may be nil.
func (p *Pool) Close() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, buf := range p.idle {
		buf.Release()
	}
	p.idle, p.closed = nil, true
}

// Grow makes *buf at least n bytes long, without keeping its contents. No work may be queued on it.
func Grow(buf **device.Buffer, n int, alloc func(int) (*device.Buffer, error)) (err error) {
	if *buf == nil || (*buf).Len() < n {
		(*buf).Release()
		*buf, err = alloc(n)
	}
	return err
}
