package cli

import "github.com/photonflow/photonflow/cluster"

// findSummary is the JSON of find. Its keys are stable.
type findSummary struct {
	feedSummary
	Clusters      int     `json:"clusters"`
	SearchSeconds float64 `json:"search_seconds"`
	cluster.Origin
	Stats     cluster.Stats    `json:"stats"`
	Spectrum  *spectrumSummary `json:"spectrum,omitempty"`
	Histogram *histContents    `json:"histogram,omitempty"`
}

type spectrumSummary struct {
	Bins  int     `json:"bins"`
	Lo    float64 `json:"lo"`
	Hi    float64 `json:"hi"`
	Below uint64  `json:"below"`
	Above uint64  `json:"above"`
}

func summarizeSpectrum(s cluster.Spectrum) *spectrumSummary {
	return &spectrumSummary{len(s.Counts), s.Lo, s.Hi, s.Below, s.Above}
}

func (s *search) summarize() (*findSummary, error) {
	summary := &findSummary{
		feedSummary: s.summary(s.stats.Frames, s.engine.Backend(), s.engine.Options().Threads),
		Clusters:    s.stats.Clusters, SearchSeconds: s.ended.Sub(s.started).Seconds(),
		Origin: cluster.Origin{Settings: s.settings(), Inputs: s.in.names()}, Stats: s.stats,
	}
	summary.Warnings = joinWarnings(summary.Warnings, s.stats.Warnings)
	if len(s.spectra) == 0 {
		return summary, nil
	}
	spectrum, err := s.engine.Spectrum()
	summary.Spectrum = summarizeSpectrum(spectrum)
	return summary, err
}

func (s *findSummary) lines() (l lines) {
	l.add("frames", "%d searched, %d skipped", s.Frames, s.SkippedFrames)
	l.add("clusters", "%d, %.1f a frame", s.Clusters, float64(s.Clusters)/float64(s.Frames))
	if p := s.Spectrum; p != nil && p.Below+p.Above > 0 {
		l.add("spectrum", "leaves out %d clusters below %v ADU, and %d at %v or above", p.Below, p.Lo, p.Above, p.Hi)
	}
	l.add("pedestal", "%d dark frames, noise %.1f ADU, drift %+.1f ADU", s.Stats.Pedestal.Frames, s.Stats.Pedestal.MedianNoise, s.Stats.Drift)
	if s.Histogram != nil {
		s.Histogram.describe(&l)
	}
	return l
}
