package pedestal

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/steady"
)

// The flags of a bad pixel. A cluster finder sets NeverQuiet and AlwaysFiring, and a pedestal the others.
const (
	Dead         uint8 = 1 << iota // it has under a tenth of the median noise
	Noisy                          // it has over 3 times the median noise; more, with under about 25 darks
	NeverQuiet                     // tracking finds no sample to follow it by
	AlwaysFiring                   // it is a cluster's centre far more often than photons explain
	WrongGain                      // it was in another gain than the rest in over a tenth of one gain's dark frames
)

const enoughFrames = 100

// Stats says how fit the dark frames were. Masked pixels have no part in it.
type Stats struct {
	Frames       int `json:"frames"`        // used
	PaddedFrames int `json:"padded_frames"` // left out
	// ForcedGainFrames were left out too, with Options.GainBits.
	ForcedGainFrames int     `json:"forced_gain_frames"`
	BlankFrames      int     `json:"blank_frames"` // all zeros, and left out
	MedianNoise      float64 `json:"median_noise"` // ADU
	DeadPixels       int     `json:"dead_pixels"`
	NoisyPixels      int     `json:"noisy_pixels"`
	// GainFrames are those used for G0, G1 and G2. With WrongGainPixels, they are set by Options.AllGains.
	GainFrames      [3]int `json:"gain_frames,omitzero"`
	WrongGainPixels int    `json:"wrong_gain_pixels,omitzero"`
	// TailPixels is how many more pixels have a long tail above their mean than below it, the mark of photons.
	// It is 0 if chance explains the difference.
	TailPixels int `json:"tail_pixels"`
	// SeldomDarkPixels had too few frames with no photon nearby, with Options.Lit.
	SeldomDarkPixels int `json:"seldom_dark_pixels"`
	// CommonMode is the standard deviation, in ADU, of an offset that the pixels of a frame, or of a block, share. It is 0
	// if the pixels' own noise explains what is seen.
	CommonMode float64 `json:"common_mode"`
	// CommonModeShape is the value of the flag --common-mode that fits it best. It is empty if there is no need for one.
	CommonModeShape string `json:"common_mode_shape"`
	// Warnings have the codes few_darks, padded_darks, forced_gain_darks, blank_darks, photons_in_darks,
	// seldom_dark_pixels, dead_pixels, noisy_pixels, wrong_gain_pixels and common_mode.
	Warnings []frame.Warning `json:"-"`
}

// findings are the parts of Stats that a mean and a variance cannot give back.
type findings struct {
	padded, forced, blank, tail, seldomDark int
	commonMode                              float64
	shape                                   string
}

func (p *Pedestal) findings() findings { return p.checked().findings }

// find takes the median noise.
func (p *Pedestal) find(noise float64) findings {
	f := p.prior
	f.padded += p.darks.padded
	f.forced += p.darks.forced
	f.blank += p.darks.blank
	if p.lit { // the tails are of photons that the cleaning could not tell from the pedestal
		f.seldomDark = max(f.seldomDark, p.tailPixels())
	} else {
		f.tail = max(f.tail, p.tailPixels())
	}
	if p.cure.cleaner != nil {
		f.seldomDark = max(f.seldomDark, p.cure.cleaner.SeldomDark())
	}
	if rms, shape := p.sharedShift(noise); rms > f.commonMode {
		f.commonMode, f.shape = rms, string(shape)
	}
	if f.shape == "" && f.commonMode > noise/5 { // a file need not name the shape
		f.shape = string(steady.Frame)
	}
	return f
}

// checks are kept, because they go through all the pixels, and a live run asks for them while frames wait.
type checks struct {
	once     sync.Once
	findings findings
	stats    Stats
	flags    []uint8
	levels   gainLevels

	settling sync.Once
	settled  *Pedestal
}

func (p *Pedestal) checked() *checks {
	p = p.settled()
	c := p.checks
	c.once.Do(func() { p.check(c) })
	return c
}

// Stats checks the training so far.
func (p *Pedestal) Stats() Stats {
	s := p.checked().stats
	s.Warnings = slices.Clone(s.Warnings)
	return s
}

