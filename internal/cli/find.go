package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/pipeline"
)

// findJob is the command line of find.
type findJob struct {
	feedFlags
	finder finderFlags
	hist   histFlags

	clusters, spectra, hitMaps, masks []string
}

func newFindCommand() *cobra.Command {
	var j findJob
	cmd := newCommand("find DATA (--dark DARK | --dark-frames N | --pedestal P.npz)", "Find photon clusters in a run", []string{"DATA"},
		func(cmd *cobra.Command, c *console, args []string) error {
			j.data = args[0]
			return j.runAndReport(cmd.Context(), c)
		})
	cmd.Long = "Find photon clusters in a run: an slsReceiver master or data file, a JUNGFRAU .dat file, a .npy file, or ring://NAME.\n" +
		"The output flags may repeat. The results are the same on every device."
	cmd.Example = "  photonflow find data_master_0.json --dark dark_master_0.json -o run.clust --spectrum run.png"
	fs := cmd.Flags()
	j.pedestal.add(fs)
	fs.VarP(outputsValue(&j.clusters, "OUT.clust"), "output", "o", "write the clusters, and OUT.clust.json beside them")
	j.addOutputs(fs)
	addForce(fs, &j.force)
	j.finder.add(fs)
	j.source.add(fs)
	j.compute.add(fs)
	return cmd
}

// addOutputs adds all but the clusters.
func (j *findJob) addOutputs(fs *pflag.FlagSet) {
	fs.Var(outputsValue(&j.spectra, "S.csv|S.png", ".csv", ".png"), "spectrum", "write the spectrum of the clusters' totals")
	fs.Var(outputsValue(&j.hitMaps, "H.npy|H.png", ".npy", ".png"), "hitmap", "write how often each pixel was a centre")
	fs.Var(outputsValue(&j.masks, "M.npy", ".npy"), "write-mask", "write the bad pixels and those already masked, for --mask")
	fs.Var(outputsValue(&j.hist.outputs, "OUT.npy", ".npy"), "hist", "write a histogram for each pixel, as hist does, and OUT.npy.json beside it")
	j.hist.addAxis(fs, "hist-")
}

func (j findJob) check(c *console) error {
	switch {
	case j.pedestal.sources() != 1:
		return usagef("give exactly one of --dark, --dark-frames and --pedestal")
	case len(j.hist.outputs) > 0 && j.hist.Bins == 0:
		return usagef("--hist needs --hist-bins")
	case len(j.hist.outputs) == 0 && (j.hist.Bins > 0 || j.hist.hasRange()):
		return usagef("--hist-bins and --hist-range need --hist OUT.npy")
	case j.finder.TrackNoise && j.finder.Epoch == cluster.NoTracking:
		c.note("--track-noise has no effect, since --epoch 0 turns tracking off")
	}
	return nil
}

func (j findJob) outputs() []string {
	return slices.Concat(j.spectra, j.hitMaps, j.masks, withSidecars(j.clusters...), withSidecars(j.hist.outputs...))
}

func (j findJob) runAndReport(ctx context.Context, c *console) error {
	s, err := j.run(ctx, c)
	if err != nil {
		return err
	}
	return s.report(c, s, s.lines(), s.SearchSeconds)
}

// A search is a findJob whose files are open.
type search struct {
	findJob
	feed
	host    *Host
	filling *filling // with --hist
	engine  *cluster.Finder
	writers []*cluster.Writer
	results results
	stats   cluster.Stats
	// recorded, if set, are the settings as they were at the start, for a search in which they can change.
	recorded map[string]any
}

// run returns a summary, and no error, also if ctx ends after some frames have been searched.
func (j findJob) run(ctx context.Context, c *console) (*findSummary, error) {
	s := &search{findJob: j, host: c.host, results: results{force: j.force}}
	defer s.close()
	if err := s.open(ctx, c); err != nil {
		return nil, err
	}
	defer j.compute.limit(s.dev, c)()
	if err := s.in.train(ctx, s.pipe, c); err != nil {
		return nil, err
	}
	if err := s.engine.SetPedestal(s.in.pedestal); err != nil {
		return nil, err
	}
	if _, _, err := s.engine.Tracked(); err != nil { // hands the pedestal to the device
		return nil, err
	}

	consumers := []pipeline.Consumer{pipeline.Clusters{Finder: s.engine, Write: s.write}}
	if s.filling != nil {
		if err := s.filling.start(ctx, c); err != nil {
			return nil, err
		}
		consumers = append(consumers, pipeline.Counts{Histogram: s.filling.engine})
	}
	if err := s.feed.run(ctx, c, "find", consumers...); err != nil {
		return nil, err
	}
	summary, err := s.finish()
	if err != nil {
		return nil, err
	}
	summary.FinishSeconds = time.Since(s.ended).Seconds()
	return summary, nil
}

