package cli

import (
	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
)

// findSummary is the JSON of find. Its keys are stable.
type findSummary struct {
	Finished      bool `json:"finished"`
	Frames        int  `json:"frames"`
	SkippedFrames int  `json:"skipped_frames"`
	Clusters      int  `json:"clusters"`

	StartupSeconds  float64 `json:"startup_seconds"`
	SearchSeconds   float64 `json:"search_seconds"`
	FinishSeconds   float64 `json:"finish_seconds"`
	FramesPerSecond float64 `json:"frames_per_second"`

	Device     string `json:"device"`
	DeviceName string `json:"device_name"`
	Fallback   string `json:"fallback,omitempty"`
	Backend    string `json:"backend"`
	Threads    int    `json:"threads"`
	Batch      int    `json:"batch"`

	cluster.Origin
	Outputs    []string           `json:"outputs"`
	Source     frame.SourceStats  `json:"source"`
	DarkSource *frame.SourceStats `json:"dark_source,omitempty"`
	Stats      cluster.Stats      `json:"stats"`
	Spectrum   *spectrumSummary   `json:"spectrum,omitempty"`
	Warnings   []frame.Warning    `json:"warnings"`
}

type spectrumSummary struct {
	Bins  int     `json:"bins"`
	Lo    float64 `json:"lo"`
	Hi    float64 `json:"hi"`
	Below uint64  `json:"below"`
	Above uint64  `json:"above"`
}

func (s *search) summarize(finished bool) (*findSummary, error) {
	source, dev := s.in.data.Stats(), s.dev.Info()
	summary := &findSummary{
		Finished: finished, Frames: s.stats.Frames, SkippedFrames: skipped(source), Clusters: s.stats.Clusters,
		Device: dev.ID, DeviceName: dev.Name, Backend: s.engine.Backend(), Threads: s.engine.Options().Threads, Batch: s.pipe.Batch(),
		Origin: cluster.Origin{Settings: s.settings(), Inputs: s.in.names()}, Outputs: []string{}, Source: source, Stats: s.stats,
	}
	if err := s.dev.Fallback(); err != nil {
		summary.Fallback = err.Error()
	}
	var dark frame.SourceStats
	if s.in.darkRun != nil {
		dark = s.in.darkRun.Stats()
		summary.DarkSource = &dark
	}
	summary.Warnings = joinWarnings(dark.Warnings, source.Warnings, s.stats.Warnings)
	if len(s.spectra) == 0 {
		return summary, nil
	}
	spectrum, err := s.engine.Spectrum()
	summary.Spectrum = &spectrumSummary{len(spectrum.Counts), spectrum.Lo, spectrum.Hi, spectrum.Below, spectrum.Above}
	return summary, err
}

func (s *findSummary) lines() (l lines) {
	l.add("frames", "%d searched, %d skipped", s.Frames, s.SkippedFrames)
	l.add("clusters", "%d, %.1f a frame", s.Clusters, float64(s.Clusters)/float64(s.Frames))
	if p := s.Spectrum; p != nil && p.Below+p.Above > 0 {
		l.add("spectrum", "leaves out %d clusters below %v ADU, and %d at %v or above", p.Below, p.Lo, p.Above, p.Hi)
	}
	l.add("pedestal", "%d dark frames, noise %.1f ADU, drift %+.1f ADU", s.Stats.Pedestal.Frames, s.Stats.Pedestal.MedianNoise, s.Stats.Drift)
	l.add("rate", "%.0f frames/s: %.2f s, after %.2f s of start-up", s.FramesPerSecond, s.SearchSeconds, s.StartupSeconds)
	l.add("back end", "%s on %s (%s)", s.Backend, s.Device, s.DeviceName)
	l.addOutputs(s.Outputs)
	return l
}
