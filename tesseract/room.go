package tesseract

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	spareBytes = 1 << 30
	leastShare = 1 << 20 // for a connection's buffers, so that the number of shares is bounded too
	patience   = 250 * time.Millisecond
)

// room bounds the memory of the calls that are on the network, so that a slow client needs no turn. A call has one
// of a few lanes, whatever its size, or else a share of the spare bytes.
type room struct {
	lanes chan struct{} // those that are free
	mu    sync.Mutex
	spare int64
}

func newRoom(lanes int) *room {
	r := &room{lanes: make(chan struct{}, lanes), spare: spareBytes}
	for range lanes {
		r.lanes <- struct{}{}
	}
	return r
}

// A place is what one call has of a room.
type place struct {
	room  *room
	lane  bool
	share int64
}

// fit reports whether the call may hold size bytes now, which are -1 if not known. If not, it is left with nothing.
func (p *place) fit(size int64) bool {
	if p.lane {
		return true
	}
	p.leave()
	select {
	case <-p.room.lanes:
		p.lane = true
		return true
	default:
	}
	p.room.mu.Lock()
	defer p.room.mu.Unlock()
	// With half at most, large calls always leave some for smaller ones.
	if size < 0 || max(size, leastShare) > p.room.spare/2 {
		return false
	}
	p.share = max(size, leastShare)
	p.room.spare -= p.share
	return true
}

// enter waits until the call fits.
func (p *place) enter(ctx context.Context, k *core, size int64) error {
	// A share costs a copy, and the lanes of a server that is merely busy soon come free.
	if err := k.health(); err != nil || size <= leastShare && p.fit(size) {
		return err
	}
	for {
		brief, cancel := context.WithTimeout(ctx, patience)
		_, err := await(brief, k, p.room.lanes)
		cancel()
		p.lane = err == nil
		if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if p.fit(size) {
			return nil
		}
	}
}

func (p *place) leave() {
	if p.lane {
		p.room.lanes <- struct{}{}
	}
	p.room.mu.Lock()
	defer p.room.mu.Unlock()
	p.room.spare += p.share
	p.lane, p.share = false, 0
}
