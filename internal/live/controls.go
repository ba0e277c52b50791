package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/page"
	"github.com/photonflow/photonflow/internal/track"
)

// maxChanges bounds the list in a sidecar.
const maxChanges = 1000

func (e *Engine) control(change func()) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.source != nil && len(e.changes) >= maxChanges {
		return fmt.Errorf("this acquisition has had %d changes, the most that are recorded", maxChanges)
	}
	change()
	return nil
}

// SetNSigma implements page.Engine. It holds from the next batch on.
func (e *Engine) SetNSigma(nSigma float64) error {
	if err := track.CheckNSigma(nSigma); err != nil {
		return err
	}
	return e.control(func() { e.status.NSigma = nSigma })
}

// RetakePedestal implements page.Engine. If one is being taken, that goes on.
func (e *Engine) RetakePedestal() error { return e.control(func() { e.retake = true }) }

func (e *Engine) wantsDarks() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.retake
}

// A tuner is the first consumer of a search. It sets the cut between two batches, and so knows from which frame a
// change holds.
type tuner struct {
	engine     *Engine
	changed    func([]Change)
	position   int
	nSigma     float64
	darkFrames int // of a new pedestal that no frame has met yet
}

func (t *tuner) Submit(frames frame.Stack) (finish func() error, err error) {
	e, c := t.engine, Change{Position: t.position, FrameNumber: frames.Numbers[0], DarkFrames: t.darkFrames}
	e.mu.Lock()
	if e.status.NSigma != t.nSigma {
		t.nSigma, c.NSigma = e.status.NSigma, e.status.NSigma
	}
	var changes []Change
	if c.NSigma > 0 || c.DarkFrames > 0 {
		e.changes = append(e.changes, c)
		changes = e.changes
	}
	e.mu.Unlock()
	if t.position, t.darkFrames = t.position+frames.Len(), 0; c.NSigma > 0 {
		err = e.finder.SetNSigma(c.NSigma)
	}
	return func() error {
		if changes != nil && t.changed != nil {
			t.changed(changes)
		}
		return nil
	}, err
}

// A reader ends a search early when a new pedestal is wanted, and counts the frames that go into that.
type reader struct {
	frame.Source
	engine          *Engine
	training, ended bool
}

func (r *reader) Read(ctx context.Context, into frame.Array) (frame.Stack, error) {
	if r.ended || !r.training && r.engine.wantsDarks() {
		return frame.Stack{}, io.EOF
	}
	frames, err := r.Source.Read(ctx, into)
	if r.ended = errors.Is(err, io.EOF); err == nil && r.training {
		r.engine.update(func(s *page.Status) {
			s.Frames.Dark += uint64(frames.Len())
			s.DarkFrames = min(s.DarkFrames+frames.Len(), s.DarkFramesWanted)
		})
	}
	return frames, err
}

// enoughDarks end a training when their acquisition ends: the next one is likely to be lit.
const enoughDarks = 100

// train takes dark frames until there are enough or the acquisition ends. If they have then become the trained
// pedestal, it returns their number.
func (e *Engine) train(ctx context.Context, r *reader) (int, error) {
	if e.darks == nil {
		e.darks = e.trained.Clone()
		e.darks.Clear()
	}
	want := cmp.Or(e.opt.DarkFrames, e.darks.Window())
	e.update(func(s *page.Status) {
		s.State, s.DarkFrames, s.DarkFramesWanted = page.Training, e.darks.Frames(), want
	})
	r.training = true
	err := e.pipe.Train(ctx, r, e.darks, want-e.darks.Frames())
	r.training = false
	got := e.darks.Frames()
	switch {
	case err != nil && !r.ended:
		return 0, err
	case got < min(want, enoughDarks):
		e.opt.Note("the acquisition ended after %d of the %d dark frames; the rest come from the next, so keep the shutter closed", got, want)
		return 0, nil
	case got < want:
		e.opt.Note("the acquisition ended after %d of the %d dark frames, and the pedestal rests on those", got, want)
	}
	if !e.untrained() {
		e.retaken++
	}
	e.trained, e.darks = e.darks, nil
	e.update(func(*page.Status) { e.retake = false })
	return got, nil
}
