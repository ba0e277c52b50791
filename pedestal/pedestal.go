// Package pedestal learns each pixel's dark level and noise from dark frames, and checks that those were fit for it.
//
// The first frames, up to the window, give the exact mean and variance. Each later one enters a moving average over
// the window. The result is the same to the bit on every machine, however the frames are split over calls and threads.
package pedestal

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/photonflow/photonflow/internal/memory"
	"github.com/photonflow/photonflow/internal/padding"
	"github.com/photonflow/photonflow/internal/steady"
	"github.com/photonflow/photonflow/internal/track"
)

// Options are the settings of a pedestal. The zero value has the defaults.
type Options struct {
	// Window is the length of the moving average in frames, 2 to 40 000. 0 means 1000.
	Window int
	// Mask is nil, or has a byte for each pixel. The checks pass over the pixels where it is not 0; the mean and
	// the variance are trained for all.
	Mask []uint8
	// GainBits says that the frames are JUNGFRAU's, so that those taken in forced G1 or G2 can be left out.
	GainBits bool
	// AllGains, with GainBits, learns the means of G1 and G2 from those frames instead, and flags the pixels that are
	// not in their frame's gain.
	AllGains bool
	// GainSetting is that of the frames, as frame.Info has it. It is saved with the pedestal, and changes no value.
	GainSetting string
	// Detector names the detector, as frame.Info does. It is saved with the pedestal, and changes no value.
	Detector string
	// CommonMode, if set, is the rows and columns of the blocks whose offsets are taken from each frame, as
	// cluster.Options has it. The noise is then that of corrected frames, so it is saved with the pedestal.
	CommonMode [2]int
	// Negative says that signals go down from the pedestal. It is saved too.
	Negative bool
	// Lit says that the frames have photons. Only the samples that have none nearby are then used.
	Lit bool
	// Threads is how many threads train. 0 means all cores.
	Threads int
}

// Pedestal is the mean and the variance of each pixel in the dark. Train and Clear must not run at the same time
// as another method; the rest may be called concurrently.
type Pedestal struct {
	rows, cols, window, threads int

	detector string
	gainBits bool
	mask     []uint8
	masked   []int32 // the indices where mask is set
	padding  *padding.Detector

	commonMode    [2]int
	negative, lit bool
	cure          cure

	allGains    bool
	gainSetting string
	gains       gainSums
	known       gainLevels // what came before those sums
	noiseless   bool       // the variance is not known, and is 0

	darks darks // those that Train has taken in
	// Both are nil while the sums of the darks give them exactly: up to the end of the window.
	mean, variance []float64
	frozen         bool // mean and variance may be shared with other pedestals, so training must copy them first
	// What came before those darks, in a pedestal from FromArrays or Load.
	priorFrames int
	prior       findings
	uncounted   bool // their number is not known

	checks *checks // replaced at each change, and shared by clones until then
}

// New returns an untrained pedestal for frames of rows×cols pixels.
func New(rows, cols int, opt Options) (*Pedestal, error) {
	p, err := newPedestal(rows, cols, opt)
	return p, prefix(err)
}

func prefix(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("pedestal: %w", err)
}

func newPedestal(rows, cols int, opt Options) (*Pedestal, error) {
	if opt.Window == 0 {
		opt.Window = track.DefaultWindow
	}
	switch err := cmp.Or(track.CheckShape(rows, cols), track.CheckWindow(opt.Window)); {
	case err != nil:
		return nil, err
	case opt.Threads < 0:
		return nil, fmt.Errorf("%d threads: must be 0 (all cores) or more", opt.Threads)
	}
	p := &Pedestal{
		rows: rows, cols: cols, window: opt.Window, threads: opt.Threads,
		detector: opt.Detector, gainBits: opt.GainBits, checks: new(checks),
		allGains: opt.AllGains && opt.GainBits, gainSetting: opt.GainSetting,
		commonMode: steady.Clip(opt.CommonMode, rows, cols), negative: opt.Negative, lit: opt.Lit,
	}
	if err := new(p.steadyConfig()).Check(); err != nil {
		return nil, err
	}
	if err := p.SetMask(opt.Mask); err != nil {
		return nil, err
	}
	return p, nil
}

