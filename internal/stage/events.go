package stage

import (
	"context"
	"errors"
	"sync"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/fault"
)

// events keeps spare events for reuse.
type events struct {
	create func() (*device.Event, error)
	mu     sync.Mutex
	spare  []*device.Event
	closed bool
}

func (p *events) get() (*device.Event, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.spare) - 1; n >= 0 {
		e := p.spare[n]
		p.spare = p.spare[:n]
		return e, nil
	}
	return p.create()
}

// record returns an event that stands for the work now on s.
func (p *events) record(s *device.Stream) (*device.Event, error) {
	e, err := p.get()
	if err != nil {
		return nil, err
	}
	if err := s.Record(e); err != nil {
		p.put(e)
		return nil, err
	}
	return e, nil
}

func (p *events) put(e *device.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		_ = e.Close()
		return
	}
	p.spare = append(p.spare, e)
}

func (p *events) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range p.spare {
		_ = e.Close()
	}
	p.spare, p.closed = nil, true
}

// A Keeper holds arrays for as long as queued work reads them, and no longer.
type Keeper struct {
	events events
	queue  chan kept
	held   sync.WaitGroup
	failed fault.First // a panic on the keeper's goroutine
}

type kept struct {
	array frame.Array
	until *device.Event
}

// NewKeeper returns a keeper for a GPU that holds about depth arrays at most.
func NewKeeper(dev *device.Device, depth int) *Keeper {
	k := &Keeper{events: events{create: dev.NewEvent}, queue: make(chan kept, depth)}
	go func() {
		for item := range k.queue {
			k.failed.Keep(fault.Try(func() { k.letGo(item) }))
			k.held.Done()
		}
	}()
	return k
}

func (k *Keeper) letGo(item kept) {
	defer k.events.put(item.until)
	defer item.array.Release()
	_ = item.until.Wait(context.Background()) // the stream's owner learns of a GPU fault from its next call
}

// While holds a until the work that queue puts on s is done. It blocks while the keeper is full.
// Like Wait and Close, it returns an error if letting go of an earlier array has panicked.
func (k *Keeper) While(a frame.Array, s *device.Stream, queue func() error) error {
	if err := a.Retain(); err != nil {
		return err
	}
	queueErr := fault.Catch(queue) // what it queued before a panic still reads the array
	until, err := k.events.record(s)
	if err != nil {
		_ = s.Synchronize()
		a.Release()
		return errors.Join(queueErr, err)
	}
	k.held.Add(1)
	k.queue <- kept{a, until}
	return errors.Join(queueErr, k.failed.Err())
}

// Wait returns when nothing is held. The keeper may be nil.
func (k *Keeper) Wait() error {
	if k == nil {
		return nil
	}
	k.held.Wait()
	return k.failed.Err()
}

// Close waits, and frees the keeper, which may be nil.
func (k *Keeper) Close() error {
	if k == nil {
		return nil
	}
	err := k.Wait()
	close(k.queue)
	k.events.close()
	return err
}
