package cluster

import (
	"fmt"
	"math"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/pedestal"
)

// Stats is what a finder has seen since ResetSums, and what is suspect in it.
type Stats struct {
	Frames   int `json:"frames"`
	Clusters int `json:"clusters"`

	PaddedFrames    int `json:"padded_frames"`    // frames with a lost packet filled in
	SaturatedValues int `json:"saturated_values"` // int16 values that did not fit, in the records collected
	SwitchedPixels  int `json:"switched_pixels"`  // samples that had left gain G0, with Options.GainBits

	QuietShare   float64 `json:"quiet_share"`   // of unmasked samples: those that the pedestal can follow
	Drift        float64 `json:"drift"`         // mean of the tracked pedestal less the trained, in ADU
	Offset       float64 `json:"offset"`        // largest mean distance of 64 frames from their pedestal, in ADU
	MisfitFrames int     `json:"misfit_frames"` // frames that were far off their pedestal
	CommonMode   float64 `json:"common_mode"`   // rms of the shift that a frame's pixels share, in ADU

	NeverQuietPixels   int `json:"never_quiet_pixels"`
	AlwaysFiringPixels int `json:"always_firing_pixels"`
	// BadPixels has, for each unmasked pixel, those of package pedestal's four flags that apply. It is a mask.
	BadPixels []uint8 `json:"-"`

	Pedestal pedestal.Stats `json:"pedestal"`
	// Warnings are the pedestal's and then the finder's own. Clean data gives none.
	Warnings []frame.Warning `json:"-"`
}

// Stats returns the statistics of all frames submitted since ResetSums.
func (f *Finder) Stats() (Stats, error) {
	var (
		s       Stats
		verdict monitor.Verdict
		trained *pedestal.Pedestal
		start   *origin // nil unless the finder is tracking
	)
	moment := snapshot{
		locked: func() error {
			trained = f.shareTrained()
			if f.tracking {
				start = f.origin
			}
			return nil
		},
		counted: func() {
			verdict = f.monitor.Verdict()
			s.Clusters, s.SwitchedPixels = f.monitor.clusters, f.monitor.switched
			s.SaturatedValues = int(f.monitor.saturated.Load())
		},
	}
	room, _ := f.statsRoom.Get().(*statsPlanes)
	if room == nil {
		n := f.cfg.pixels()
		room = &statsPlanes{sums{hits: mapped[uint64](n), quiet: mapped[uint64](n), earlier: mapped[uint64](n)}, mapped[float64](n)}
	}
	defer f.statsRoom.Put(room)
	moment.planes = map[plane][]byte{
		hitsPlane: raw.Bytes(room.hits), quietPlane: raw.Bytes(room.quiet), earlierPlane: raw.Bytes(room.earlier), meanPlane: raw.Bytes(room.mean),
	}
	if err := f.take(&moment); err != nil {
		return Stats{}, err
	}

	s.Frames, s.PaddedFrames, s.MisfitFrames = verdict.Frames, verdict.PaddedFrames, verdict.MisfitFrames
	s.Offset, s.CommonMode = verdict.Offset, verdict.CommonMode
	s.Pedestal, s.BadPixels = trained.Stats(), trained.BadPixels()
	s.Warnings = slices.Clone(s.Pedestal.Warnings)
	if s.Frames == 0 {
		return s, nil
	}
	if start != nil {
		s.Drift = drift(f.cfg, start.mean, room.mean)
	}
	s.judgePixels(f.cfg, room.sums)
	s.warnOfFrames(&verdict)
	s.warnOfPedestal(f.cfg, &verdict)
	return s, nil
}

// statsPlanes are the copies that Stats judges.
type statsPlanes struct {
	sums
	mean []float64
}

// drift returns how far the unmasked pixels' pedestals have moved, on average.
func drift(c *config, start, now []float64) float64 {
	var sum, live float64
	for i := range now {
		if !c.masked(i) {
			sum = sum + now[i] - start[i]
			live++
		}
	}
	return sum / live
}