// SetMask replaces Options.Mask. Like Train, it must not run at the same time as another method.
func (p *Pedestal) SetMask(mask []uint8) error {
	if mask != nil && len(mask) != p.rows*p.cols {
		return fmt.Errorf("the mask has %d pixels, and the frames have %d×%d", len(mask), p.rows, p.cols)
	}
	if p.padding != nil && slices.Equal(mask, p.mask) {
		return nil
	}
	p.checks = new(checks)
	p.mask, p.masked, p.padding = slices.Clone(mask), nil, padding.New(p.rows*p.cols, mask)
	for i, m := range p.mask {
		if m != 0 {
			p.masked = append(p.masked, int32(i))
		}
	}
	return nil
}

// FromArrays returns a pedestal with a copy of this mean and variance, row by row. Frames is the number of darks
// behind them, or 0 if that is not known.
//
// Further training goes on from these values: a new frame weighs 1/n, where n is the number of frames so far, or
// the window if that is smaller or the number is not known. Within the window, that equals one unbroken training
// to rounding but not to the bit.
func FromArrays(mean, variance []float64, rows, cols, frames int, opt Options) (*Pedestal, error) {
	const bytesPerPixel = 48 // the copies, and the checks
	if err := memory.Check(bytesPerPixel*len(mean), "%d×%d pixels", rows, cols); err != nil {
		return nil, prefix(err)
	}
	p, err := fromArrays(slices.Clone(mean), slices.Clone(variance), rows, cols, frames, opt)
	return p, prefix(err)
}

func fromArrays(mean, variance []float64, rows, cols, frames int, opt Options) (*Pedestal, error) {
	if len(mean) != rows*cols || len(variance) != rows*cols {
		return nil, fmt.Errorf("%d means and %d variances for %d×%d pixels", len(mean), len(variance), rows, cols)
	}
	if frames < 0 || frames == 1 {
		return nil, fmt.Errorf("%d dark frames: must be at least 2, or 0 if not known", frames)
	}
	p, err := newPedestal(rows, cols, opt)
	if err != nil {
		return nil, err
	}
	if err := checkValues(mean, variance, cols); err != nil {
		return nil, err
	}
	p.mean, p.variance, p.priorFrames, p.uncounted = mean, variance, frames, frames == 0
	return p, nil
}

func checkValues(mean, variance []float64, cols int) error {
	for i, m := range mean {
		if !(m >= 0 && m <= math.MaxUint16) {
			return fmt.Errorf("mean %v at row %d, column %d: must be 0 to 65535", m, i/cols, i%cols)
		}
		if v := variance[i]; !(v >= 0) || math.IsInf(v, 0) {
			return fmt.Errorf("variance %v at row %d, column %d: must be finite and not negative", v, i/cols, i%cols)
		}
	}
	return nil
}

// WithValues returns a pedestal with a copy of this mean and variance, such as those that tracking has reached. It
// keeps p's options, its count of dark frames, and what was found in those frames.
func (p *Pedestal) WithValues(mean, variance []float64) (*Pedestal, error) {
	if pixels := p.rows * p.cols; len(mean) != pixels || len(variance) != pixels {
		return nil, fmt.Errorf("pedestal: %d means and %d variances for %d×%d pixels", len(mean), len(variance), p.rows, p.cols)
	}
	if err := checkValues(mean, variance, p.cols); err != nil {
		return nil, prefix(err)
	}
	p = p.settled()
	moved := *p
	moved.priorFrames = p.Frames()
	moved.prior = p.findings()
	moved.known = p.checked().levels
	moved.known.means[0] = nil
	moved.darks, moved.cure, moved.gains = darks{}, cure{}, gainSums{}
	moved.mean, moved.frozen = slices.Clone(mean), true
	sameNoise := slices.Equal(variance, p.variance)
	if !sameNoise || !p.frozen {
		moved.variance = slices.Clone(variance)
	}
	if !sameNoise || p.checked().levels.means[0] != nil { // only those depend on the mean
		moved.checks = new(checks)
	}
	return &moved, nil
}

