package pedestal

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/track"
)

const stages = 3 // G0, G1 and G2

// gainSums are what Options.AllGains learns beside the pedestal of G0.
type gainSums struct {
	frames [stages]int // of G1 and G2; darks counts those of G0
	// For G1 and G2 they have the words that were in their frame's gain. For G0 they have those that were not, which
	// are rare, and which darks has summed with the rest.
	pixels [stages][]wordSum
}

type wordSum struct{ sum, count int64 }

func (g gainSums) clone() gainSums {
	for stage := range g.pixels {
		g.pixels[stage] = slices.Clone(g.pixels[stage])
	}
	return g
}

// gainLevels are the pedestals of all gains. They are never changed.
type gainLevels struct {
	frames [stages]int
	means  [stages][]float64 // nil for a gain that has none; that of G0 is then the pedestal's mean
	// wrong is nil, or has bit g set at the pixels that were not in gain g when their frames were.
	wrong []uint8
}

// forcedStage returns the gain that most of a sample of the pixels have, of a frame that is not in G0.
func (p *Pedestal) forcedStage(dark []uint16) int {
	var codes [4]int
	for i := 0; i < len(dark); i += len(dark)/gainSamples | 1 {
		if p.live(i) {
			codes[dark[i]>>14]++
		}
	}
	if codes[3] > codes[1] {
		return 2
	}
	return 1
}

func (p *Pedestal) sumsOf(stage int) []wordSum {
	if p.gains.pixels[stage] == nil {
		p.gains.pixels[stage] = make([]wordSum, p.rows*p.cols)
	}
	return p.gains.pixels[stage]
}

// addForced sums the frames that were taken in G1 or in G2.
func (p *Pedestal) addForced(stage int, frames [][]uint16) {
	if len(frames) == 0 {
		return
	}
	p.gains.frames[stage] += len(frames)
	code := [stages]uint16{1: 0x4000, 2: 0xC000}[stage]
	sums := p.sumsOf(stage)
	parallel.For(p.threads, (len(sums)+tilePixels-1)/tilePixels, func(_, tile int) {
		from := tile * tilePixels
		state := sums[from:min(from+tilePixels, len(sums))]
		for _, dark := range frames {
			for i, word := range dark[from:][:len(state)] {
				// Both ends of the ADC's range are no measurement.
				if adc := word - code; adc > 0 && adc < 1<<14-1 {
					state[i].sum += int64(adc)
					state[i].count++
				}
			}
		}
	})
}

// noteSwitched sums the words of a frame of G0 that are in another gain.
func (p *Pedestal) noteSwitched(dark []uint16) {
	const atOnce = 256
	for from := 0; from < len(dark); from += atOnce {
		words := dark[from:min(from+atOnce, len(dark))]
		if !track.AnyGainBit(raw.Bytes(words)) {
			continue
		}
		for i, word := range words {
			if word&track.GainBits != 0 {
				s := &p.sumsOf(0)[from+i]
				s.sum += int64(word)
				s.count++
			}
		}
	}
}

// levels returns those that were at hand, replaced by what has been learned since.
func (p *Pedestal) levels() gainLevels {
	l := p.known
	if !p.allGains {
		return l
	}
	l.wrong = slices.Clone(l.wrong)
	if l.wrong == nil {
		l.wrong = make([]uint8, p.rows*p.cols)
	}
	if p.darks.frames > 0 {
		l.means[0] = p.unswitchedMean(l.wrong)
	}
	for stage := 1; stage < stages; stage++ {
		frames := int64(p.gains.frames[stage])
		if frames == 0 {
			continue
		}
		l.frames[stage], l.means[stage] = int(frames), make([]float64, p.rows*p.cols)
		for i, s := range p.gains.pixels[stage] {
			l.means[stage][i] = float64(s.sum) / float64(s.count)
			l.wrong[i] &^= 1 << stage
			if oftenWrong(frames-s.count, frames) {
				l.wrong[i] |= 1 << stage
			}
		}
	}
	return l
}

// oftenWrong allows for a cosmic ray, and for modules that change their gain a few frames apart.
func oftenWrong(wrong, frames int64) bool { return wrong > frames/10 }

