package scan

import (
	"context"
	"errors"
	"time"

	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/report"
)

// Run does a whole scan into dir. Names are runs, or folders of them.
//
// A run that fails is no error: the rest go on, and the summary says so. If ctx ends, the finished runs stay for the
// next call.
func Run(ctx context.Context, spec *Spec, names []string, dir string, hooks job.Hooks) (*Summary, error) {
	started, observer := time.Now(), hooks.Observer
	var bar wholeProgress
	hooks.OnProgress = bar.ofRun
	w, err := newWorker(spec, hooks, names...)
	if err != nil {
		return nil, err
	}
	defer w.close()
	entries, err := expand(spec, names, observer)
	if err != nil {
		return nil, err
	}
	table, err := prepare(spec, entries, dir)
	if err != nil {
		return nil, err
	}
	defer table.Abort()

	bar.observer = observer
	for i := range entries {
		bar.total += entries[i].positions(spec.Reading)
	}
	defer observer.Progress("", 0, 0)
	var outcomes []Outcome
	for i := range entries {
		e := &entries[i]
		bar.present = e.positions(spec.Reading)
		outcome, err := w.do(ctx, e)
		switch {
		case ctx.Err() != nil && (err != nil || i+1 < len(entries)):
			return nil, report.CutShort(ctx.Err(), "it stopped at run %d of %d; the same command goes on from there", i+1, len(entries))
		case errors.As(err, new(fatalError)):
			return nil, err
		case err != nil:
			outcome.Error = err.Error()
			observer.Note("%s failed, and the scan goes on: %v", e.Run, err)
		}
		outcomes = append(outcomes, outcome)
		bar.pass()
	}
	observer.Progress("", 0, 0)
	if err := w.wait(); err != nil {
		return nil, err
	}
	return finish(ctx, spec, dir, table, entries, outcomes, started)
}

// wholeProgress shows the runs' steps as one.
type wholeProgress struct {
	observer    report.Observer
	done, total int // positions, of the runs that are through and of all
	present     int // of the run under way
}

func (p *wholeProgress) ofRun(step string, done, _ int) {
	if step == "pedestal" || step == "" {
		return
	}
	p.observer.Progress("scan", p.done+min(done, p.present), p.total)
}

func (p *wholeProgress) pass() {
	p.done += p.present
	p.observer.Progress("scan", p.done, p.total)
}
