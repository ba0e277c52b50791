package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"slices"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/guard"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/page"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/internal/zmtp"
)

// Hooks tie a live run to the program that runs it.
type Hooks struct {
	OnNote     func(format string, args ...any)
	OnWarnings func([]frame.Warning) // gets those of each acquisition at its end
	OpenDevice func(name string) (*device.Device, error)
	// The page is served on Listener, to those whom Policy admits.
	Listener net.Listener
	Policy   guard.Policy
}

// A Summary tells of a live run. The keys of its JSON are stable.
type Summary struct {
	Acquisitions int         `json:"acquisitions"` // that were searched
	Refused      int         `json:"refused_acquisitions"`
	Frames       int         `json:"frames"` // searched
	Account      page.Frames `json:"account"`
	Clusters     uint64      `json:"clusters"`
	Seconds      float64     `json:"seconds"`
	Device       string      `json:"device"`
	// Marked counts the readings of a conversion that got a mark. A search has none.
	Marked *page.Marked `json:"marked,omitempty"`
	// Last is as find or correct would give it. Each acquisition's sidecar has its own counts and warnings.
	Last *job.Summary `json:"last_acquisition,omitempty"`
	// Failed came after it, and ended the run. Its frames and clusters are among the counts above.
	Failed *Failure `json:"failed_acquisition,omitempty"`

	verb string
}

// Lines returns the summary for people.
func (s *Summary) Lines() (lines report.Lines) {
	counts := s.Account
	lines.Add("acquisitions", "%d %s in %.1f s on %s", s.Acquisitions, s.verb, s.Seconds, s.Device)
	lines.AddIf(s.Refused > 0, "refused", "%d acquisitions, %d frames", s.Refused, counts.Refused)
	lines.AddIf(s.Failed != nil, "failed", "%v", s.Failed)
	lines.Add("frames", "%d %s, %d dark, %d incomplete, %d missing, %d dropped",
		counts.Processed, s.verb, counts.Dark, counts.Incomplete, counts.Missing, counts.Dropped)
	if m := s.Marked; m != nil {
		lines.Add("marked", "%d readings saturated, %d out of range, %d invalid, %d not calibrated",
			m.Saturated, m.Overflow, m.Invalid, m.Uncalibrated)
	} else {
		lines.Add("clusters", "%d", s.Clusters)
	}
	if s.Last == nil {
		return lines
	}
	for _, line := range s.Last.Lines() {
		told := slices.Contains([]string{"removed", "main line", "bad pixels", "zero peak", "sum"}, line[0])
		lines.AddIf(told, line[0], "%s, in the last acquisition", line[1])
	}
	return lines
}

// Run works until ctx ends, which is no error, or until the spec's acquisitions are searched. Once frames have come
// it returns a summary, also with an error.
func Run(ctx context.Context, spec *Spec, hooks Hooks) (_ *Summary, err error) {
	e, err := open(ctx, spec, hooks)
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, e.close()) }()

	// The page outlasts ctx, until the outputs are written. Its failure ends the run as the end of ctx would.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	running, stopRunning := context.WithCancel(ctx)
	served := make(chan error, 1)
	go func() {
		defer stopRunning()
		served <- page.New(e.work, hooks.Policy).Serve(serving, hooks.Listener)
	}()
	e.observer.Note("the page is at http://%s/", hooks.Listener.Addr())

	started := time.Now()
	err = e.loop(running)
	pageFailed := running.Err() != nil && ctx.Err() == nil
	stopServing()
	if failure := <-served; pageFailed {
		err = cmp.Or(err, fmt.Errorf("the page: %w", failure))
	}
	status := e.Status()
	if err != nil && status.Acquisition == 0 {
		return nil, err
	}
	s := &e.summary
	s.Frames, s.Account, s.Clusters = int(status.Frames.Processed), status.Frames, status.Clusters
	s.Seconds, s.Device = time.Since(started).Seconds(), e.dev.Info().ID
	s.verb = spec.verb()
	if c := status.Conversion; c != nil {
		s.Marked = &c.Marked
	} else if spec.Correction != nil { // no frame came
		s.Marked = new(page.Marked)
	}
	return s, err
}

func (e *engine) loop(ctx context.Context) error {
	limit := cmp.Or(e.spec.Acquisitions, math.MaxInt)
	for ctx.Err() == nil && e.summary.Acquisitions < limit {
		if err := e.step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// step deals with the next acquisition. Its errors end the run.
func (e *engine) step(ctx context.Context) error {
	a, err := e.series.Next(ctx, e.dev)
	if err == nil {
		defer a.Close()
		err = e.acquire(ctx, a)
	}
	switch {
	case err == nil || errors.Is(err, context.Canceled):
		return nil
	case errors.Is(err, os.ErrClosed): // the stream has failed for good
		return err
	case errors.As(err, new(zmtp.Fault)):
		e.warn("bad_messages", "%v; it is skipped; check what publishes there", err)
		return nil
	case !errors.As(err, new(source.Refusal)) || !e.begun:
		// The first acquisition tests the settings. A later one that does not fit must not cost those after it.
		return err
	}
	e.summary.Refused++
	e.warn("refused_acquisition", "%v; this acquisition is not %s", err, e.spec.verb())
	if a == nil {
		return nil
	}
	return a.Refuse(ctx)
}
