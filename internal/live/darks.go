package live

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/page"
	"github.com/photonflow/photonflow/pedestal"
)

// A training is a request for a new pedestal. It lasts until that is taken, refused or cancelled.
type training struct {
	// interrupt ends the wait for darks, so that the frames after a cancel are searched.
	// The engine's mu guards it.
	interrupt context.CancelFunc

	// These belong to the driving goroutine.
	darks *pedestal.Pedestal
	lit   bool // they were found to be, and the user was told
}

// RetakePedestal implements page.Engine. If one is being taken, that goes on.
func (e *engine) RetakePedestal() error {
	if e.spec.NoRetake != "" {
		return errors.New(e.spec.NoRetake)
	}
	asked, want := false, 0
	err := e.control(func() {
		asked, want = e.training == nil, e.status.DarkFramesWanted
		if asked {
			e.training, e.ofRetake = new(training), nil
			e.status.Pedestal, e.status.DarkFrames = page.Retaking, 0
		}
	})
	if asked {
		e.observer.Note("retaking the pedestal: the next %d frames are darks, not %s",
			want, e.spec.verb())
	}
	return err
}

// CancelRetake implements page.Engine.
func (e *engine) CancelRetake() (err error) {
	e.update(func(s *page.Status) {
		switch s.Pedestal {
		case page.Missing:
			err = errors.New("there is no pedestal to go back to")
		case page.Ready:
			err = errors.New("no retake is under way")
		case page.Retaking:
			if e.training.interrupt != nil {
				e.training.interrupt()
			}
			e.training, s.Pedestal = nil, page.Ready
		}
	})
	if err == nil {
		e.observer.Note("the retake is cancelled, and the pedestal stays as it was")
	}
	return err
}

func (e *engine) wantsDarks() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.training != nil
}

// A reader ends a search early when a new pedestal is wanted, and counts the darks.
type reader struct {
	frame.Source
	engine *engine
	darks  *training // that the frames are for, if any
	ended  bool
	taken  int // by the last training
}

func (r *reader) Read(ctx context.Context, into frame.Array) (frame.Stack, error) {
	e := r.engine
	if r.ended || r.darks == nil && e.wantsDarks() {
		return frame.Stack{}, io.EOF
	}
	frames, err := r.Source.Read(ctx, into)
	r.ended = errors.Is(err, io.EOF)
	if err == nil && r.darks != nil {
		r.taken += frames.Len()
		e.update(func(s *page.Status) {
			s.Frames.Dark += uint64(frames.Len())
			if e.training == r.darks {
				s.DarkFrames = min(s.DarkFrames+frames.Len(), s.DarkFramesWanted)
			}
		})
	}
	return frames, err
}

const (
	// enoughDarks end a training when their acquisition ends: the next is likely to be lit.
	enoughDarks = 100
	// firstLook is how many darks are first checked for photons. Each later check has twice
	// as many.
	firstLook = 32
)

// train takes dark frames until there are enough or the acquisition ends. The pedestal is nil if
// more must come from the next acquisition, or if the retake was cancelled or refused.
func (e *engine) train(ctx context.Context, frames *reader) (_ *pedestal.Pedestal, err error) {
	waiting, interrupt := context.WithCancel(ctx)
	defer interrupt()
	var t *training
	var want int
	e.update(func(s *page.Status) {
		t, want = e.training, s.DarkFramesWanted
		if t != nil {
			t.interrupt, s.State = interrupt, page.Training
		}
	})
	frames.taken = 0
	if t == nil {
		return nil, nil
	}
	if t.darks == nil {
		if t.darks, err = e.runner.EmptyPedestal(); err != nil {
			return nil, err
		}
	}
	frames.darks = t
	defer func() { frames.darks = nil }()
	for t.darks.Frames() < want && !frames.ended {
		had := t.darks.Frames()
		nextLook := min(max(2*had, firstLook), want)
		err := e.runner.Pipeline().Train(waiting, frames, t.darks, nextLook-had)
		switch {
		case waiting.Err() != nil:
			return nil, ctx.Err() // which is nil if only the retake was cancelled
		case err != nil && !frames.ended:
			return nil, err
		case e.refuses(t):
			return nil, nil
		}
	}
	return e.accept(t, want), nil
}

// refuses ends a retake whose darks have photons, unless the pedestal in force is no better.
// Of a first pedestal's photons it only warns.
func (e *engine) refuses(t *training) bool {
	if e.spec.LitDarks || t.darks.Frames() < 2 {
		return false
	}
	stats, old := t.darks.Stats(), e.runner.Pedestal()
	if old != nil && stats.TailPixels > 2*old.Stats().TailPixels {
		if e.endTraining(t) {
			e.warnOfRetake("retake_refused", "the frames of the retake had photons, in %d pixels "+
				"after %d frames, so the pedestal stays as it was; close the shutter and retake "+
				"it, or start live with --lit-darks", stats.TailPixels, stats.Frames)
		}
		return true
	}
	if old == nil && stats.TailPixels > 0 && !t.lit {
		t.lit = true
		e.showPedestal(withCode(stats.Warnings, "photons_in_darks"))
	}
	return false
}

// accept returns the darks as the new pedestal, if they are enough and still wanted.
func (e *engine) accept(t *training, want int) *pedestal.Pedestal {
	const short = "the acquisition ended after %d of the %d dark frames"
	got := t.darks.Frames()
	if got < min(want, enoughDarks) {
		e.observer.Note(short+"; the rest come from the next, so keep the shutter closed",
			got, want)
		return nil
	}
	if !e.endTraining(t) {
		return nil
	}
	if got < want {
		e.observer.Note(short+", and the pedestal rests on those", got, want)
	}
	stats := t.darks.Stats()
	e.showPedestal(stats.Warnings)
	if old := e.runner.Pedestal(); old != nil {
		e.observer.Note("the pedestal is retaken, from %d dark frames", got)
		e.warnOfNoise(old.Stats().MedianNoise, stats.MedianNoise)
		e.update(func(s *page.Status) { s.Retaken++ })
	}
	return t.darks
}

// warnOfNoise tells of a retake in so much light that no pixel has a tail. Another gain looks the
// same, so the pedestal is taken.
func (e *engine) warnOfNoise(old, now float64) {
	if old > 0 && now > 2*max(old, 1) { // a file of means alone has no noise to compare
		e.warnOfRetake("noisier_darks", "the retaken pedestal has a noise of %.1f ADU, and the "+
			"one before it had %.1f ADU; unless the detector's settings have changed, the "+
			"shutter was open: close it and retake the pedestal", now, old)
	}
}

// endTraining reports whether t was still wanted.
func (e *engine) endTraining(t *training) (wanted bool) {
	e.update(func(s *page.Status) {
		wanted = e.training == t
		if wanted {
			e.training, s.Pedestal = nil, page.Ready
		}
	})
	return wanted
}

// restartTraining is for frames of another form, which the darks so far do not fit.
// The caller holds sampling.
func (e *engine) restartTraining() {
	want := cmp.Or(e.spec.DarkFrames, e.runner.Window())
	e.update(func(s *page.Status) {
		s.DarkFrames, s.DarkFramesWanted = 0, want
		if e.training != nil {
			e.training = new(training)
		}
	})
	if p := e.runner.Pedestal(); p != nil {
		e.showPedestal(p.Stats().Warnings)
	}
}
