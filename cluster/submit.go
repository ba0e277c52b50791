package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/fault"
	"github.com/photonflow/photonflow/internal/track"
)

// pieceBytes bounds the records that are fetched unasked, and those of one piece unless a single frame has more.
func (f *Finder) pieceBytes() int {
	if f.dev.IsGPU() && f.cfg.Records == OnDevice {
		return 1 << 30
	}
	return 64 << 20
}

// Ticket stands for a submitted batch until it is collected.
type Ticket struct {
	slot    *slot
	settled chan struct{}
}

// A slot holds one batch, from Submit until its views are released.
type slot struct {
	finder *Finder
	users  atomic.Int32 // the ticket and the views; 0 when the slot is free

	// Until settled is closed, the rest belongs to Submit and then to settle.
	mu      sync.Mutex
	settled chan struct{} // also the ticket's identity; nil once the batch is collected
	job     job
	frames  frame.Stack // on the finder's device
	spans   []track.Span
	starts  []int          // of each frame's records, and their end
	next    int            // the first frame not yet collected
	fetched *device.Buffer // all the records, if settle has asked for them
	err     error
}

// Submit starts on a batch of frames, in host or GPU memory. On a GPU it returns at once, or as soon as pageable
// frames are staged. On the CPU it may do so too. The frames must not change until the batch is
// collected. With Options.InFlight batches outstanding it returns ErrBusy, and nothing has happened.
func (f *Finder) Submit(frames frame.Stack) (Ticket, error) {
	if err := frames.Check(frame.Uint16, f.cfg.rows, f.cfg.cols); err != nil {
		return Ticket{}, err
	}
	if err := f.lock(); err != nil {
		return Ticket{}, err
	}
	defer f.mu.Unlock()
	s, err := f.freeSlot()
	if err != nil {
		return Ticket{}, err
	}
	if err := f.startTracking(); err != nil {
		return Ticket{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := f.search(s, frames); err != nil {
		return Ticket{}, err
	}
	s.users.Store(1)
	s.settled, s.next = make(chan struct{}), 0
	f.timedFrames += frames.Len()
	f.settleInTurn(s)
	return Ticket{s, s.settled}, nil
}

// settleInTurn does not wait for a search that goes on in the background.
func (f *Finder) settleInTurn(s *slot) {
	if j, onCPU := s.job.(*cpuJob); !onCPU || !j.inBackground() {
		f.inTurn(s.settle)
		return
	}
	earlier := f.lastSettled
	f.lastSettled = s.settled
	f.unsettled.Go(func() {
		if earlier != nil {
			<-earlier
		}
		s.settle()
	})
}

// pending reports whether the batch has yet to be counted.
func (t Ticket) pending() bool {
	select {
	case <-t.settled:
		return false
	default:
		return true
	}
}

func (f *Finder) freeSlot() (*slot, error) {
	for _, s := range f.slots {
		if s.users.Load() == 0 {
			return s, nil
		}
	}
	return f.addSlot()
}

func (f *Finder) addSlot() (*slot, error) {
	if len(f.slots) == f.cfg.InFlight {
		return nil, fmt.Errorf("%w: the most is %d; collect one, or release its view", ErrBusy, f.cfg.InFlight)
	}
	job, err := f.engine.newJob()
	if err != nil {
		return nil, err
	}
	s := &slot{finder: f, job: job}
	f.slots = append(f.slots, s)
	return s, nil
}

// search does first whatever may run out of memory, so that a refused batch leaves no trace.
func (f *Finder) search(s *slot, frames frame.Stack) (err error) {
	clock := f.clock
	s.spans = clock.Cut(s.spans[:0], frames.Len())
	if err := s.job.reserve(frames.Len(), len(s.spans)); err != nil {
		return err
	}
	if s.frames, err = f.uploader.Upload(frames); err != nil {
		return err
	}
	s.frames.Numbers = slices.Clone(frames.Numbers) // views keep them
	if f.dev.IsGPU() {
		err = f.streams.search.After(s.frames.Buffer().Ready())
	} else {
		err = s.frames.Buffer().Ready().Wait(context.Background())
	}
	if err == nil {
		search := func() error { return s.job.search(s.frames.Array, s.spans, f.nSigma) }
		// After a panic, as after an error, the sums hold part of a batch.
		err = fault.Catch(func() error { return f.timers.Kernel.Time(f.streams.search, search) })
	}
	if err != nil {
		s.frames.Release()
		f.broken.Store(new(err))
		return err
	}
	f.clock = clock
	return nil
}

// settle waits for a batch's counts and sends for its records, so that they travel while the caller is busy.
func (s *slot) settle() {
	defer close(s.settled)
	if s.err = fault.Catch(s.count); s.err != nil {
		s.finder.broken.Store(new(s.err))
	}
}

func (s *slot) count() error {
	f := s.finder
	summaries, err := s.job.summaries()
	if err != nil {
		return err
	}
	s.starts = make([]int, len(summaries)+1)
	for i, frame := range summaries {
		s.starts[i+1] = s.starts[i] + int(frame.clusters)
	}
	if n := len(summaries); f.cfg.Records != Nowhere && s.recordBytes(0, n) <= f.pieceBytes() {
		s.fetched, _ = s.fetch(0, n) // collecting tries again, and reports why not
	}
	f.monitor.observe(summaries, s.job.surveys()) // last, so that the GPU gathers meanwhile
	return nil
}

func (s *slot) recordBytes(from, to int) int {
	return (s.starts[to] - s.starts[from]) * s.finder.cfg.format.RecordSize()
}

// fetch starts gathering the records of some frames.
func (s *slot) fetch(from, to int) (*device.Buffer, error) {
	f := s.finder
	buf, err := f.records.Get(s.recordBytes(from, to), nil)
	if err != nil {
		return nil, fmt.Errorf("room for %d clusters: %w", s.starts[to]-s.starts[from], err)
	}
	if f.dev.IsGPU() {
		err = s.job.gather(from, to, buf)
	} else {
		err = f.timers.Kernel.Time(nil, func() error { return s.job.gather(from, to, buf) })
	}
	if err != nil {
		s.dropGathered()
		buf.Release()
		return nil, err
	}
	return buf, nil
}

// dropGathered waits for a gather whose records nobody takes.
func (s *slot) dropGathered() {
	_, gpuCopy, _ := s.job.gathered()
	gpuCopy.Release()
}

// finish ends the ticket of a settled batch, whether or not all of it was collected.
func (s *slot) finish() {
	if s.fetched != nil {
		s.dropGathered()
		s.fetched.Release()
	}
	s.frames.Release()
	s.settled, s.frames, s.fetched = nil, frame.Stack{}, nil
	s.users.Add(-1)
}

func (s *slot) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.settled != nil {
		s.finish()
	}
	s.job.close()
}

// Reserve allocates now the room for the search and the records of batches of that many frames, with that many
// clusters in each frame. It changes no result and sets no limit. Room for an upload is still made on first use,
// since frames on the GPU need none.
func (f *Finder) Reserve(frames, clustersPerFrame int) error {
	records, err := frame.ByteSize(frame.Uint8, frames, min(clustersPerFrame, f.cfg.pixels()), f.cfg.format.RecordSize())
	if err == nil {
		_, err = frame.ByteSize(frame.Float64, frames, f.cfg.pixels())
	}
	if err != nil {
		return fmt.Errorf("cluster: cannot reserve for %d frames of %d clusters", frames, clustersPerFrame)
	}
	return f.whenIdle(func() error {
		for len(f.slots) < f.cfg.InFlight {
			if _, err := f.addSlot(); err != nil {
				return err
			}
		}
		spans := 2 + frames/lapFrames
		if epoch := f.cfg.epoch(); epoch > 0 {
			spans = min(frames, spans+1+frames/epoch)
		}
		for _, s := range f.slots {
			if s.users.Load() == 0 {
				if err := s.job.reserve(frames, spans); err != nil {
					return err
				}
			}
		}
		if f.cfg.Records == Nowhere {
			return nil
		}
		if gpu, ok := f.engine.(*cudaEngine); ok && f.cfg.toHost() {
			if err := gpu.reserve(records); err != nil {
				return err
			}
		}
		return f.records.Reserve(f.cfg.InFlight, records)
	})
}
