package stage

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/photonflow/photonflow/device"
)

// Timer adds up the time that chosen work takes. A nil Timer only does the work.
type Timer struct {
	events events
	mu     sync.Mutex
	open   [][2]*device.Event
	total  time.Duration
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

// sum waits for the timed work and returns its time. With reset, the next total starts from zero.
func (t *Timer) sum(reset bool) (time.Duration, error) {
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

func (t *Timer) close() {
	if t != nil {
		_, _ = t.sum(true)
		t.events.close()
	}
}

// Timers time each step of a back end.
type Timers struct{ Upload, Kernel, Download *Timer }

// NewTimers returns timers for dev, which are nil unless on is true.
func NewTimers(dev *device.Device, on bool) Timers {
	if !on {
		return Timers{}
	}
	timer := func() *Timer { return &Timer{events: events{create: dev.NewTimingEvent}} }
	return Timers{timer(), timer(), timer()}
}

// Read waits for the timed work and returns its times. With reset, they start again from zero.
func (t Timers) Read(reset bool) (device.Timing, error) {
	upload, err1 := t.Upload.sum(reset)
	kernel, err2 := t.Kernel.sum(reset)
	download, err3 := t.Download.sum(reset)
	return device.Timing{Upload: upload, Kernel: kernel, Download: download}, errors.Join(err1, err2, err3)
}

// Close frees the timers' events.
func (t Timers) Close() {
	t.Upload.close()
	t.Kernel.close()
	t.Download.close()
}
