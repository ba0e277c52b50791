package pedestal

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/photonflow/photonflow/frame"
)

// The flags of a bad pixel. A pedestal sets the first two, and a cluster finder adds the others.
const (
	Dead         uint8 = 1 << iota // it has under a tenth of the median noise
	Noisy                          // it has over 3 times the median noise; more, with under about 25 darks
	NeverQuiet                     // tracking finds no sample to follow it by
	AlwaysFiring                   // it is a cluster's centre far more often than photons explain
)

const enoughFrames = 100

// Stats says how fit the dark frames were. Masked pixels have no part in it.
type Stats struct {
	Frames       int `json:"frames"`        // used
	PaddedFrames int `json:"padded_frames"` // left out
	// ForcedGainFrames were left out too, with Options.GainBits.
	ForcedGainFrames int     `json:"forced_gain_frames"`
	MedianNoise      float64 `json:"median_noise"` // ADU
	DeadPixels       int     `json:"dead_pixels"`
	NoisyPixels      int     `json:"noisy_pixels"`
	// TailPixels is how many more pixels have a long tail above their mean than below it, the mark of photons.
	// It is 0 if chance explains the difference.
	TailPixels int `json:"tail_pixels"`
	// CommonMode is the standard deviation, in ADU, of an offset that all pixels of a frame share. It is 0 if the
	// pixels' own noise explains what is seen.
	CommonMode float64 `json:"common_mode"`
	// Warnings have the codes few_darks, padded_darks, forced_gain_darks, photons_in_darks, dead_pixels,
	// noisy_pixels and common_mode.
	Warnings []frame.Warning `json:"-"`
}

// findings are the parts of Stats that a mean and a variance cannot give back.
type findings struct {
	padded, forced, tail int
	commonMode           float64
}

func (p *Pedestal) findings() findings {
	return findings{
		padded:     p.prior.padded + p.darks.padded,
		forced:     p.prior.forced + p.darks.forced,
		tail:       max(p.prior.tail, p.tailPixels()),
		commonMode: max(p.prior.commonMode, p.commonMode()),
	}
}

// checks are kept, because they go through all the pixels, and a live run asks for them while frames wait.
type checks struct {
	once  sync.Once
	stats Stats
	flags []uint8
}

func (p *Pedestal) checked() *checks {
	c := p.checks
	c.once.Do(func() { c.stats, c.flags = p.check() })
	return c
}

// Stats checks the training so far.
func (p *Pedestal) Stats() Stats {
	s := p.checked().stats
	s.Warnings = slices.Clone(s.Warnings)
	return s
}

func (p *Pedestal) check() (Stats, []uint8) {
	f := p.findings()
	s := Stats{Frames: p.Frames(), PaddedFrames: f.padded, ForcedGainFrames: f.forced, TailPixels: f.tail, CommonMode: f.commonMode}
	var flags []uint8
	flags, s.MedianNoise = p.classify()
	for _, flag := range flags {
		switch flag {
		case Dead:
			s.DeadPixels++
		case Noisy:
			s.NoisyPixels++
		}
	}

	warn := func(when bool, code, format string, args ...any) {
		if when {
			s.Warnings = append(s.Warnings, frame.Warning{Code: code, Message: fmt.Sprintf(format, args...)})
		}
	}
	live := len(flags) - len(p.masked)
	warn(s.Frames < enoughFrames && !p.uncounted, "few_darks",
		"the pedestal rests on only %d dark frames, so its noise is uncertain and cuts will let false clusters through; "+
			"train on at least %d, better 1000", s.Frames, enoughFrames)
	warn(s.PaddedFrames > 0, "padded_darks",
		"%d of %d dark frames were padded with 0xFFFF for lost packets and were left out; "+
			"check the network and the receiver's buffers", s.PaddedFrames, s.PaddedFrames+s.Frames)
	warn(s.ForcedGainFrames > 0, "forced_gain_darks",
		"%d dark frames were taken in forced gain G1 or G2 and were left out; only G0 is searched, so see that enough are left", s.ForcedGainFrames)
	warn(s.TailPixels > 0, "photons_in_darks",
		"the dark frames seem to hold photons: %d pixels have a one-sided tail, which raises their pedestal and noise and "+
			"loses clusters; take darks with the shutter closed, or turn on noise tracking", s.TailPixels)
	warn(s.DeadPixels > 0, "dead_pixels",
		"%d of %d pixels are dead, with next to no noise in the dark frames; mask them", s.DeadPixels, live)
	warn(s.NoisyPixels > 0, "noisy_pixels",
		"%d of %d pixels are noisy, with over 3 times the median noise of %.3g ADU; mask them", s.NoisyPixels, live, s.MedianNoise)
	warn(s.CommonMode > s.MedianNoise/5, "common_mode",
		"the dark frames have a common mode of %.3g ADU against a noise of %.3g ADU; it is not corrected, and widens the "+
			"spectrum; let the detector settle and check its grounding, or subtract it first", s.CommonMode, s.MedianNoise)
	return s, flags
}

