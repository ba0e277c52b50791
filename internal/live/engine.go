package live

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/page"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/ring"
)

// An engine is a live run under way: a job's runner, and all that outlasts an acquisition. One goroutine drives it.
// The methods of page.Engine may be called from any other, at any time.
type engine struct {
	// These never change.
	spec       *Spec
	work       work
	kinds      []*result.Kind // that the page shows of a search
	observer   report.Observer
	onWarnings func([]frame.Warning)
	dev        *device.Device
	series     *source.Series

	// These belong to the driving goroutine.
	folder  folder
	begun   bool    // an acquisition has fitted the settings
	unread  []uint8 // the source's mask in the last acquisition
	summary Summary

	// These belong to the goroutine that finishes batches during a search, and otherwise to the driving one.
	pixels *pixelWork
	ring   *ring.Exporter
	spare  latest

	maps    atomic.Pointer[pedestalMaps]
	watched atomic.Int64  // when a browser was last there, in nanoseconds since 1970
	wakeUp  chan struct{} // a browser has come, and should not wait for the next survey

	// sampling is held by whoever reads results for the page, and while the runner's analyses are replaced or cleared.
	// No batch waits for it. It guards this group.
	sampling                   sync.Mutex
	runner                     *job.Runner
	info                       frame.Info                      // of the frames that it is ready for
	ready                      bool                            // the runner has analyses
	searching                  bool                            // they have started on an acquisition that is not yet in past
	showsHist                  bool                            // the runner's histogram is what the page shows of a pixel
	past                       map[*result.Kind]*result.Result // what the page shows, less the acquisition under way
	mapsSurvey, warningsSurvey lastSurvey

	mu       sync.Mutex // guards the rest, and is never held for long
	status   page.Status
	source   frame.Source // nil between acquisitions
	training *training    // nil unless a new pedestal is wanted
	changes  []analysis.Change
	latest   latest
	probes   []*probe
	// These warnings outlast an acquisition.
	ofPedestal, ofRetake []frame.Warning
}

// open does all that it can before it subscribes: from then on, frames do not wait.
func open(ctx context.Context, spec *Spec, hooks Hooks) (_ *engine, err error) {
	if err := spec.Check(); err != nil {
		return nil, err
	}
	e := &engine{
		spec: spec, observer: report.Observer{OnNote: hooks.OnNote}, onWarnings: hooks.OnWarnings,
		folder: spec.newFolder(), wakeUp: make(chan struct{}, 1),
	}
	each := *spec.Spec
	each.Outputs, each.Keep = e.folder.next(), true
	own := job.Hooks{Observer: e.observer, OpenDevice: hooks.OpenDevice}
	if spec.Correction != nil {
		conversion := &converting{engine: e}
		e.work, own.TapFrames = conversion, conversion.take
	} else {
		each.Imaging.Slices = true
		e.work, e.kinds = finding{e}, shownKinds(&each)
		own.OnClusters = func(batch *cluster.Batch) error { return e.spare.mark(batch) }
		own.Records = analysis.HostRecords
	}
	e.runner, err = job.Open(ctx, &each, own)
	if err != nil {
		return nil, err
	}
	if err := e.start(ctx); err != nil {
		_ = e.close()
		return nil, err
	}
	return e, nil
}

func (e *engine) start(ctx context.Context) (err error) {
	if e.dev, err = e.runner.Device(); err != nil {
		return err
	}
	e.status = page.Status{
		Job: e.spec.Name(), State: page.Waiting, Source: e.spec.Source, Device: e.dev.String(),
		Sums: e.work.Sums(), Pedestal: page.Ready, DarkFramesWanted: e.spec.DarkFrames,
		LitDarks: e.spec.LitDarks, NoRetake: e.spec.NoRetake,
	}
	if search := e.spec.Search; search != nil {
		e.status.ClusterSize, e.status.NSigma = search.Size, search.NSigma
		e.spec.Stream.Salvage = search.KeepIncomplete
	}
	if e.spec.DarkFrames > 0 {
		e.training, e.status.Pedestal = new(training), page.Missing
	}
	if err := e.anticipate(ctx); err != nil {
		return err
	}
	if err := e.folder.open(); err != nil {
		return err
	}
	e.series, err = source.Subscribe(e.spec.Source, e.spec.Stream, e.observer)
	return err
}

// anticipate takes the form of the frames from the pedestal, so that the start-up need not wait for the first. If
// nothing names the detector, it is guessed from the shape. A wrong guess costs only a second start-up.
func (e *engine) anticipate(ctx context.Context) error {
	info, known := e.runner.Expected()
	if !known {
		return nil
	}
	if info.Detector == "" && e.spec.Detector == "" && info.Rows%256 == 0 && info.Cols%1024 == 0 {
		info.Detector = detector.Jungfrau
	}
	return e.prepare(ctx, info, cmp.Or(info.Detector, e.spec.Detector, detector.Moench))
}

// prepare gets ready for such frames, unless it is. If it has to start again, so do the page's sums. An exported ring
// is given the runner's name of the detector, or else the guess.
func (e *engine) prepare(ctx context.Context, info frame.Info, guess string) error {
	e.sampling.Lock()
	defer e.sampling.Unlock()
	rebuilt, err := e.runner.Prepare(ctx, info, source.SeriesTraits(e.spec.Source))
	if err != nil {
		e.ready = e.ready && !rebuilt && e.runner.Pipeline() != nil
		return err
	}
	if e.ready && !rebuilt {
		return nil
	}
	e.release()
	e.info = e.runner.Info()
	e.update(func(s *page.Status) { s.Rows, s.Cols = e.info.Rows, e.info.Cols })
	e.restartTraining()
	if err := e.work.fit(guess); err != nil {
		return err
	}
	e.ready = true
	if e.runner.Pedestal() == nil {
		return nil
	}
	return e.work.followPedestal()
}

// makeRoom allocates the two copies of the latest frame.
func (e *engine) makeRoom(bytes int) (err error) {
	if e.spare.raw, err = e.dev.AllocHost(bytes); err != nil {
		return err
	}
	room, err := e.dev.AllocHost(bytes)
	e.update(func(*page.Status) { e.latest.raw = room })
	return err
}

func (e *engine) update(change func(*page.Status)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(&e.status)
}

// release frees what was made for frames of one form. The caller holds sampling.
func (e *engine) release() {
	if e.pixels != nil {
		e.pixels.close()
	}
	e.spare.raw.Release()
	e.pixels, e.spare = nil, latest{}
	e.ready, e.showsHist, e.past = false, false, nil
	e.maps.Store(nil)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.latest.raw.Release()
	e.latest, e.probes = latest{}, nil
}

// close frees the engine, and ends its ring. The page then has nothing more to show.
func (e *engine) close() (err error) {
	if e.series != nil {
		e.series.Close()
	}
	e.sampling.Lock()
	defer e.sampling.Unlock()
	if e.ring != nil {
		if err = e.ring.Close(); err != nil {
			err = fmt.Errorf("closing ring %s: %w", e.spec.Export.Name, err)
		}
	}
	e.release()
	e.runner.Close()
	return err
}
