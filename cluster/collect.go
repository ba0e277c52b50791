package cluster

import (
	"context"
	"errors"
	"iter"
	"math"

	"github.com/photonflow/photonflow/frame"
)

// CollectView waits for a batch and returns its clusters where they lie. The batch counts as in flight until the
// view is released. If ctx ends, or there is no room for the records, the ticket stays valid.
func (f *Finder) CollectView(ctx context.Context, t Ticket) (*View, error) {
	v, _, err := f.collect(ctx, t, math.MaxInt)
	return v, err
}

// Collect waits for a batch and returns the clusters of each frame, in ordinary Go memory.
func (f *Finder) Collect(ctx context.Context, t Ticket) ([]Clusters, error) {
	if f.cfg.Records == Nowhere {
		return nil, errNoRecords
	}
	v, err := f.CollectView(ctx, t)
	if err != nil {
		return nil, err
	}
	defer v.Release()
	return v.Clone()
}

// Pieces is CollectView in bounded memory: it yields the batch in order, as views of whole frames with at most
// 64 MiB of records (1 GiB if they stay on a GPU), or of one frame if that has more. Each is released when the loop moves on.
// Leaving the loop early, or an error, drops the rest of the batch.
func (f *Finder) Pieces(ctx context.Context, t Ticket) iter.Seq2[*View, error] {
	return func(yield func(*View, error) bool) { f.pieces(ctx, t, yield) }
}

func (f *Finder) pieces(ctx context.Context, t Ticket, yield func(*View, error) bool) bool {
	defer f.drop(t)
	for more := true; more; {
		var v *View
		var err error
		if v, more, err = f.collect(ctx, t, f.pieceBytes()); err != nil {
			yield(nil, err)
			return false
		}
		if !v.lend(yield) {
			return false
		}
	}
	return true
}

// claim locks the slot of a valid ticket, once its batch has settled.
func (f *Finder) claim(ctx context.Context, t Ticket) (*slot, error) {
	if t.slot == nil || t.slot.finder != f {
		return nil, ErrStaleTicket
	}
	select {
	case <-t.settled:
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	t.slot.mu.Lock()
	if t.slot.settled != t.settled {
		t.slot.mu.Unlock()
		return nil, ErrStaleTicket
	}
	return t.slot, nil
}

// drop ends a ticket that is still valid.
func (f *Finder) drop(t Ticket) {
	if s, err := f.claim(context.Background(), t); err == nil {
		defer s.mu.Unlock()
		s.finish()
	}
}

// collect returns as many of the batch's remaining frames as fit in limit bytes, and at least one.
func (f *Finder) collect(ctx context.Context, t Ticket, limit int) (v *View, more bool, err error) {
	s, err := f.claim(ctx, t)
	if err != nil {
		return nil, false, err
	}
	defer s.mu.Unlock()
	if err := s.err; err != nil {
		s.finish()
		return nil, false, err
	}
	from, to := s.next, s.frames.Len()
	v = &View{format: f.cfg.format, threads: f.cfg.Threads, giveBack: func() { s.users.Add(-1) }}
	if f.cfg.Records != Nowhere {
		for to > from+1 && s.recordBytes(from, to) > limit {
			to--
		}
		if v.records, s.fetched = s.fetched, nil; v.records == nil {
			if v.records, err = s.fetch(from, to); err != nil {
				return nil, false, err
			}
		}
		saturated, gpuCopy, err := s.job.gathered()
		if err != nil {
			v.records.Release()
			return nil, false, err
		}
		v.gpuCopy = gpuCopy
		f.monitor.saturated.Add(int64(saturated))
	}
	v.numbers, v.starts = s.frames.Numbers[from:to], s.starts[from:to+1]
	s.users.Add(1)
	s.next, more = to, to < s.frames.Len()
	if !more {
		s.finish()
	}
	return v, more, nil
}

// Views searches any number of frames, in batches whose upload, search and download overlap, and yields the
// clusters in order as Pieces does.
//
// If ctx ends, or a batch is refused, the batches in flight are still yielded, and then the error: every frame that
// has moved the pedestal has been seen. Leaving the loop early drops them.
//
// Calls of Views and Find take turns, so the loop's body must not make one.
func (f *Finder) Views(ctx context.Context, frames frame.Stack) iter.Seq2[*View, error] {
	return func(yield func(*View, error) bool) {
		select {
		case f.turn <- struct{}{}:
			defer func() { <-f.turn }()
		case <-ctx.Done():
			yield(nil, ctx.Err())
			return
		}
		length := f.BatchFor(frames)
		early := f.intoEpoch(frames, length)
		var flying []Ticket
		defer func() {
			for _, t := range flying {
				f.drop(t)
			}
		}()
		failure := frames.Check(frame.Uint16, f.cfg.rows, f.cfg.cols)
		for next := 0; len(flying) > 0 || failure == nil && next < frames.Len(); {
			if failure == nil && next < frames.Len() && len(flying) < f.cfg.InFlight {
				end := next + min(length-early, frames.Len()-next)
				t, err := f.submitRange(ctx, frames, next, end)
				if err == nil {
					flying, next = append(flying, t), end
					early = 0
					if f.dev.IsGPU() || t.pending() { // or else its records are still in the cache
						continue
					}
				} else if len(flying) == 0 || !errors.Is(err, ErrBusy) {
					failure = err
					continue
				}
			}
			oldest := flying[0]
			flying = flying[1:]
			if !f.pieces(context.Background(), oldest, yield) {
				return
			}
		}
		if failure != nil {
			yield(nil, failure)
		}
	}
}

func (f *Finder) submitRange(ctx context.Context, frames frame.Stack, from, to int) (Ticket, error) {
	if err := ctx.Err(); err != nil {
		return Ticket{}, err
	}
	part, err := frames.Slice(from, to)
	if err != nil {
		return Ticket{}, err
	}
	return f.Submit(part)
}

// Find searches one frame or any number, and returns the clusters of each in ordinary Go memory. With an error it
// also returns those of the frames that were finished.
func (f *Finder) Find(ctx context.Context, frames frame.Stack) ([]Clusters, error) {
	if f.cfg.Records == Nowhere {
		return nil, errNoRecords
	}
	found := make([]Clusters, 0, frames.Len())
	for v, err := range f.Views(ctx, frames) {
		if err != nil {
			return found, err
		}
		owned, err := v.Clone()
		if err != nil {
			return found, err
		}
		found = append(found, owned...)
	}
	return found, nil
}
