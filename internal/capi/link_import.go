package capi

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/ring"
)

// A linkImporter holds the slot of its last view for Python, whose arrays only keep the memory mapped.
type linkImporter struct {
	ring *ring.Importer
	dev  *device.Device
	info atomic.Pointer[ring.Info] // nil between sessions
	torn atomic.Int64              // frames that the ring gave out, and that were overwritten before Python got them

	mu   sync.Mutex
	held *ring.Frame
	due  *arrival // found by a peek, and not yet given out
}

type arrival struct {
	frame   *ring.Frame
	outcome ring.Outcome
	lost    bool
}

// importerCall has the arguments of all the operations on an importer.
type importerCall struct {
	Importer   ref[*linkImporter]
	After      uintptr // the stream that has used the last view
	Wait       *time.Duration
	Copy, Peek bool
	Abort      bool
}

type delivery struct {
	Outcome     string      `json:"outcome"`
	Lost        bool        `json:"lost"`
	Overwritten int         `json:"overwritten"`
	Meta        ring.Meta   `json:"meta"`
	Missed      int         `json:"missed"`
	Latency     float64     `json:"latency_ms"`
	Address     uintptr     `json:"address"`
	Copy        *givenArray `json:"copy"`
}

func (m *linkImporter) letGo(after uintptr) error {
	f := m.held
	if f == nil {
		return nil
	}
	m.held = nil
	if !f.Array.OnGPU() {
		return f.ReleaseAfter(nil)
	}
	stream, err := borrowStream(m.dev, after)
	if err != nil {
		f.Array.Release()
		return err
	}
	defer stream.Close()
	return f.ReleaseAfter(stream)
}

// connect attaches now if it can.
func (m *linkImporter) connect() error {
	if m.info.Load() != nil {
		return nil
	}
	info, err := m.ring.Connect(context.Background(), 0)
	if err == nil {
		m.info.Store(&info)
	}
	return err
}

func (m *linkImporter) receive(ctx context.Context, a importerCall) (got arrival, err error) {
	if due := m.due; due != nil {
		m.due = nil
		return *due, nil
	}
	next, wait := m.ring.Next, ring.Forever
	if a.Copy {
		next = m.ring.NextOnHost
	}
	if a.Wait != nil {
		wait = *a.Wait
	}
	got.frame, got.outcome, err = next(ctx, wait)
	if got.lost = errors.Is(err, ring.ErrExporterLost); got.lost {
		err = nil
	}
	if got.outcome == ring.Shutdown || got.outcome == ring.Reconnecting {
		m.info.Store(nil)
	} else if err == nil {
		if err = m.connect(); err != nil && got.frame != nil {
			got.frame.Array.Release()
		}
	}
	return got, err
}

func (m *linkImporter) next(ctx context.Context, a importerCall) (d delivery, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.letGo(a.After); err != nil {
		return d, err
	}
	peeked := m.due != nil
	got, err := m.receive(ctx, a)
	if err != nil {
		return d, err
	}
	d = delivery{Outcome: got.outcome.String(), Lost: got.lost, Overwritten: m.stats().Overwritten}
	f := got.frame
	if a.Peek && (f != nil || got.outcome == ring.Shutdown) {
		m.due = &got
	}
	if a.Peek || f == nil {
		return d, nil
	}
	d.Meta, d.Missed, d.Latency, d.Address = f.Meta, f.Missed, f.Latency.Seconds()*1e3, f.Array.Buffer().Addr()
	if !a.Copy {
		m.held = f
		return d, nil
	}
	copied := f.Array
	if peeked { // which took a view
		copied, err = f.Array.To(device.CPU())
		if errors.Is(f.Release(nil), ring.ErrOverwritten) {
			m.torn.Add(int64(len(f.Numbers)))
			return delivery{Outcome: ring.NoFrame.String()}, err
		} else if err != nil {
			return d, err
		}
	}
	d.Copy = new(m.give(copied))
	return d, nil
}

// give leaves out the first dimension, as cuda-link does, unless the ring has stacks.
func (m *linkImporter) give(a frame.Array) givenArray {
	g := give(a)
	if m.info.Load().Stack == 1 {
		g.Shape = g.Shape[1:]
	}
	return g
}

func (m *linkImporter) stats() ring.ImporterStats {
	torn := int(m.torn.Load())
	s := m.ring.Stats()
	s.Frames, s.Missed, s.Overwritten = s.Frames-torn, s.Missed+torn, s.Overwritten-torn
	return s
}

func (m *linkImporter) close() error {
	err := m.ring.Close() // first, to end a wait
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.held != nil {
		_ = m.dev.Synchronize() // the view's stream may be gone
		m.held.Array.Release()
	}
	if m.due != nil && m.due.frame != nil {
		m.due.frame.Array.Release()
	}
	m.held, m.due = nil, nil
	m.info.Store(nil)
	return err
}

func init() {
	errorKinds = append(errorKinds, struct {
		cause error
		kind  string
	}{ring.ErrDamaged, "ring_damaged"})

	quick("link.open_importer", func(_ request, a struct {
		Device        deviceName
		Name          string
		Timeout, Spin time.Duration
		MustExist     bool
	}) (any, error) {
		dev, err := a.Device.open()
		if err != nil {
			return nil, err
		}
		m := &linkImporter{dev: dev}
		if m.ring, err = ring.NewImporter(dev, a.Name, ring.ImporterOptions{Timeout: a.Timeout, Spin: a.Spin}); err != nil {
			return nil, err
		}
		if err := m.connect(); err != nil && a.MustExist {
			_ = m.close()
			return nil, err
		}
		return owned(m, func() { _ = m.close() }), nil
	})
	slow("link.next", func(r request, a importerCall) (any, error) { return a.Importer.v.next(r, a) })
	quick("link.view", func(_ request, a importerCall) (any, error) {
		m := a.Importer.v
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.held == nil {
			return nil, errors.New("the importer is closed")
		}
		view, err := m.ring.Unheld(m.held)
		if err != nil {
			return nil, err
		}
		g := m.give(view)
		g.ReadOnly = true
		return g, nil
	})
	quick("link.connect", func(_ request, a importerCall) (any, error) {
		if m := a.Importer.v; m.mu.TryLock() { // otherwise a wait is trying
			defer m.mu.Unlock()
			_ = m.connect() // the next call for a frame reports it
		}
		return nil, nil
	})
	quick("link.importer_stats", func(_ request, a importerCall) (any, error) {
		return struct {
			ring.ImporterStats
			Ring *ring.Info `json:"ring"`
		}{a.Importer.v.stats(), a.Importer.v.info.Load()}, nil
	})
	quick("link.close_importer", func(_ request, a importerCall) (any, error) {
		if a.Abort {
			a.Importer.v.ring.Abort()
		}
		return nil, a.Importer.v.close()
	})
}
