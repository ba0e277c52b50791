package live

import (
	"fmt"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/page"
	"github.com/photonflow/photonflow/internal/track"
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

// A tuner is the first consumer of a search. It sets the cut between two batches, and so knows from which frame a
// change holds.
type tuner struct {
	engine     *engine
	run        *job.Run
	position   int
	nSigma     float64
	darkFrames int // of a new pedestal that no frame has met yet
	discarded  int // darks since the last frame searched, which gave no pedestal
}

// Submit implements pipeline.Consumer. Its finish records a change before any frame is written that it holds for.
func (t *tuner) Submit(frames frame.Stack) (finish func() error, err error) {
	e := t.engine
	change := analysis.Change{
		Position: t.position, FrameNumber: frames.Numbers[0],
		DarkFrames: t.darkFrames, DiscardedDarks: t.discarded,
	}
	t.position += frames.Len()
	t.darkFrames, t.discarded = 0, 0
	var changes []analysis.Change
	e.update(func(s *page.Status) {
		if s.NSigma != t.nSigma {
			change.NSigma = s.NSigma
		}
		if change.NSigma > 0 || change.DarkFrames > 0 || change.DiscardedDarks > 0 {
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
