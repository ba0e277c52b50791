// Package shm is named shared memory, with locks that end with their process and bells to sleep on.
//
// On Linux a segment is a file in /dev/shm, which lasts until it is removed. On Windows it is a named mapping, which
// lasts while any process has it open.
package shm

import (
	"sync/atomic"
	"time"
)

// A Bell lies in a segment. One party sleeps on it, and any may ring it.
type Bell struct {
	rings    atomic.Uint32
	sleeping atomic.Uint32
}

// Rings is read before looking at what Sleep will wait for, so that no ring in between is missed.
func (b *Bell) Rings() uint32 { return b.rings.Load() }

// Sleep returns once the segment's bell i has rung since Rings gave seen, after the timeout, or sooner.
func (s *Segment) Sleep(i int, b *Bell, seen uint32, timeout time.Duration) {
	b.sleeping.Store(1)
	if b.rings.Load() == seen && timeout > 0 {
		s.sleep(i, b, seen, timeout)
	}
	b.sleeping.Store(0)
}

// Ring wakes whoever sleeps on the segment's bell i. If nobody does, it makes no system call.
func (s *Segment) Ring(i int, b *Bell) {
	if b.rings.Add(1); b.sleeping.Swap(0) != 0 {
		s.wake(i, b)
	}
}