func (s *Stats) judgePixels(c *config, sums sums) {
	var quiet, lately uint64
	live := 0
	for i, n := range sums.quiet {
		if !c.masked(i) {
			quiet, lately, live = quiet+n, lately+n-sums.earlier[i], live+1
		}
	}
	s.QuietShare = float64(quiet) / float64(live) / float64(s.Frames)
	if s.BadPixels == nil {
		s.BadPixels = make([]uint8, c.pixels())
	}

	// With fewer frames or quiet samples than this, a good pixel could pass either test by chance.
	const enoughFrames, enoughQuiet = 32, 30
	// A pixel may go bad at any time, so it is judged by its last lap or two.
	recent := s.Frames - max(s.Frames/lapFrames-1, 0)*lapFrames
	// A photon can lift a pixel that is far too low to just about its pedestal, so "never" has some slack.
	const rarely = 20
	usual := lately / uint64(live)
	stuck := func(i int) bool {
		return usual >= enoughQuiet && sums.quiet[i]-sums.earlier[i] <= usual/rarely && !c.masked(i)
	}
	excused := make([]bool, c.pixels()) // a firing pixel keeps its whole window lit; masking it cures them all
	often := 2*s.Clusters/live + recent/2
	for i, hits := range sums.hits {
		firing := 2*int(hits) > s.Frames || int(hits) > often && stuck(i)
		if s.Frames < enoughFrames || !firing {
			continue
		}
		s.BadPixels[i] |= pedestal.AlwaysFiring
		s.AlwaysFiringPixels++
		x, y, half := i%c.cols, i/c.cols, c.Size/2
		for row := max(y-half, 0); row <= min(y+half, c.rows-1); row++ {
			for col := max(x-half, 0); col <= min(x+half, c.cols-1); col++ {
				excused[row*c.cols+col] = true
			}
		}
	}
	for i := range sums.quiet {
		if stuck(i) && !excused[i] {
			s.BadPixels[i] |= pedestal.NeverQuiet
			s.NeverQuietPixels++
		}
	}
}

func (s *Stats) warn(code, format string, args ...any) {
	s.Warnings = append(s.Warnings, frame.Warning{Code: code, Message: fmt.Sprintf(format, args...)})
}

func (s *Stats) warnOfFrames(v *monitor.Verdict) {
	s.Warnings = append(s.Warnings, v.WarnOfPadding("false clusters", "search")...)
	if s.SwitchedPixels > 0 {
		s.warn("gain_switched", "%d pixel samples had left gain G0, so the energies of their clusters are not valid; "+
			"lower the flux or the exposure, or mask those pixels if they are always the same", s.SwitchedPixels)
	}
	if s.SaturatedValues > 0 {
		s.warn("saturated_values", "%d values did not fit an int16 and were held at its limit; use int32 records", s.SaturatedValues)
	}
	if s.AlwaysFiringPixels > 0 {
		s.warn("always_firing_pixels", "%d pixels are, or have become, a cluster's centre in most frames, which adds false clusters; "+
			"save the bad pixels (--write-mask) and search again with that mask", s.AlwaysFiringPixels)
	}
	if s.NeverQuietPixels > 0 {
		s.warn("never_quiet_pixels", "%d pixels are never quiet, or no longer, so their pedestal is wrong and cannot be followed; "+
			"save the bad pixels (--write-mask) and search again with that mask, or take new darks if they are a whole region", s.NeverQuietPixels)
	}
}

func (s *Stats) warnOfPedestal(c *config, v *monitor.Verdict) {
	const leastQuiet, mostDrift = 0.02, 3
	switch noise := v.Noise; {
	case s.MisfitFrames > 0:
		s.Warnings = append(s.Warnings, v.WarnOfMisfit(fmt.Sprintf("%.1f %% of samples quiet, drift %+.1f ADU, ", 100*s.QuietShare, s.Drift))...)
	case c.epoch() > 0 && s.QuietShare < leastQuiet:
		s.warn("few_quiet_samples", "only %.2f %% of samples were quiet, too few for the pedestal to follow a drift; "+
			"use a smaller cluster size or a higher n-sigma, or lower the flux", 100*s.QuietShare)
	case noise > 0 && math.Abs(s.Drift) > mostDrift*noise:
		s.warn("large_drift", "the pedestal drifted by %+.1f ADU, %.1f times the noise, and energies lag such a drift; "+
			"let the detector settle, and take a new dark run", s.Drift, math.Abs(s.Drift)/noise)
	}
	s.Warnings = slices.Concat(s.Warnings, v.WarnOfNoise("the cut loses clusters or adds false ones"), v.WarnOfCommonMode())
}
