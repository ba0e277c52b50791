package live

import (
	"slices"
	"sync"
	"time"

	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/source"
)

// urgent are the warnings that cannot wait for the end of an acquisition, since much of it is lost until someone acts.
var urgent = []string{"silent_ports", "sampled_stream", "ports_out_of_step", "ports_without_darks"}

// watchPorts tells of each urgent warning once, until stop is called. The reader cannot, as it may get no frame.
func (e *engine) watchPorts(a *source.Acquisition) (stop func()) {
	var watcher sync.WaitGroup
	done := make(chan struct{})
	watcher.Go(func() {
		for untold := slices.Clone(urgent); ; {
			select {
			case <-done:
				return
			case <-time.After(time.Second / 4):
			}
			for _, w := range a.Stats().Warnings {
				if i := slices.Index(untold, w.Code); i >= 0 {
					untold = slices.Delete(untold, i, i+1)
					e.observer.Note("%s", w.Message)
				}
			}
		}
	})
	return func() {
		close(done)
		watcher.Wait()
	}
}

// maskUntrained keeps a port masked that was so while the darks were taken, and so has a pedestal of zeros.
func (e *engine) maskUntrained(a *source.Acquisition) error {
	was, now, p := e.unread, a.Info(), e.runner.Pedestal()
	if len(was) != 0 && len(was) != now.Rows*now.Cols {
		return nil // it will be refused
	}
	if e.unread = now.Mask; was == nil || p == nil || slices.Equal(was, now.Mask) {
		return nil
	}
	mean, err := p.Mean()
	if err != nil || len(mean) != len(was) {
		return err
	}
	untrained, pixels := make([]uint8, len(was)), 0
	for i := range was {
		if was[i] != 0 && mean[i] == 0 && (now.Mask == nil || now.Mask[i] == 0) {
			untrained[i] = 1
			pixels++
		}
	}
	if pixels == 0 {
		return nil
	}
	if e.unread, err = pipeline.MergeMasks(now.Mask, untrained); err == nil {
		a.SetMask(e.unread, report.Warningf("ports_without_darks",
			"%s: %d pixels stay masked, since their ports sent nothing while the darks were taken; retake the pedestal", now.Name, pixels))
	}
	return err
}
