package cluster

import (
	"errors"
	"testing"

	"github.com/photonflow/photonflow/frame"
)

var errCount = errors.New("the count failed")

type uncountedJob struct{ job }

func (uncountedJob) summaries() ([]summary, error) { return nil, errCount }

func TestABatchThatIsNotCountedBreaksTheFinder(t *testing.T) {
	s := newCPUScene(1, 4, 8, cpuUsualPixel)
	f := s.finder(t, Options{}, false)
	frames, err := frame.StackOf(s.frames(2), 4, 8, 0)
	cpuMust(t, err)
	cpuMust(t, f.Reserve(2, 0))
	sound := f.slots[0].job
	f.slots[0].job = uncountedJob{sound}
	_, first := f.Find(t.Context(), frames)
	f.slots[0].job = sound
	_, next := f.Find(t.Context(), frames)
	_, hits := f.HitMap()
	_, stats := f.Stats()
	for i, err := range []error{first, next, hits, stats} {
		if !errors.Is(err, errCount) {
			t.Errorf("call %d gave %v", i, err)
		}
	}
}
