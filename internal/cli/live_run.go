package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/live"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/pedestal"
)

// A liveRun is a liveJob under way. Each of its acquisitions is a search, as in find, on one engine.
type liveRun struct {
	liveJob
	console *console
	dev     *device.Device
	in      *inputs
	feed    liveFeed
	engine  *live.Engine

	form    frame.Info // that the engine is configured for
	begun   bool       // frames of that form have come
	number  int        // the highest in the folder's names
	last    *search    // its histogram stays open for the page
	summary liveSummary
}

// expectedFrames tells the form of the frames from the pedestal, so that start-up need not wait for the first.
func (r *liveRun) expectedFrames() (info frame.Info, known bool, err error) {
	switch {
	case r.in.darkRun != nil:
		info = r.in.darkRun.Info()
	case r.in.file != "":
		ped, err := pedestal.Load(r.in.file, pedestal.Options{})
		if err != nil {
			return info, false, err
		}
		info = frame.Info{Name: r.in.file, DType: frame.Uint16}
		info.Rows, info.Cols = ped.Shape()
	default:
		return info, false, nil
	}
	// A wrong guess costs only a second start-up.
	switch info.Frames, info.Mask = -1, nil; {
	case info.Detector != "":
	case info.Rows%256 == 0 && info.Cols%1024 == 0:
		info.Detector = detector.Jungfrau
	default:
		info.Detector = detector.Moench
	}
	return info, true, nil
}

// configure does nothing if the engine is ready for such frames.
func (r *liveRun) configure(ctx context.Context, info frame.Info) error {
	was := r.form
	switch sameSize := info.Rows == was.Rows && info.Cols == was.Cols; {
	case info.DType != frame.Uint16:
		return streamError{notRaw(info.Name, info.DType)}
	case sameSize && (info.Detector == detector.Jungfrau) == (was.Detector == detector.Jungfrau) && slices.Equal(info.Mask, was.Mask):
		return nil
	case !sameSize && r.begun:
		return streamError{fmt.Errorf("%s: the frames now have %d×%d pixels, and the pedestal has %d×%d", info.Name, info.Rows, info.Cols, was.Rows, was.Cols)}
	}
	var err error
	if r.in.darkRun != nil && !r.begun {
		err = r.in.trainApart(ctx, info, r.compute.threads, r.console)
	} else if err = r.in.fit(info, r.compute.threads); err == nil && r.begun {
		r.in.pedestal = r.engine.Pedestal() // it may have been retaken
		err = r.in.pedestal.SetMask(r.in.merged)
	}
	if err != nil {
		return err
	}
	r.form = info
	return r.engine.Configure(info, r.in.merged, r.in.pedestal)
}

// acquire takes one acquisition to its end, or to that of ctx, and writes its outputs.
func (r *liveRun) acquire(ctx context.Context, a acquisition) (err error) {
	begun := time.Now()
	if err := r.configure(ctx, a.Info()); err != nil {
		return err
	}
	r.begun, r.in.data = true, a
	var summary *findSummary
	defer func() {
		warnings := a.Stats().Warnings
		if summary != nil {
			warnings = summary.Warnings
		}
		err = cmp.Or(err, r.engine.End(warnings))
		r.console.warn(warnings)
		r.in.darkFrames = 0 // only the first acquisition can begin with those of --dark-frames
	}()
	more, err := r.engine.Begin(ctx, a, a.name)
	if brokenOff(err) {
		r.console.note("%v", err)
		return nil
	} else if err != nil || !more {
		return err
	}
	s, err := r.newSearch(a)
	if err != nil {
		return err
	}
	s.begun = begun
	if summary, err = r.search(ctx, s); summary == nil {
		r.engine.ForgetHistogram()
		s.closeOutputs()
		r.last = nil
		return err
	}
	r.number += len(s.clusters)
	r.summary.Acquisitions++
	r.summary.Last, r.summary.unfinished = summary, r.dir != "" && errors.Is(s.stop, context.Canceled)
	r.tell(a, s, summary)
	return err
}

// newSearch creates the outputs under the next number that is free.
func (r *liveRun) newSearch(a acquisition) (*search, error) {
	if r.last != nil {
		r.last.closeOutputs()
	}
	r.in.pedestal = r.engine.Pedestal()
	for tries := 1; ; tries++ {
		s := &search{findJob: r.named(r.number + 1), engine: r.engine.Finder()}
		s.feed = feed{in: r.in, frames: a, dev: r.dev, pipe: r.engine.Pipeline()}
		s.recorded = s.settings()
		s.recorded["file_name"], s.recorded["file_index"] = a.name, a.index
		s.recorded["pedestal_retaken"] = r.engine.Retaken()
		err := s.createOutputs()
		if err == nil {
			r.last = s
			if s.filling != nil {
				s.filling.settings["pedestal_retaken"] = r.engine.Retaken()
			}
			return s, nil
		}
		s.closeOutputs()
		const mostTries = 1000 // another program may be writing in the folder
		if tries == mostTries || !errors.Is(err, fs.ErrExist) && !errors.Is(err, output.ErrBusy) {
			return nil, err
		}
		r.number++
	}
}

