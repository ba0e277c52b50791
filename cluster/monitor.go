package cluster

import (
	"sync/atomic"

	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/steady"
)

// A tally adds up the frames' summaries. It is written by settle, and read in turn with it.
type tally struct {
	monitor.Monitor
	judge              *steady.Judge
	saturated          atomic.Int64
	clusters, switched int
}

func (t *tally) restart(p *monitor.Probes) {
	t.Restart(p)
	t.judge.Restart(p.Noise)
}

func (t *tally) reset() {
	t.Reset()
	t.judge.Reset()
	t.clusters, t.switched = 0, 0
	t.saturated.Store(0)
}

func (t *tally) observe(summaries []summary, surveys []steady.Survey) {
	for _, survey := range surveys {
		t.judge.Observe(survey)
	}
	for i := range summaries {
		s := &summaries[i]
		t.clusters += int(s.clusters)
		t.switched += int(s.switched)
		t.Observe(&s.Reading, s.padded != 0)
	}
}