// unswitchedMean returns the mean of G0 without the words of other gains, and flags the pixels that often had those.
// It is nil if there were none.
func (p *Pedestal) unswitchedMean(wrong []uint8) []float64 {
	mean, err := p.Mean()
	if p.gains.pixels[0] == nil || err != nil {
		return nil
	}
	frames := int64(p.darks.frames)
	for i, s := range p.gains.pixels[0] {
		if s.count == 0 {
			continue
		}
		if oftenWrong(s.count, frames) || p.cleans() { // the sums of cleaned frames cannot be taken apart
			wrong[i] |= 1
		}
		mean[i] = math.NaN()
		if s.count < frames && !p.cleans() {
			mean[i] = float64(p.darks.pixels[i].sum-s.sum) / float64(frames-s.count)
		}
	}
	return mean
}

// Means returns a copy of each pixel's mean in G0, G1 and G2, in ADU. That of a gain with no dark frames is nil. Only
// the words that were in their frame's gain count, and a pixel that had none is NaN.
func (p *Pedestal) Means() (means [3][]float64, err error) {
	for stage, plane := range p.checked().levels.means {
		means[stage] = slices.Clone(plane)
	}
	if means[0] == nil {
		means[0], err = p.Mean()
	}
	return means, err
}

// KeepGainsOf gives p the means of G1 and G2 that an earlier pedestal has, and the pixels that were
// in the wrong gain there. A gain that p has dark frames of keeps its own. So G0 can be retaken alone.
func (p *Pedestal) KeepGainsOf(earlier *Pedestal) error {
	if earlier.rows != p.rows || earlier.cols != p.cols {
		return fmt.Errorf("pedestal: it has %d×%d pixels, and the earlier one %d×%d",
			p.rows, p.cols, earlier.rows, earlier.cols)
	}
	old, known := earlier.checked().levels, p.known
	known.wrong = make([]uint8, p.rows*p.cols)
	copy(known.wrong, p.known.wrong)
	for stage := 1; stage < stages; stage++ {
		if known.means[stage] != nil {
			continue
		}
		known.means[stage], known.frames[stage] = old.means[stage], old.frames[stage]
		for i, wrong := range old.wrong {
			known.wrong[i] |= wrong & (1 << stage)
		}
	}
	p.known, p.checks = known, new(checks)
	return nil
}

// ForcedFrames returns the number of dark frames that Options.AllGains has used for G1 and G2.
func (p *Pedestal) ForcedFrames() int { return p.gains.frames[1] + p.gains.frames[2] }

// GainSetting returns Options.GainSetting, or after Load the file's.
func (p *Pedestal) GainSetting() string { return p.gainSetting }

// FromMeans is FromArrays for the means of JUNGFRAU's gains, which may be NaN. Those of G1 and G2 may be nil. So may
// the variance of G0, and the pedestal then serves to convert frames, but not to search them.
func FromMeans(means [3][]float64, variance []float64, rows, cols int, opt Options) (*Pedestal, error) {
	if means[0] == nil {
		return nil, errors.New("pedestal: it has no mean in G0")
	}
	var known gainLevels
	for stage, plane := range means {
		if plane != nil && len(plane) != rows*cols {
			return nil, fmt.Errorf("pedestal: %d means in G%d for %d×%d pixels", len(plane), stage, rows, cols)
		}
		known.means[stage] = unlessAllNaN(slices.Clone(plane))
	}
	mean := slices.Clone(means[0])
	for i, m := range mean {
		if math.IsNaN(m) {
			mean[i] = 0
		}
	}
	noiseless := variance == nil
	if noiseless {
		variance = make([]float64, len(mean))
	}
	p, err := fromArrays(mean, slices.Clone(variance), rows, cols, 0, opt)
	if err != nil {
		return nil, prefix(err)
	}
	known.means[0] = slices.Clone(means[0])
	p.known, p.noiseless = known, noiseless
	return p, nil
}

func unlessAllNaN(plane []float64) []float64 {
	if slices.ContainsFunc(plane, func(x float64) bool { return !math.IsNaN(x) }) {
		return plane
	}
	return nil
}