// BadPixels returns for each pixel 0, Dead or Noisy. Masked pixels get 0, and so do all with under 2 dark frames.
func (p *Pedestal) BadPixels() []uint8 { return slices.Clone(p.checked().flags) }

func (p *Pedestal) live(i int) bool { return p.mask == nil || p.mask[i] == 0 }

func (p *Pedestal) classify() (flags []uint8, median float64) {
	flags = make([]uint8, p.rows*p.cols)
	noise, _ := p.Noise() // none if untrained
	unmasked := make([]float64, 0, len(noise))
	for i, x := range noise {
		if p.live(i) {
			unmasked = append(unmasked, x)
		}
	}
	if len(unmasked) == 0 {
		return flags, 0
	}
	median = medianOf(unmasked)

	// Few frames scatter the noise of good pixels, so the limits widen. Below half an ADU, noise is rounding.
	n := p.span(p.Frames())
	high := max(median, 0.5) * max(3, 1.5*math.Sqrt(varianceBound(n, 6)))
	low := -1.0
	switch {
	case n >= 10:
		low = median / 10
	case n >= 6:
		low = 0
	}
	for i, x := range noise {
		switch {
		case !p.live(i):
		case x <= low:
			flags[i] = Dead
		case x > high:
			flags[i] = Noisy
		}
	}
	return flags, median
}

// varianceBound returns the ratio to the true variance that the variance of n normal samples passes as rarely as
// one sample passes z sigma. It is Wilson and Hilferty's approximation of χ².
func varianceBound(n int, z float64) float64 {
	v := 2 / (9 * float64(n-1))
	return math.Pow(1-v+z*math.Sqrt(v), 3)
}

// tailPixels compares how far each pixel went above its mean and below it. Noise is symmetric, so the pixels that
// are lopsided downwards say how many would be lopsided upwards by chance. Unlike a cut in sigmas, this still works
// when there are so many photons that they make up most of the variance.
func (p *Pedestal) tailPixels() int {
	n := p.darks.frames
	if n < 2 {
		return 0
	}
	const rounding = 2 // ADU
	ratio := 2 + 20/float64(n)
	var above, below float64
	for i := range p.darks.pixels {
		x := &p.darks.pixels[i]
		if !p.live(i) || x.lo == 0 { // clipping cuts off the low side
			continue
		}
		up, down := float64(x.hi)-x.mean(n), x.mean(n)-float64(x.lo)
		if up > ratio*down+rounding {
			above++
		} else if down > ratio*up+rounding {
			below++
		}
	}
	// A real sensor has a few odd pixels, and now and then a cosmic ray.
	if above <= 2*below || above-below < float64(len(p.darks.pixels)-len(p.masked))/1000 {
		return 0
	}
	// By Chernoff's bound, a fair coin is this uneven with a chance under exp(-surprise).
	half := (above + below) / 2
	if surprise := above*math.Log(above/half) + below*math.Log(max(below, 1)/half); surprise < 12 {
		return 0
	}
	return int(above - below)
}

// commonMode compares the variance of the frames' averages with what independent pixels would give.
func (p *Pedestal) commonMode() float64 {
	n, live := p.darks.frames, float64(len(p.darks.pixels)-len(p.masked))
	if n < 2 || live < 2 {
		return 0
	}
	var sum float64
	for i := range p.darks.pixels {
		if x := &p.darks.pixels[i]; p.live(i) {
			sum += max(float64(x.squares)/float64(n)-float64(x.mean(n)*x.mean(n)), 0)
		}
	}
	seen, chance := p.darks.spread/float64(n), sum/live/live
	if seen <= chance*varianceBound(n, 5) {
		return 0
	}
	return math.Sqrt((seen - chance) / (1 - 1/live))
}