func (s *search) open(ctx context.Context, c *console) (err error) {
	if err := s.check(c); err != nil {
		return err
	}
	if err := s.feed.open(ctx, s.feedFlags, c, s.outputs()); err != nil {
		return err
	}
	opt := s.finder.Options
	opt.PedestalWindow, opt.Mask, opt.Spectrum = s.in.pedestal.Window(), s.in.merged, len(s.spectra) > 0 || s.host.wantsFinder()
	if s.engine, err = s.pipe.NewFinder(opt, len(s.clusters) > 0 || s.host.wantsClusters()); err != nil {
		return err
	}
	return s.createOutputs()
}

func (s *search) createOutputs() (err error) {
	if len(s.hist.outputs) > 0 {
		s.hist.CountType, s.hist.Epoch = frame.Uint32, s.finder.Epoch
		if s.filling, err = newFilling(&s.feed, s.hist, s.force); err != nil {
			return err
		}
	}
	opt, info := s.engine.Options(), s.frames.Info()
	origin := cluster.Origin{Settings: s.settings(), Inputs: s.in.names()}
	for _, path := range s.clusters {
		w, err := cluster.Create(path, cluster.Format{Size: opt.Size, DType: opt.DType}, cluster.WriterOptions{Origin: origin, Force: s.force})
		if err != nil {
			return err
		}
		s.writers = append(s.writers, w)
	}
	title := func() string {
		return fmt.Sprintf("%s: %d clusters of %d×%d in %d frames", printable(filepath.Base(s.data)), s.stats.Clusters, opt.Size, opt.Size, s.stats.Frames)
	}
	return errors.Join(
		s.results.add(s.spectra, func(w io.Writer, path string) error {
			spectrum, err := s.engine.Spectrum()
			if err != nil {
				return err
			}
			return writeSpectrum(w, path, title(), spectrum)
		}),
		s.results.add(s.hitMaps, func(w io.Writer, path string) error {
			hits, err := s.engine.HitMap()
			if err != nil {
				return err
			}
			return writeHitMap(w, path, title(), hits, info)
		}),
		s.results.add(s.masks, func(w io.Writer, _ string) error { return writeMask(w, s.stats.BadPixels, s.in.merged, info) }))
}

// settings are all that decides the clusters, beside the inputs. The device and the batch do not.
func (s *search) settings() map[string]any {
	if s.recorded != nil {
		return s.recorded
	}
	opt, info := s.engine.Options(), s.frames.Info()
	return map[string]any{
		"size": opt.Size, "dtype": opt.DType, "n_sigma": opt.NSigma, "epoch": max(opt.Epoch, 0), "pedestal_window": opt.PedestalWindow,
		"track_noise": opt.TrackNoise, "dark_frames": s.pedestal.darkFrames, "frame_range": s.in.frameRange(),
		"rows": info.Rows, "cols": info.Cols,
	}
}

func (s *search) write(v *cluster.View) error {
	for _, w := range s.writers {
		if err := w.WriteView(v); err != nil {
			return err
		}
	}
	if s.host.wantsClusters() {
		return s.host.Clusters(v)
	}
	return nil
}

// finish writes the outputs, also of a search that was stopped.
func (s *search) finish() (_ *findSummary, err error) {
	if s.stats, err = s.engine.Stats(); err != nil {
		return nil, err
	}
	if err := s.checkCount(s.stats.Frames); err != nil {
		return nil, err
	}
	summary, err := s.summarize()
	if err != nil {
		return nil, err
	}
	if s.host.wantsFinder() {
		if err := s.host.Searched(s.engine); err != nil {
			return nil, err
		}
	}
	if err := s.results.fill(); err != nil {
		return nil, err
	}
	if s.filling != nil {
		if err := s.filling.write(); err != nil {
			return nil, err
		}
	}
	for i, w := range s.writers {
		if err := w.Commit(summary.Finished, summary.Warnings...); err != nil {
			return nil, err
		}
		summary.Outputs = append(summary.Outputs, s.clusters[i], s.clusters[i]+".json")
	}
	for _, w := range s.writers {
		summary.Warnings = joinWarnings(summary.Warnings, w.Warnings())
	}
	if h := s.filling; h != nil {
		names, err := h.commit()
		if err != nil {
			return nil, err
		}
		summary.Histogram, summary.Outputs = &h.sidecar.histContents, append(summary.Outputs, names...)
		summary.Warnings = monitor.AddNew(summary.Warnings, h.sidecar.Warnings) // both check the same frames
	}
	names, err := s.results.commit(summary.Finished)
	summary.Outputs = append(summary.Outputs, names...)
	return summary, err
}

func (s *search) closeOutputs() {
	s.results.abort()
	for _, w := range s.writers {
		_ = w.Close()
	}
	if s.filling != nil {
		s.filling.close()
	}
}

func (s *search) close() {
	s.closeOutputs()
	if s.engine != nil {
		_ = s.engine.Close()
	}
	s.feed.close()
}
