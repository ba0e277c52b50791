package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/page"
	"github.com/photonflow/photonflow/internal/track"
	"github.com/photonflow/photonflow/pedestal"
)

// maxChanges bounds the list in a sidecar.
const maxChanges = 1000

func (e *engine) control(change func()) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.source != nil && len(e.changes) >= maxChanges {
		return fmt.Errorf("this acquisition has had %d changes, the most that are recorded", maxChanges)
	}
	change()
	return nil
}

// SetNSigma implements page.Engine. It holds from the next batch on.
func (e *engine) SetNSigma(nSigma float64) error {
	if err := track.CheckNSigma(nSigma); err != nil {
		return err
	}
	return e.control(func() { e.status.NSigma = nSigma })
}

// RetakePedestal implements page.Engine. If one is being taken, that goes on.
func (e *engine) RetakePedestal() error { return e.control(func() { e.retake = true }) }

func (e *engine) wantsDarks() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.retake
}

// A tuner is the first consumer of a search. It sets the cut between two batches, and so knows from which frame a
// change holds.
type tuner struct {
	engine     *engine
	run        *job.Run
	position   int
	nSigma     float64
	darkFrames int // of a new pedestal that no frame has met yet
}

// Submit implements pipeline.Consumer. Its finish records a change before any frame is written that it holds for.
func (t *tuner) Submit(frames frame.Stack) (finish func() error, err error) {
	e := t.engine
	change := analysis.Change{Position: t.position, FrameNumber: frames.Numbers[0], DarkFrames: t.darkFrames}
	t.position += frames.Len()
	t.darkFrames = 0
	var changes []analysis.Change
	e.update(func(s *page.Status) {
		if s.NSigma != t.nSigma {
			change.NSigma = s.NSigma
		}
		if change.NSigma > 0 || change.DarkFrames > 0 {
			e.changes = append(e.changes, change)
			changes = e.changes
		}
	})
	if change.NSigma > 0 {
		t.nSigma = change.NSigma
		if err := e.runner.Finder().SetNSigma(t.nSigma); err != nil {
			return nil, err
		}
	}
	return func() error {
		if changes == nil {
			return nil
		}
		if err := t.run.RecordChanges(changes); err != nil {
			e.observer.Note("the change is recorded only when the acquisition ends: %v", err)
		}
		return nil
	}, nil
}

// A reader ends a search early when a new pedestal is wanted, and counts the frames that go into that.
type reader struct {
	frame.Source
	engine          *engine
	training, ended bool
}

func (r *reader) Read(ctx context.Context, into frame.Array) (frame.Stack, error) {
	if r.ended || !r.training && r.engine.wantsDarks() {
		return frame.Stack{}, io.EOF
	}
	frames, err := r.Source.Read(ctx, into)
	r.ended = errors.Is(err, io.EOF)
	if err == nil && r.training {
		r.engine.update(func(s *page.Status) {
			s.Frames.Dark += uint64(frames.Len())
			s.DarkFrames = min(s.DarkFrames+frames.Len(), s.DarkFramesWanted)
		})
	}
	return frames, err
}

// enoughDarks end a training when their acquisition ends: the next one is likely to be lit.
const enoughDarks = 100

// train takes dark frames until there are enough or the acquisition ends, and returns how many it took. The pedestal
// is nil if more must come from the next acquisition.
func (e *engine) train(ctx context.Context, frames *reader) (_ *pedestal.Pedestal, taken int, err error) {
	if e.darks == nil {
		if e.darks, err = e.runner.EmptyPedestal(); err != nil {
			return nil, 0, err
		}
	}
	had, want := e.darks.Frames(), cmp.Or(e.spec.DarkFrames, e.darks.Window())
	e.update(func(s *page.Status) { s.State, s.DarkFrames, s.DarkFramesWanted = page.Training, had, want })
	frames.training = true
	err = e.runner.Pipeline().Train(ctx, frames, e.darks, want-had)
	frames.training = false
	got := e.darks.Frames()
	switch {
	case err != nil && !frames.ended:
		return nil, 0, err
	case got < min(want, enoughDarks):
		e.observer.Note("the acquisition ended after %d of the %d dark frames; the rest come from the next, so keep the shutter closed", got, want)
		return nil, got - had, nil
	case got < want:
		e.observer.Note("the acquisition ended after %d of the %d dark frames, and the pedestal rests on those", got, want)
	}
	if e.runner.Pedestal() != nil {
		e.retaken++
	}
	trained := e.darks
	e.darks = nil
	e.update(func(*page.Status) { e.retake = false })
	return trained, got - had, nil
}
