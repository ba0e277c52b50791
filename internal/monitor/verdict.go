package monitor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/frame"
)

// A Verdict is what the frames since Reset have shown. Each of its methods returns a warning, or none.
type Verdict struct {
	Frames, PaddedFrames, MisfitFrames int
	Offset, CommonMode                 float64 // in ADU
	Noise                              float64 // the probes' mean as trained, in ADU

	evidence evidence
}

// Verdict judges the frames so far, the unfinished block included.
func (m *Monitor) Verdict() Verdict {
	e := m.evidence
	if e.frames == 0 {
		return Verdict{}
	}
	e.closeBlock(m.probes)
	return Verdict{
		Frames: e.frames, PaddedFrames: e.padded, MisfitFrames: e.misfits,
		Offset: e.worstOffset, CommonMode: e.commonMode(), Noise: m.probes.Noise, evidence: e,
	}
}

// AddNew appends those of more whose code is not among the warnings.
func AddNew(warnings, more []frame.Warning) []frame.Warning {
	known := warnings
	for _, w := range more {
		if !slices.ContainsFunc(known, func(k frame.Warning) bool { return k.Code == w.Code }) {
			warnings = append(warnings, w)
		}
	}
	return warnings
}

const earlier = "before the pedestal was replaced, "

// When returns the start of a warning's text: nothing, unless the pedestal has been replaced since
// the last frames that it tells of.
func When(replaced bool) string {
	if replaced {
		return earlier
	}
	return ""
}

// IsEarlier reports whether w tells only of frames that met an earlier pedestal.
func IsEarlier(w frame.Warning) bool { return strings.HasPrefix(w.Message, earlier) }

func warnIf(when bool, code, format string, args ...any) []frame.Warning {
	if !when {
		return nil
	}
	return []frame.Warning{{Code: code, Message: fmt.Sprintf(format, args...)}}
}

// WarnOfPadding takes what padding leads to, and the verb for what is done to a file.
func (v *Verdict) WarnOfPadding(effect, verb string) []frame.Warning {
	return warnIf(v.PaddedFrames > 0, "padded_frames", "%d of %d frames hold the 0xFFFF padding of a lost packet, which gives %s; "+
		"remove those frames, or %s the receiver's raw files, whose headers mark them", v.PaddedFrames, v.Frames, effect, verb)
}

// WarnOfMisfit tells of frames that are off their pedestal. Figures are quoted before the noise. Shape is the
// value of --common-mode to advise.
func (v *Verdict) WarnOfMisfit(figures, shape string) []frame.Warning {
	by := v.evidence.ofMisfit
	when := When(by.earlier)
	if v.evidence.misfitAtStart {
		return warnIf(true, "dark_mismatch", when+"the dark run does not fit the data: %d of %d frames, the first among them, are off their pedestal "+
			"(%snoise %.1f ADU); take a dark run with the data's settings, just before it, or give --common-mode %s if neighbouring pixels are off alike",
			v.MisfitFrames, v.Frames, figures, by.noise, shape)
	}
	return warnIf(v.MisfitFrames > 0, "lost_lock", when+"the pedestal lost the data after about %d frames: %d of %d frames are off it "+
		"(%snoise %.1f ADU); give --common-mode %s if neighbouring pixels moved alike, and else search with --relock",
		v.evidence.firstMisfit, v.MisfitFrames, v.Frames, figures, by.noise, shape)
}

// WarnOfNoise takes what a wrong noise leads to.
func (v *Verdict) WarnOfNoise(effect string) []frame.Warning {
	e := &v.evidence
	when := When(e.ofNoise.earlier)
	return warnIf(e.noiseMisfits > 0, "noise_mismatch", when+"the dark run does not fit the data: its noise is %.1f ADU, and that of %d of %d frames goes to %.1f ADU, "+
		"so %s; take a dark run with the data's settings", e.ofNoise.noise, e.noiseMisfits, v.Frames, e.worstNoise, effect)
}

// WarnOfCommonMode tells of frames that shift as a whole.
func (v *Verdict) WarnOfCommonMode() []frame.Warning {
	return warnIf(v.CommonMode > v.Noise/5, "common_mode", "the frames shift as a whole by %.1f ADU rms, against a noise of %.1f ADU, which widens the spectrum's peaks; "+
		"give --common-mode frame", v.CommonMode, v.Noise)
}