// search returns no summary if there was nothing to search, or if the outputs could not be finished.
func (r *liveRun) search(ctx context.Context, s *search) (*findSummary, error) {
	out := live.Outputs{Name: strings.Join(s.clusters, ""), Write: s.write, Changed: func(changes []live.Change) { r.record(s, changes) }}
	if h := s.filling; h != nil {
		darks := s.in.data.Stats().Delivered // a failed start leaves no s.frames
		if err := h.start(ctx, r.console); brokenOff(err) {
			r.console.note("%v", err)
			return nil, nil
		} else if err != nil {
			if !h.hasRange() && s.in.data.Stats().Delivered == darks { // no frame came to take a range from
				return nil, nil
			}
			return nil, err
		}
		r.hist.Range, out.Histogram = h.Range, h.engine // one axis for all, so that they can be merged
	}
	before := r.engine.Status().Frames.Processed
	s.started = time.Now()
	err := r.engine.Search(ctx, s.frames, out)
	if s.ended = time.Now(); errors.Is(err, context.Canceled) || brokenOff(err) {
		s.stop, err = err, nil
	}
	if err != nil || r.engine.Status().Frames.Processed == before {
		return nil, err
	}
	s.recorded["frame_range"] = [2]int{0, s.in.data.Tell()}
	s.recorded["source"] = s.frames.Stats()
	if err := saveSettings(s); err != nil {
		return nil, err
	}
	summary, err := s.finish()
	if err != nil {
		return nil, err
	}
	summary.FinishSeconds = time.Since(s.ended).Seconds()
	return summary, nil
}

func (r *liveRun) tell(a acquisition, s *search, summary *findSummary) {
	lost := summary.Source
	text := fmt.Sprintf("acquisition %q, index %d: %d frames searched at %.0f frames/s, %d clusters; %d incomplete, %d missing, %d dropped",
		a.name, a.index, summary.Frames, summary.FramesPerSecond, summary.Clusters, lost.Incomplete, lost.Missing, lost.Dropped)
	if brokenOff(s.stop) {
		text += fmt.Sprintf("; it is marked unfinished: %v", s.stop)
	}
	if len(s.clusters) > 0 {
		text += "; wrote " + s.clusters[0]
	}
	r.console.note("%s", text)
}

func (r *liveRun) close() error {
	r.feed.close()
	err := r.engine.Close()
	if r.last != nil {
		r.last.closeOutputs()
	}
	r.in.data = nil // the feed has closed it
	r.in.close()
	return err
}

// named returns the job of the acquisition with that number. No text from the stream has a part in its names.
func (j liveJob) named(number int) findJob {
	job, stem := j.findJob, filepath.Join(j.dir, fmt.Sprintf("acq_%06d", number))
	for _, names := range []*[]string{&job.spectra, &job.hitMaps, &job.masks, &job.hist.outputs} {
		*names = slices.Clone(*names)
		for i, name := range *names {
			(*names)[i] = stem + "_" + name
		}
	}
	if j.dir != "" {
		job.clusters = []string{stem + ".clust"}
	}
	return job
}

func (j liveJob) checkNames() error {
	for _, name := range j.outputs() {
		switch {
		case j.dir == "":
			return usagef("%s needs -o DIR, where each acquisition gets its own", name)
		case name != filepath.Base(name):
			return usagef("%s: give a name with no folder; each acquisition gets %s", name, filepath.Join(j.dir, "acq_NNNNNN_"+filepath.Base(name)))
		}
	}
	return checkOutputs(j.outputs(), nil)
}

var acquisitionName = regexp.MustCompile(`^acq_(\d{1,9})[._]`)

// findNumber goes on from the folder's highest number, and makes sure now that the next can be written.
func (r *liveRun) findNumber() error {
	entries, err := os.ReadDir(r.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if m := acquisitionName.FindStringSubmatch(entry.Name()); m != nil {
			n, _ := strconv.Atoi(m[1])
			r.number = max(r.number, n)
		}
	}
	return checkFiles(r.named(r.number+1).outputs(), nil, false)
}
