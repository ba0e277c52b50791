// Package live searches one acquisition after another as the frames come, passes them on to a ring, and keeps what
// the web page shows.
//
// One goroutine drives an Engine: Configure, and then for each acquisition Begin, Search and End. The methods of
// page.Engine may be called from any other, at any time.
package live

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/histogram"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/page"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/pedestal"
	"github.com/photonflow/photonflow/ring"
)

// Options are the settings of an Engine.
type Options struct {
	Source    string      // the address of the frames
	Connected func() bool // to the source; it is called from any goroutine
	Refused   func() int  // the frames that no source had in its account; likewise
	Finder    cluster.Options
	// DarkFrames is how many frames make a pedestal that is taken from the source. The default is its window.
	DarkFrames int
	Pipeline   pipeline.Options
	Export     Export
	Note       func(format string, args ...any)
}

// Engine is the finder of a live run, and all that outlasts an acquisition.
type Engine struct {
	dev *device.Device
	opt Options

	// These change only between searches, under sampling.
	info    frame.Info
	mask    []uint8
	trained *pedestal.Pedestal
	pipe    *pipeline.Pipeline
	finder  *cluster.Finder
	pixels  *pixelWork
	ring    *ring.Exporter

	darks   *pedestal.Pedestal // while one is being taken
	armed   *pedestal.Pedestal // the one that the finder holds, until it has searched
	retaken int
	before  uint64 // frames searched or dark, when the acquisition began
	spare   latest // belongs to the goroutine that finishes batches
	maps    atomic.Pointer[maps]

	// sampling is held by whoever asks the finder for its sums, and so may wait for it. No batch waits for this lock.
	sampling sync.Mutex
	offset   sums // what the page shows, less the finder's own sums
	hist     *histogram.Histogram

	mu      sync.Mutex // guards the rest, and is never held for long
	status  page.Status
	source  frame.Source // nil between acquisitions
	retake  bool
	changes []Change
	latest  latest
	probes  []*probe
}

// New returns an engine that has yet to be configured. It does not take over dev.
func New(dev *device.Device, opt Options) *Engine {
	opt.Finder.Spectrum = true
	return &Engine{dev: dev, opt: opt, status: page.Status{
		State: page.Waiting, Source: opt.Source, Device: dev.String(), ClusterSize: opt.Finder.Size, NSigma: opt.Finder.NSigma,
	}}
}

// Configure gets ready for frames like those of info. A pedestal that has no frames is taken from the next ones
// that come. The page's sums start again.
func (e *Engine) Configure(info frame.Info, mask []uint8, ped *pedestal.Pedestal) (err error) {
	e.sampling.Lock()
	defer e.sampling.Unlock()
	e.release()
	e.info, e.mask, e.trained, e.darks, e.armed = info, mask, ped, nil, nil
	if e.pipe, err = pipeline.New(e.dev, info, e.opt.Pipeline); err != nil {
		return err
	}
	opt := e.opt.Finder
	opt.PedestalWindow, opt.Mask = ped.Window(), mask
	if e.finder, err = e.pipe.NewFinder(opt, true); err != nil {
		return err
	}
	if e.pixels, err = newPixelWork(e.dev, info.Rows*info.Cols); err != nil {
		return err
	}
	var last latest
	for _, l := range []*latest{&e.spare, &last} {
		if l.raw, err = e.dev.AllocHost(2 * info.Rows * info.Cols); err != nil {
			return err
		}
	}
	untrained := e.untrained()
	e.mu.Lock()
	e.status.Rows, e.status.Cols, e.latest = info.Rows, info.Cols, last
	e.retake = e.retake || untrained
	e.mu.Unlock()
	if err := e.openRing(info); err != nil {
		return err
	}
	return e.arm()
}

// Pipeline returns the one that Configure made.
func (e *Engine) Pipeline() *pipeline.Pipeline { return e.pipe }

// Finder has the sums of the present acquisition alone, whatever the page resets.
func (e *Engine) Finder() *cluster.Finder { return e.finder }

// Pedestal returns the one from which tracking starts.
func (e *Engine) Pedestal() *pedestal.Pedestal { return e.trained }

// Retaken returns how many pedestals the page's control has had taken.
func (e *Engine) Retaken() int { return e.retaken }

// ForgetHistogram lets the last search's histogram be closed early.
func (e *Engine) ForgetHistogram() {
	e.sampling.Lock()
	defer e.sampling.Unlock()
	e.hist = nil
}

// restart has tracking start from the trained pedestal. The caller holds sampling.
func (e *Engine) restart() error {
	e.trained.Stats() // slow, and then kept: better here than under the finder's lock
	if err := e.finder.SetPedestal(e.trained); err != nil {
		return err
	}
	return e.readMaps()
}

// Begin starts an acquisition, and takes from it the dark frames that are due. It returns false if no frames can
// be left to search. End must follow in any case.
func (e *Engine) Begin(ctx context.Context, src frame.Source, name string) (bool, error) {
	e.mu.Lock()
	e.source, e.status.Name, e.status.Output, e.status.Warnings = src, name, "", nil
	e.status.Acquisition++
	e.before = e.status.Frames.Processed + e.status.Frames.Dark
	e.mu.Unlock()
	if r := (&reader{Source: src, engine: e}); e.wantsDarks() {
		if _, err := e.train(ctx, r); err != nil || r.ended {
			return false, err
		}
	}
	e.sampling.Lock()
	defer e.sampling.Unlock()
	e.hist = nil
	e.mu.Lock()
	e.changes = nil
	nSigma := e.status.NSigma
	e.mu.Unlock()
	return true, errors.Join(e.finder.SetNSigma(nSigma), e.arm())
}

