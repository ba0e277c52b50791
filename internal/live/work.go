package live

import (
	"cmp"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/page"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/ring"
)

// work is the part of a live run that differs between a search and a conversion.
type work interface {
	page.Engine
	// taps count the frames, and pass them on.
	taps() job.Taps
	// pedestalWarnings returns those of a pedestal's warnings that hold for this work.
	pedestalWarnings(all []frame.Warning) []frame.Warning

	// The caller of the rest holds sampling.

	// fit makes what depends on the runner's new analyses, and opens the exported ring. Guess names
	// the detector, if the runner cannot.
	fit(guess string) error
	// followPedestal comes after the runner has taken a pedestal.
	followPedestal() error
	// look brings the status up to date during an acquisition, with so many frames processed.
	look(frames uint64, warnings bool)
	// keep takes what the page shows from the runner, before that is cleared.
	keep() error
}

// finding is the work of a search.
type finding struct{ *engine }

func (f finding) taps() job.Taps {
	taps := job.Taps{After: []pipeline.Consumer{pipeline.Func(f.show)}}
	if f.ring != nil {
		taps.Before = []pipeline.Consumer{pipeline.Func(f.export)}
	}
	return taps
}

func (finding) pedestalWarnings(all []frame.Warning) []frame.Warning { return all }

func (f finding) fit(guess string) (err error) {
	info := f.info
	if f.pixels, err = newPixelWork(f.dev, info.Rows*info.Cols); err != nil {
		return err
	}
	if err := f.makeRoom(2 * info.Rows * info.Cols); err != nil {
		return err
	}
	f.update(func(s *page.Status) { s.EnergyImages = f.runner.Imager() != nil })
	form := ring.Spec{
		Height: info.Rows, Width: info.Cols, DType: frame.Uint16, Detector: cmp.Or(info.Detector, guess),
	}
	if f.spec.Export.Subtracted {
		form.DType = frame.Float32
	}
	if err := f.openRing(form); err != nil {
		return err
	}
	return f.keepSums()
}

func (f finding) followPedestal() error { return f.readMaps() }

// look leaves a failure of the finder for the search to report.
func (f finding) look(frames uint64, warnings bool) {
	if f.mapsSurvey.due(frames) {
		_ = f.readMapsOf(f.maps.Load().start)
	}
	if !warnings || !f.warningsSurvey.due(frames) {
		return
	}
	if stats, err := f.runner.SearchStats(); err == nil {
		f.update(func(s *page.Status) { s.Warnings = stats.Warnings })
	}
}

func (f finding) keep() error {
	if err := cmp.Or(f.keepSums(), f.readMaps()); err != nil {
		return err
	}
	f.update(func(*page.Status) {
		if f.latest.maps != nil { // if nobody watched, the last frame has the levels of long ago
			f.latest.maps = f.maps.Load()
		}
	})
	return nil
}
