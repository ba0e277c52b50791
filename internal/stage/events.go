package stage

import (
	"context"
	"sync"
	"time"

	"github.com/photonflow/photonflow/device"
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

// Timer adds up the time that chosen work takes. A nil Timer only does the work.
type Timer struct {
	events events
	mu     sync.Mutex
	open   [][2]*device.Event
	total  time.Duration
}

// NewTimer returns a timer for dev, or nil if on is false.
func NewTimer(dev *device.Device, on bool) *Timer {
	if !on {
		return nil
	}
	return &Timer{events: events{create: dev.NewTimingEvent}}
}

// Time times what work queues on s. With no stream, as on the CPU, it times the call.
func (t *Timer) Time(s *device.Stream, work func() error) error {
	if t == nil {
		return work()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if s == nil {
		defer func(start time.Time) { t.total += time.Since(start) }(time.Now())
		return work()
	}
	start, err := t.events.record(s)
	if err != nil {
		return err
	}
	var end *device.Event
	if err = work(); err == nil {
		end, err = t.events.record(s)
	}
	if err != nil {
		t.events.put(start)
		return err
	}
	t.open = append(t.open, [2]*device.Event{start, end})
	const most = 64 // far more than are ever in flight, so this does not wait
	return t.settle(len(t.open) - most)
}

// settle adds the oldest n spans to the total.
func (t *Timer) settle(n int) error {
	for ; n > 0; n-- {
		start, end := t.open[0][0], t.open[0][1]
		t.open = t.open[1:]
		var d time.Duration
		err := end.Wait(context.Background())
		if err == nil {
			d, err = end.Since(start)
		}
		t.events.put(start)
		t.events.put(end)
		if err != nil {
			return err
		}
		t.total += d
	}
	return nil
}

// Total waits for the timed work and returns its time. With reset, the next total starts from zero.
func (t *Timer) Total(reset bool) (time.Duration, error) {
	if t == nil {
		return 0, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.settle(len(t.open))
	total := t.total
	if reset {
		t.total = 0
	}
	return total, err
}

// Close frees the timer's events.
func (t *Timer) Close() {
	if t != nil {
		_, _ = t.Total(true)
		t.events.close()
	}
}
