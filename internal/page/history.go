package page

import (
	"context"
	"slices"
	"sync"
	"time"
)

// The counts of the last ten minutes are kept here, so that a page opened after a loss still shows it.
const (
	samplePeriod = time.Second
	maxSamples   = 601
)

type sample struct {
	Seconds float64 `json:"seconds"` // since the server's start
	Frames
	Clusters uint64 `json:"clusters"`
}

type history struct {
	mu      sync.Mutex
	samples []sample
}

func (h *history) add(s sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.samples) == maxSamples {
		h.samples = slices.Delete(h.samples, 0, 1)
	}
	h.samples = append(h.samples, s)
}

func (h *history) all() []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return append([]sample{}, h.samples...)
}

func (s *Server) sample(ctx context.Context) {
	tick := time.NewTicker(samplePeriod)
	defer tick.Stop()
	for {
		status := s.currentStatus()
		s.history.add(sample{float64(time.Since(s.started).Milliseconds()) / 1000, status.Frames, status.Clusters})
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}
