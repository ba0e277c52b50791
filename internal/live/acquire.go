package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/page"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/pedestal"
)

// acquire takes one acquisition to its end, or to that of ctx, and writes its outputs.
func (e *engine) acquire(ctx context.Context, a *source.Acquisition) error {
	if err := e.maskUntrained(a); err != nil {
		return err
	}
	if err := e.admit(ctx, a.Info()); err != nil {
		return err
	}
	var before page.Status
	e.update(func(s *page.Status) {
		e.source = a
		s.Name, s.Output, s.Warnings = a.FileName, "", nil
		s.Acquisition++
		before = *s
	})
	stopWatching := e.watchPorts(a)
	summary, err := e.search(ctx, a)
	stopWatching()
	warnings := a.Stats().Warnings
	if summary != nil {
		warnings = summary.Warnings
		e.folder.number++
		e.summary.Acquisitions++
		e.summary.Last = summary
		e.tell(a, summary)
	} else if err != nil && !errors.Is(err, context.Canceled) {
		e.recordFailure(before)
	} else if a.Broken() != nil {
		e.observer.Note("%v", a.Broken())
	}
	err = cmp.Or(err, e.end(before.Frames, warnings))
	e.onWarnings(warnings)
	return err
}

// admit gets ready for an acquisition's frames, or refuses them.
func (e *engine) admit(ctx context.Context, info frame.Info) error {
	if err := source.CheckRaw(info); err != nil {
		return source.Refusal{Cause: err}
	}
	if was := e.runner.Info(); e.begun && (info.Rows != was.Rows || info.Cols != was.Cols) {
		return source.Refusal{Cause: fmt.Errorf("%s: the frames now have %d×%d pixels, and the pedestal has %d×%d",
			info.Name, info.Rows, info.Cols, was.Rows, was.Cols)}
	}
	if err := e.prepare(ctx, info, ""); err != nil {
		return source.Refusal{Cause: err}
	}
	if p := e.runner.Pedestal(); !e.begun && p != nil {
		// There is no time to train on the dark run again for a later acquisition that has another mask.
		if err := e.runner.SetPedestal(p); err != nil {
			return err
		}
	}
	e.begun = true
	return nil
}

// search returns no summary if there was nothing to search, or if the outputs could not be finished.
func (e *engine) search(ctx context.Context, a *source.Acquisition) (*job.Summary, error) {
	darks := &reader{Source: a, engine: e}
	p, err := e.train(ctx, darks)
	if err == nil && p != nil {
		err = e.runner.SetPedestal(p)
	}
	if err != nil || darks.ended {
		return nil, err
	}
	tuner := &tuner{engine: e}
	if p == nil {
		tuner.discarded = darks.taken
	}
	var retaken int
	e.update(func(s *page.Status) {
		s.State, e.changes = page.Running, nil
		tuner.nSigma, retaken = s.NSigma, s.Retaken
	})
	if finder := e.runner.Finder(); finder != nil {
		if err := finder.SetNSigma(tuner.nSigma); err != nil {
			return nil, err
		}
	}
	start := job.Start{
		DarkFrames: darks.taken,
		Settings: map[string]any{
			"file_name": a.FileName, "file_index": a.FileIndex, "pedestal_retaken": retaken,
		},
	}
	run, err := e.folder.begin(func(outputs job.Outputs) (*job.Run, error) { return e.runner.Begin(ctx, a, outputs, start) })
	if err != nil {
		return nil, err
	}
	defer run.Close()
	e.update(func(*page.Status) { e.source = run.Frames() }) // which has the runner's warnings of the frames too
	tuner.run = run
	err = e.feed(ctx, run, tuner)
	var summary *job.Summary
	if err == nil {
		run.Record("source", a.Stats())
		summary, err = run.Finish()
	}
	if errors.Is(err, job.ErrNoFrames) {
		return nil, nil
	}
	return summary, err
}

