package cluster

import (
	"fmt"
	"math"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/steady"
)

func (s *Stats) warn(code, format string, args ...any) {
	s.Warnings = append(s.Warnings, frame.Warning{Code: code, Message: fmt.Sprintf(format, args...)})
}

// warnOfFrames gives the warnings that hold whatever else is wrong.
func (s *Stats) warnOfFrames(c *config, v *monitor.Verdict) {
	s.Warnings = append(s.Warnings, v.WarnOfPadding("false clusters", "search")...)
	if s.SwitchedPixels > 0 {
		s.warn("gain_switched", "%d pixel samples had left gain G0, so the energies of their clusters are not valid; "+
			"lower the flux or the exposure, or mask those pixels if they are always the same", s.SwitchedPixels)
	}
	if s.SaturatedValues > 0 {
		s.warn("saturated_values", "%d values did not fit an int16 and were held at its limit; use int32 records", s.SaturatedValues)
	}
	if blocks := c.blocks * s.Frames; s.BlindBlocks > blocks/1000 {
		s.warn("blind_blocks", "%d of %d blocks had too few dark pixels for an offset, and kept their common mode; "+
			"give --common-mode larger blocks, or lower the flux", s.BlindBlocks, blocks)
	}
}

// warnOfCause names what is wrong between the frames and their pedestal, and not all that follows from it.
func (s *Stats) warnOfCause(c *config, v *monitor.Verdict, found *steady.Findings) {
	if found.LitShare > 0 {
		s.warn("high_flux", "the flux is too high for clusters: %.0f %% or more of the pixels have photons in a frame, so most clusters "+
			"hold several, and the pedestal cannot be followed; lower the flux or the exposure", 100*found.LitShare)
		return
	}
	if s.warnOfSign(c, found) {
		return
	}
	// A large offset makes good pixels look bad, the noise look wrong, and its start look like common mode.
	far, shared := math.Abs(found.Offset.ADU) > v.Noise, found.CommonMode
	// A larger window adds up more of the offset, and so is lit by a smaller one.
	if math.Abs(found.Offset.ADU) <= 3*v.Noise/float64(c.Size) {
		s.warnOfPixels(c)
	}
	s.warnOfTracking(c, v, found.OffsetCure)
	s.warnOfOffset(c, v, found)
	if !far && shared.RMS < v.Noise/2 {
		s.Warnings = append(s.Warnings, v.WarnOfNoise("the cut loses clusters or adds false ones")...)
	}
	switch {
	case shared.Shape != "":
		s.warn("common_mode", "the pixels share a common mode of %.1f ADU rms, against a noise of %.1f ADU, which widens the clusters' totals "+
			"by about %.0f %%; --common-mode %s fits it best", shared.RMS, v.Noise, 100*shared.Widening, shared.Shape)
	case !far:
		s.Warnings = append(s.Warnings, v.WarnOfCommonMode()...)
	}
}

// warnOfSign compares the pixels that lie far on the other side of their pedestal with the clusters.
func (s *Stats) warnOfSign(c *config, found *steady.Findings) (wrong bool) {
	const least = 10
	pulses, clusters := found.DeepPixels-float64(s.NeverQuietPixels), float64(s.Clusters)/float64(s.Frames)
	if pulses*float64(found.Surveys) < least || pulses <= 2*clusters || s.MisfitFrames > 0 && pulses > 0.2*float64(c.pixels()) {
		return false
	}
	goes, cure := "down", "give --negative"
	if c.Negative {
		goes, cure = "up", "leave out --negative"
	}
	s.warn("wrong_sign", "the signal seems to go %s from the pedestal: about %.3g pixels of a frame do, against %.3g clusters that were found; %s",
		goes, pulses, clusters, cure)
	return true
}

func (s *Stats) warnOfPixels(c *config) {
	const mask = "save the bad pixels (--write-mask) and search again with that mask"
	cure := "give --relock if their pedestal has jumped, or " + mask
	if c.Relock {
		cure = mask
	}
	if s.BrightPixels > 0 {
		s.warn("high_flux", "the flux is too high for clusters in spots of %d pixels in all, which are never dark; "+
			"lower it, or mask them. If there is no beam there, their pedestal has jumped: give --relock", s.BrightPixels)
	}
	if s.AlwaysFiringPixels > 0 {
		s.warn("always_firing_pixels", "%d pixels are, or have become, a cluster's centre in most frames, which adds false clusters; %s",
			s.AlwaysFiringPixels, cure)
	}
	if s.NeverQuietPixels > 0 {
		s.warn("never_quiet_pixels", "%d pixels are never quiet, or no longer, so their pedestal is wrong and cannot be followed; %s",
			s.NeverQuietPixels, cure)
	}
	if s.HotPixels > 0 {
		s.warn("hot_pixels", "%d pixels are a cluster's centre over 4 times as often as any of their neighbours, which adds false clusters; "+
			"unless the beam is that fine, %s", s.HotPixels, mask)
	}
}

func (s *Stats) warnOfTracking(c *config, v *monitor.Verdict, cure steady.Shape) {
	const leastQuiet, mostDrift = 0.02, 3
	switch noise := v.Noise; {
	case s.MisfitFrames > 0:
		figures := fmt.Sprintf("%.1f %% of samples quiet, drift %+.1f ADU, ", 100*s.QuietShare, s.Drift)
		s.Warnings = append(s.Warnings, v.WarnOfMisfit(figures, string(cure))...)
	case c.epoch() > 0 && s.QuietShare < leastQuiet:
		s.warn("few_quiet_samples", "only %.2f %% of samples were quiet, too few for the pedestal to follow a drift; "+
			"use a smaller cluster size or a higher n-sigma, or lower the flux", 100*s.QuietShare)
	case noise > 0 && math.Abs(s.Drift) > mostDrift*noise && !c.cure.HasBlocks():
		s.warn("large_drift", "the pedestal drifted by %+.1f ADU, %.1f times the noise, and energies lag such a drift; "+
			"give --common-mode frame, or let the detector settle and take a new dark run", s.Drift, math.Abs(s.Drift)/noise)
	}
}

func (s *Stats) warnOfOffset(c *config, v *monitor.Verdict, found *steady.Findings) {
	o := found.Offset
	if o.ADU == 0 {
		return
	}
	where := "the frames"
	if o.InBlock {
		where = fmt.Sprintf("the readout block at row %d and column %d, at least,", o.Corner[0], o.Corner[1])
	}
	size, cure := float64(c.Size), "--common-mode "+string(found.OffsetCure)
	if s.Pedestal.TailPixels > 0 && o.ADU < 0 {
		cure = "--lit-darks"
	}
	when := monitor.When(o.Earlier)
	s.warn("shifted_energies", when+"the clusters' totals are off by %+.0f ADU, against their noise of %.0f ADU: from about frame %d on, %s "+
		"stayed %.1f ADU from the pedestal; %s corrects that", size*size*o.ADU, size*v.Noise, o.Frame, where, math.Abs(o.ADU), cure)
}
