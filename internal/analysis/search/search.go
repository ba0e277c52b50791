package search

import (
	"context"
	"maps"
	"sync/atomic"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/table"
	"github.com/photonflow/photonflow/pedestal"
)

// Search is the analysis, around one finder.
type Search struct {
	env    *analysis.Env
	finder *cluster.Finder
	held   *pedestal.Pedestal // the finder has a copy of this one
	ready  *pedestal.Pedestal // the finder is cleared, and starts from this one; nil once it may have searched

	salvages bool
	losses   losses

	run   *analysis.Run
	final atomic.Pointer[cluster.Stats] // from Finish to the next Start
}

// reserve makes room on a GPU for a usual flux, since allocating later would stall it. The finder grows it if need be.
func (s *Search) reserve() error {
	if !s.env.Device.IsGPU() {
		return nil
	}
	const pixelsPerCluster, mostBytes = 64, 32 << 20
	pixels, batch := s.env.Info.Rows*s.env.Info.Cols, s.env.Pipeline.Batch()
	return s.finder.Reserve(batch, min(pixels/pixelsPerCluster, mostBytes/s.env.Format.RecordSize()/batch))
}

// Finder is for the controls and the checks of a live run.
func (s *Search) Finder() *cluster.Finder { return s.finder }

// Describe implements analysis.Describer.
func (s *Search) Describe(run *analysis.Run) error {
	opt := s.finder.Options()
	if s.salvages {
		run.Search["keep_incomplete"] = true
	}
	maps.Copy(run.Search, map[string]any{
		"size": opt.Size, "dtype": opt.DType, "n_sigma": opt.NSigma, "track_noise": opt.TrackNoise,
		"epoch": max(opt.Epoch, 0), "pedestal_window": opt.PedestalWindow, "rows": s.env.Info.Rows, "cols": s.env.Info.Cols,
	})
	if opt.Relock {
		run.Search["relock"] = true
	}
	return nil
}

// Rewind does now what the next Start would have to do, for a run that starts from p.
func (s *Search) Rewind(p *pedestal.Pedestal) error {
	if s.ready == p {
		return nil
	}
	s.final.Store(nil)
	if err := s.finder.ResetSums(); err != nil {
		return err
	}
	if err := s.SetPedestal(p); err != nil {
		return err
	}
	s.ready = p
	return nil
}

// Start implements analysis.Analysis.
func (s *Search) Start(_ context.Context, run *analysis.Run) error {
	err := s.Rewind(run.Pedestal)
	s.run, s.ready = run, nil
	s.losses.reset()
	return err
}

// SetPedestal implements analysis.FrameAnalysis.
func (s *Search) SetPedestal(p *pedestal.Pedestal) error {
	if p != s.held {
		s.held = nil
		if err := s.finder.SetPedestal(p); err != nil {
			return err
		}
		s.held = p
	}
	return s.finder.Restart() // which hands the pedestal to the device now, and not when the first frames are waiting
}

// Submit implements analysis.FrameAnalysis.
func (s *Search) Submit(frames frame.Stack) (finish func() error, err error) {
	write := s.env.Deliver
	if frames.Lost != nil {
		if !s.salvages {
			return nil, setting.Errorf("%s gives frames that have lost rows, which needs %v", s.run.Name, setting.On("keep_incomplete"))
		}
		write = s.losses.withoutEdges(frames.Lost, write)
	}
	s.losses.count(frames)
	return pipeline.Clusters{Finder: s.finder, Write: write}.Submit(frames)
}

// Finish implements analysis.Analysis.
func (s *Search) Finish() (analysis.Report, error) {
	stats, err := s.judge()
	if err != nil {
		return analysis.Report{}, err
	}
	s.final.Store(&stats)
	r := analysis.Report{
		Frames: stats.Frames, Backend: s.finder.Backend(), Threads: s.env.Pipeline.Threads(), Warnings: stats.Warnings,
		Clusters: &stats.Clusters, Keys: map[string]any{"stats": stats},
	}
	if s.salvages {
		s.losses.tell(&r)
	}
	r.Lines.Add("pedestal", "%d dark frames, noise %.1f ADU, drift %+.1f ADU", stats.Pedestal.Frames, stats.Pedestal.MedianNoise, stats.Drift)
	pixels, opt := s.env.Info.Rows*s.env.Info.Cols, s.finder.Options()
	r.Lines.AddIf(stats.MaskedPixels > 0, "masked", "%d of %d pixels", stats.MaskedPixels, pixels)
	r.Lines.AddIf(opt.CommonMode != [2]int{}, "corrected", "the common mode of each block of %d×%d pixels; %d had too few dark ones",
		opt.CommonMode[0], opt.CommonMode[1], stats.BlindBlocks)
	r.Lines.AddIf(opt.Relock, "relocked", "%d times", stats.Relocks)
	return r, nil
}

// Stats returns the finder's, which Finish has kept if the run is over.
func (s *Search) Stats() (cluster.Stats, error) {
	if stats := s.final.Load(); stats != nil {
		return *stats, nil
	}
	return s.judge()
}

func (s *Search) judge() (cluster.Stats, error) {
	stats, err := s.finder.Stats()
	stats.Warnings = s.losses.excuse(stats.Warnings)
	return stats, err
}

// Result implements analysis.Analysis.
func (s *Search) Result(kind *result.Kind) (*result.Result, error) {
	r, err := s.read(kind)
	if stats := s.final.Load(); stats != nil && err == nil {
		r.Title = s.run.Title(stats.Clusters, stats.Frames)
	}
	return r, err
}

func (s *Search) read(kind *result.Kind) (*result.Result, error) {
	info := s.env.Info
	switch kind {
	case Spectrum:
		spectrum, err := s.finder.Spectrum()
		return SpectrumResult(spectrum, table.ADU), err
	case HitMap:
		hits, err := s.finder.HitMap()
		return HitMapResult(hits, info), err
	case Mask:
		stats, err := s.Stats()
		return MaskResult(stats.BadPixels, info), err
	}
	tracked, err := s.finder.TrackedPedestal()
	if err != nil {
		return nil, err
	}
	return PedestalResult(tracked), nil
}

// Close implements analysis.Analysis.
func (s *Search) Close() { _ = s.finder.Close() }