// feed goes through the rest of the acquisition, and stops for the darks whenever a new pedestal is wanted.
func (e *engine) feed(ctx context.Context, run *job.Run, tuner *tuner) error {
	if err := e.startRun(ctx, run); err != nil {
		return err
	}
	stopSurveys := e.startSurveys()
	defer stopSurveys()
	taps := e.work.taps()
	taps.Before = append([]pipeline.Consumer{tuner}, taps.Before...)
	frames := &reader{Source: run.Frames(), engine: e}
	for {
		e.update(func(s *page.Status) { s.State = page.Running })
		if err := run.Feed(ctx, frames, taps); err != nil || frames.ended || run.Stopped() {
			return err
		}
		p, err := e.train(ctx, frames)
		switch {
		case errors.Is(err, context.Canceled):
			run.Stop(err)
			return nil
		case err != nil || p == nil && frames.ended:
			return err
		case p == nil:
			tuner.discarded += frames.taken
			continue
		}
		tuner.darkFrames = p.Frames()
		if err := e.goOnFrom(run, p); err != nil || frames.ended {
			return err
		}
	}
}

// startRun holds no lock while the analyses start, since one may wait for frames.
func (e *engine) startRun(ctx context.Context, run *job.Run) error {
	e.sampling.Lock()
	e.showsHist = false
	e.sampling.Unlock()
	if err := run.Start(ctx); err != nil {
		return err
	}
	e.update(func(s *page.Status) { s.Output = strings.Join(e.folder.next()[e.folder.main], "") })
	e.sampling.Lock()
	defer e.sampling.Unlock()
	e.searching, e.showsHist = true, true
	if e.maps.Load().of(e.runner.Pedestal()) {
		return nil
	}
	return e.work.followPedestal()
}

// goOnFrom has the run go on from a pedestal that was just taken.
func (e *engine) goOnFrom(run *job.Run, p *pedestal.Pedestal) error {
	e.sampling.Lock()
	defer e.sampling.Unlock()
	if err := run.SetPedestal(p); err != nil {
		return err
	}
	return e.work.followPedestal()
}

// end closes the frame counts of an acquisition, whose warnings stay on the page until the next, and clears the search.
func (e *engine) end(before page.Frames, warnings []frame.Warning) error {
	err := e.rewind()
	e.update(func(s *page.Status) {
		counts := e.source.Stats()
		// A search that did not start, or failed, leaves frames that were read for it.
		used := s.Frames.Processed - before.Processed + s.Frames.Dark - before.Dark
		s.Frames.Dropped += max(uint64(counts.Delivered), used) - used
		addLosses(&s.Frames, counts)
		s.State, s.Warnings = page.Ended, warnings
		e.source = nil
	})
	return err
}

// rewind keeps what the page shows of an acquisition, and then gets ready for the next while no frame is waiting.
func (e *engine) rewind() error {
	e.sampling.Lock()
	defer e.sampling.Unlock()
	if e.searching {
		e.searching = false
		if err := e.work.keep(); err != nil {
			return err
		}
	}
	if e.runner.Pedestal() == nil {
		return nil
	}
	if err := e.runner.Rewind(); err != nil {
		return err
	}
	return e.work.followPedestal()
}

func addLosses(f *page.Frames, s frame.SourceStats) {
	f.Incomplete += uint64(s.Incomplete)
	f.Missing += uint64(s.Missing)
	f.Dropped += uint64(s.Dropped)
	f.Dark += uint64(s.ForcedGain) // they are JUNGFRAU's darks for the other gains
}

func (e *engine) tell(a *source.Acquisition, s *job.Summary) {
	lost := s.Source
	text := fmt.Sprintf("acquisition %q, index %d: %d frames %s at %.0f frames/s",
		a.FileName, a.FileIndex, s.Frames, e.spec.verb(), s.FramesPerSecond)
	if e.spec.Search != nil {
		text += fmt.Sprintf(", %d clusters", s.Clusters)
	}
	text += fmt.Sprintf("; %d incomplete, %d missing, %d dropped",
		lost.Incomplete, lost.Missing, lost.Dropped)
	if a.Broken() != nil {
		text += fmt.Sprintf("; it is marked unfinished: %v", a.Broken())
	}
	if len(s.Outputs) > 0 {
		text += "; wrote " + s.Outputs[0]
	}
	e.observer.Note("%s", text)
}
