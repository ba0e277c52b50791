package capi

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/parallel"
)

// A collected batch is what Python's BatchView needs. It holds the records and no slot of the finder, so a view
// that is kept blocks nothing.
type collected struct {
	Records *ownedHandle `json:"records,omitempty"`
	Copy    *givenArray  `json:"copy,omitempty"` // in their place, if Python is to own them
	Counts  []int        `json:"counts"`
	First   uint64       `json:"first"`
	Last    bool         `json:"last"` // of its feed
}

func (f *finder) collect(ctx context.Context, t cluster.Ticket, first uint64, own bool) (*collected, error) {
	v, err := f.CollectView(ctx, t)
	if err != nil {
		return nil, err
	}
	defer v.Release()
	records, err := v.Records()
	if err != nil {
		return nil, err
	}
	c := &collected{Counts: v.Counts(), First: first}
	if own {
		c.Copy, err = giveCopy(records, f.threads)
		return c, err
	}
	if err := records.Retain(); err != nil {
		return nil, err
	}
	c.Records = new(owned(records, records.Release))
	return c, nil
}

// drop ends a ticket, if it is still valid.
func (f *finder) drop(t cluster.Ticket) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	f.Pieces(ctx, t)(func(*cluster.View, error) bool { return false })
}

// A feed is Finder.Views turned inside out, since Go cannot call Python: each step is one chunk, and one call.
type feed struct {
	finder *finder
	chunk  int
	depth  int
	own    bool

	mu              sync.Mutex
	closed          bool
	frames          frame.Stack
	submitted, done int
	flying          []cluster.Ticket
}

func (d *feed) step(ctx context.Context) (*collected, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil, device.ErrReleased
	}
	// Each step leaves a slot free, so feeds that take turns never find the finder busy.
	select {
	case d.finder.turn <- struct{}{}:
		defer func() { <-d.finder.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for d.submitted < d.frames.Len() && len(d.flying) < d.depth {
		part, err := d.frames.Slice(d.submitted, d.submitted+min(d.chunk, d.frames.Len()-d.submitted))
		if err != nil {
			return nil, err
		}
		t, err := d.finder.Submit(part)
		if err != nil {
			if len(d.flying) == 0 {
				return nil, err
			}
			break // the chunks in flight come first; a refusal that lasts is then met again
		}
		d.flying, d.submitted = append(d.flying, t), d.submitted+part.Len()
	}
	if len(d.flying) == 0 {
		return nil, nil
	}
	c, err := d.finder.collect(ctx, d.flying[0], d.frames.Numbers[d.done], d.own)
	if err != nil {
		return nil, err
	}
	d.flying, d.done = d.flying[1:], d.done+len(c.Counts)
	c.Last = d.done == d.frames.Len()
	return c, nil
}

// steps returns several chunks, unless they are slow in coming. Fewer calls keep the threads that
// copy them from falling asleep.
func (d *feed) steps(ctx context.Context) (chunks []*collected, err error) {
	const mostChunks, mostTime = 8, 10 * time.Millisecond
	for start := time.Now(); len(chunks) < mostChunks && time.Since(start) < mostTime; {
		c, err := d.step(ctx)
		if err != nil {
			for _, c := range chunks {
				release(c.Copy.Handle)
			}
			return nil, err
		}
		if c == nil {
			break
		}
		chunks = append(chunks, c)
	}
	return chunks, nil
}

func (d *feed) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, t := range d.flying {
		d.finder.drop(t)
	}
	d.closed = true
	d.frames.Release()
}

// copyRecords spreads a copy on the host over the threads, and with it the page faults of a new array.
func copyRecords(into []byte, records frame.Array, threads int) error {
	switch {
	case len(into) != records.ByteSize():
		return errors.New("the copy has the wrong size")
	case records.OnGPU() && len(into) > 0:
		return device.Copy(device.Wrap(into), 0, records.Buffer(), records.Offset(), len(into))
	}
	parallel.Copy(threads, into, records.Bytes())
	return nil
}

// newFeed returns one for the array "frames".
func (f *finder) newFeed(r request, first uint64, chunk int, own bool) (*feed, error) {
	frames, err := f.frames(r, first)
	if err == nil {
		err = frames.Retain()
	}
	if err != nil {
		return nil, err
	}
	d := &feed{finder: f, frames: frames, chunk: cmp.Or(chunk, f.BatchFor(frames)), depth: 1, own: own}
	if f.dev.IsGPU() || parallel.Threads(f.threads) > 1 { // otherwise nothing overlaps
		d.depth = f.inFlight
	}
	return d, nil
}

func init() {
	type args struct {
		Finder  ref[*finder]
		Token   ref[cluster.Ticket]
		Feed    ref[*feed]
		Records ref[frame.Array]
		First   uint64
		Chunk   int
		Own     bool
	}
	slow("finder.submit", func(r request, a args) (any, error) {
		f := a.Finder.v
		frames, err := f.frames(r, a.First)
		if err != nil {
			return nil, err
		}
		t, err := f.Submit(frames)
		if err != nil {
			return nil, err
		}
		return owned(t, func() { f.drop(t) }), nil
	})
	slow("finder.collect", func(r request, a args) (any, error) {
		return a.Finder.v.collect(r, a.Token.v, a.First, a.Own)
	})
	quick("finder.feed", func(r request, a args) (any, error) {
		d, err := a.Finder.v.newFeed(r, a.First, a.Chunk, a.Own)
		if err != nil {
			return nil, err
		}
		return owned(d, d.close), nil
	})
	// One frame is soon done, and so stays on the caller's thread: waking another would take as long.
	quick("finder.find_one", func(r request, a args) (any, error) {
		d, err := a.Finder.v.newFeed(r, a.First, 1, true)
		if err != nil {
			return nil, err
		}
		defer d.close()
		return d.step(r)
	})
	slow("finder.step", func(r request, a args) (any, error) { return a.Feed.v.step(r) })
	slow("finder.steps", func(r request, a args) (any, error) { // of a feed whose chunks Python owns
		return a.Feed.v.steps(r)
	})
	quick("finder.records", func(_ request, a args) (any, error) {
		if err := a.Records.v.Retain(); err != nil {
			return nil, err
		}
		return give(a.Records.v), nil
	})
	quick("finder.copy_records", func(r request, a args) (any, error) {
		if err := a.Records.v.Retain(); err != nil {
			return nil, err
		}
		defer a.Records.v.Release()
		return nil, copyRecords(r.arrays["into"].Bytes(), a.Records.v, 0)
	})
}