// arm clears the finder for the next acquisition, and keeps its sums for the page. It takes tens of milliseconds,
// so it is done as early as it can be. The caller holds sampling.
func (e *Engine) arm() error {
	if e.armed == e.trained || e.untrained() {
		return nil
	}
	now, err := e.finderSums()
	if err != nil {
		return err
	}
	e.offset.add(now)
	e.armed = e.trained
	return errors.Join(e.finder.ResetSums(), e.restart())
}

func (e *Engine) untrained() bool {
	_, err := e.trained.Mean()
	return err != nil
}

// Outputs are where the results of an acquisition go. Any may be left out.
type Outputs struct {
	Name  string // for the page
	Write func(*cluster.View) error
	// Changed gets all changes so far, before any frame is written that the latest holds for. It takes turns with Write.
	Changed func([]Change)
	// Histogram must stay open until the next Begin that returns true, ForgetHistogram, Configure or Close.
	Histogram *histogram.Histogram
}

// A Change is a use of a control that altered the results in the middle of an acquisition.
type Change struct {
	// Position counts the frames searched before it, and FrameNumber is that of the first after it.
	Position    int     `json:"position"`
	FrameNumber uint64  `json:"frame_number"`
	NSigma      float64 `json:"n_sigma,omitempty"`
	DarkFrames  int     `json:"dark_frames,omitempty"` // of a new pedestal
}

// Search goes through the rest of the acquisition.
func (e *Engine) Search(ctx context.Context, src frame.Source, out Outputs) error {
	e.sampling.Lock()
	e.hist, e.armed = out.Histogram, nil
	e.sampling.Unlock()
	e.update(func(s *page.Status) { s.Output = out.Name })
	defer e.startSurveys()()

	t := &tuner{engine: e, changed: out.Changed, nSigma: e.finder.Options().NSigma}
	consumers := []pipeline.Consumer{t}
	if e.ring != nil {
		consumers = append(consumers, pipeline.Func(e.export))
	}
	consumers = append(consumers, pipeline.Clusters{Finder: e.finder, Write: func(v *cluster.View) error {
		if out.Write != nil {
			if err := out.Write(v); err != nil {
				return err
			}
		}
		return e.spare.mark(v)
	}}, pipeline.Func(e.show))
	if out.Histogram != nil {
		consumers = append(consumers, pipeline.Counts{Histogram: out.Histogram})
	}

	var err error
	for r := (&reader{Source: src, engine: e}); err == nil && !r.ended; {
		e.update(func(s *page.Status) { s.State = page.Running })
		if err = e.pipe.Run(ctx, r, consumers...); err != nil || r.ended {
			break
		}
		if t.darkFrames, err = e.train(ctx, r); err == nil && !r.ended {
			err = e.track(out.Histogram)
		}
	}
	return err
}

// track goes on from a pedestal that was just taken.
func (e *Engine) track(h *histogram.Histogram) error {
	e.sampling.Lock()
	defer e.sampling.Unlock()
	if err := e.restart(); err != nil || h == nil {
		return err
	}
	return h.SetPedestal(e.trained)
}

// End closes the account of an acquisition, whose warnings stay on the page until the next, and clears the finder.
func (e *Engine) End(warnings []frame.Warning) error {
	e.update(func(s *page.Status) {
		account := e.source.Stats()
		// A search that did not start, or failed, leaves frames that were read for it.
		s.Frames.Dropped += max(e.before+uint64(account.Delivered), s.Frames.Processed+s.Frames.Dark) - s.Frames.Processed - s.Frames.Dark
		addLosses(&s.Frames, account)
		e.source, s.State, s.Warnings = nil, page.Ended, warnings
	})
	e.sampling.Lock()
	defer e.sampling.Unlock()
	return e.arm()
}

// Warn shows w on the page until the next acquisition begins.
func (e *Engine) Warn(w frame.Warning) {
	e.update(func(s *page.Status) { s.Warnings = monitor.AddNew([]frame.Warning{w}, s.Warnings) })
}

func addLosses(f *page.Frames, s frame.SourceStats) {
	f.Incomplete += uint64(s.Incomplete)
	f.Missing += uint64(s.Missing)
	f.Dropped += uint64(s.Dropped)
	f.Dark += uint64(s.ForcedGain) // they are JUNGFRAU's darks for the other gains
}

func (e *Engine) update(change func(*page.Status)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(&e.status)
}

func (e *Engine) release() {
	if e.finder != nil {
		_ = e.finder.Close()
	}
	if e.pipe != nil {
		e.pipe.Close()
	}
	if e.pixels != nil {
		e.pixels.close()
	}
	e.spare.raw.Release()
	e.finder, e.pipe, e.pixels, e.hist, e.spare, e.offset = nil, nil, nil, nil, latest{}, sums{}
	e.maps.Store(nil)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.latest.raw.Release()
	e.latest, e.probes = latest{}, nil
}

// Close frees the engine, and ends its ring. The page then has nothing more to show.
func (e *Engine) Close() (err error) {
	e.sampling.Lock()
	defer e.sampling.Unlock()
	if e.ring != nil {
		if err = e.ring.Close(); err != nil {
			err = fmt.Errorf("closing ring %s: %w", e.opt.Export.Name, err)
		}
		e.ring = nil
	}
	e.release()
	return err
}