func (p *Pedestal) check(c *checks) {
	flags, noise := p.classify()
	f := p.find(noise)
	s := Stats{
		Frames: p.Frames(), PaddedFrames: f.padded, ForcedGainFrames: f.forced, BlankFrames: f.blank, MedianNoise: noise,
		TailPixels: f.tail, SeldomDarkPixels: f.seldomDark, CommonMode: f.commonMode, CommonModeShape: f.shape,
	}
	c.levels = p.levels()
	if c.levels.wrong != nil {
		s.GainFrames = [3]int{s.Frames, c.levels.frames[1], c.levels.frames[2]}
	}
	for i, wrong := range c.levels.wrong {
		if wrong != 0 && p.live(i) {
			flags[i] = WrongGain
		}
	}
	for _, flag := range flags {
		switch flag {
		case WrongGain:
			s.WrongGainPixels++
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
	warn(s.BlankFrames > 0, "blank_darks",
		"%d of %d dark frames were all zeros and were left out; check the program that wrote them, and the data for more",
		s.BlankFrames, s.BlankFrames+s.Frames)
	warn(s.SeldomDarkPixels > 0, "seldom_dark_pixels",
		"the flux is too high to train on: %d pixels were seldom dark, so their pedestal and "+
			"noise are wrong; train at a lower flux, or with the shutter closed", s.SeldomDarkPixels)
	warn(s.TailPixels > 0, "photons_in_darks",
		"the dark frames seem to hold photons: %d pixels have a one-sided tail, which raises their pedestal and noise and "+
			"loses clusters; take darks with the shutter closed, or give --lit-darks", s.TailPixels)
	warn(s.DeadPixels > 0, "dead_pixels",
		"%d of %d pixels are dead, with next to no noise in the dark frames; mask them", s.DeadPixels, live)
	warn(s.NoisyPixels > 0, "noisy_pixels",
		"%d of %d pixels are noisy, with over 3 times the median noise of %.3g ADU; mask them", s.NoisyPixels, live, s.MedianNoise)
	warn(s.WrongGainPixels > 0, "wrong_gain_pixels",
		"%d of %d pixels were in the wrong gain in the dark frames; correct marks them as bad, and for a search, mask them",
		s.WrongGainPixels, live)
	warn(s.CommonModeShape != "" && (s.TailPixels == 0 || s.CommonMode > s.MedianNoise/5), "common_mode", // photons are shared too
		"the dark frames have a common mode of %.3g ADU against a noise of %.3g ADU, which widens the spectrum's peaks; "+
			"train and search with --common-mode %s", s.CommonMode, s.MedianNoise, s.CommonModeShape)
	c.findings, c.stats, c.flags = f, s, flags
}

// BadPixels returns for each pixel 0, Dead, Noisy or WrongGain. Masked pixels get 0, and so do all with under 2 dark frames.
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
	if len(unmasked) == 0 || p.noiseless {
		return flags, 0
	}
	median = medianOf(unmasked)

	// Few frames scatter the noise of good pixels, so the limits widen. Below half an ADU, noise is rounding.
	n := p.span(p.Frames())
	high := max(median, 0.5) * max(3, 1.5*math.Sqrt(steady.VarianceBound(float64(n-1), 6)))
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
	if p.lit { // cleaning has cut the tails short
		ratio -= 0.5
	}
	var above, below float64
	for i := range p.darks.pixels {
		x := &p.darks.pixels[i]
		if !p.live(i) || x.lo == 0 { // clipping cuts off the low side
			continue
		}
		up, down := float64(x.hi)-x.mean(n), x.mean(n)-float64(x.lo)
		if p.negative {
			up, down = down, up
		}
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

// frameShift compares the variance of the frames' averages with what independent pixels would give.
func (p *Pedestal) frameShift() float64 {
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
	if seen <= chance*steady.VarianceBound(float64(n-1), 5) {
		return 0
	}
	return math.Sqrt((seen - chance) / (1 - 1/live))
}