// Clear forgets all training and keeps the options.
func (p *Pedestal) Clear() {
	p.darks, p.cure, p.mean, p.variance = darks{}, cure{}, nil, nil
	p.gains, p.known, p.noiseless = gainSums{}, gainLevels{}, false
	p.priorFrames, p.prior, p.uncounted = 0, findings{}, false
	p.checks = new(checks)
}

// Clone returns a copy that can be trained on its own.
func (p *Pedestal) Clone() *Pedestal {
	c := *p
	c.darks.pixels = slices.Clone(p.darks.pixels)
	c.darks.survey = p.darks.survey.clone()
	c.cure = p.cure.clone()
	c.gains = p.gains.clone()
	if !p.frozen {
		c.mean, c.variance = slices.Clone(p.mean), slices.Clone(p.variance)
	}
	return &c
}

// Shape returns the size of a frame.
func (p *Pedestal) Shape() (rows, cols int) { return p.rows, p.cols }

// Detector returns Options.Detector, or after Load the file's. It is "" if the detector is not known.
func (p *Pedestal) Detector() string { return p.detector }

// SetDetector replaces Options.Detector.
func (p *Pedestal) SetDetector(name string) { p.detector = name }

// CommonMode returns Options.CommonMode, cut to the size of a frame, or after Load the file's.
func (p *Pedestal) CommonMode() [2]int { return p.commonMode }

// Negative returns Options.Negative, or after Load the file's.
func (p *Pedestal) Negative() bool { return p.negative }

// Window returns the length of the moving average, in frames.
func (p *Pedestal) Window() int { return p.window }

// Frames returns the number of dark frames used. Padded frames are not among them, and nor are the frames behind
// arrays that came without a count.
func (p *Pedestal) Frames() int { return p.priorFrames + p.darks.frames + len(p.cure.held) }

// Mean returns a copy of each pixel's mean in ADU, row by row. It needs at least 2 dark frames.
func (p *Pedestal) Mean() ([]float64, error) {
	p = p.settled()
	return p.values(p.mean, (*pixel).mean)
}

// Variance is like Mean, for the variance in ADU².
func (p *Pedestal) Variance() ([]float64, error) {
	p = p.settled()
	return p.values(p.variance, (*pixel).variance)
}

// Noise is like Mean, for the standard deviation in ADU.
func (p *Pedestal) Noise() ([]float64, error) {
	noise, err := p.Variance()
	for i, v := range noise {
		noise[i] = math.Sqrt(v)
	}
	return noise, err
}

func (p *Pedestal) values(moving []float64, exact func(*pixel, int) float64) ([]float64, error) {
	switch n := p.darks.frames; {
	case moving != nil:
		return slices.Clone(moving), nil
	case n < 2 && p.darks.padded > 0:
		return nil, fmt.Errorf("pedestal: at least 2 dark frames are needed, and %d of the %d given were padded for lost packets",
			p.darks.padded, p.darks.padded+n)
	case n < 2 && p.darks.forced+p.gains.frames[1]+p.gains.frames[2] > 0:
		return nil, fmt.Errorf("pedestal: at least 2 dark frames in gain G0 are needed, and %d were taken in forced G1 or G2",
			p.darks.forced+p.gains.frames[1]+p.gains.frames[2])
	case n < 2:
		return nil, errors.New("pedestal: at least 2 dark frames are needed, and it has " + [...]string{"none", "1"}[n])
	}
	out := make([]float64, len(p.darks.pixels))
	for i := range out {
		out[i] = exact(&p.darks.pixels[i], p.darks.frames)
	}
	return out, nil
}
