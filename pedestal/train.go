package pedestal

import (
	"context"
	"math"
	"slices"
	"sync/atomic"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/memory"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/steady"
	"github.com/photonflow/photonflow/internal/track"
)

const (
	pieceBytes  = 32 << 20 // taken in between looks at the context, and copied from a GPU at once
	pieceFrames = 256
	gainSamples = 256  // pixels by which the gain of a frame is judged
	tilePixels  = 2048 // a thread's job: its state stays in cache through all the frames of a piece
)

// darks sums up the frames that Train has seen.
type darks struct {
	frames, padded, forced, blank int
	pixels                        []pixel
	survey                        survey
	// opening says what the frames so far are like, if they are the first.
	opening opening
	// The mean of the frames' averages, and the sum of their squared deviations, by Welford's method.
	level, spread float64
}

// A pixel's sums run on past the window, for the checks.
type pixel struct {
	sum, squares int64
	lo, hi       uint32
}

func (x *pixel) mean(n int) float64 { return float64(x.sum) / float64(n) }

// variance holds for n up to track.MaxWindow, where the products still fit int64.
func (x *pixel) variance(n int) float64 {
	return float64(int64(n)*x.squares-x.sum*x.sum) / float64(n*n)
}

// Train takes in uint16 dark frames from host or GPU memory. Frames that were padded for a lost packet (512 or more
// unmasked 0xFFFF words in a row) are left out, and counted in Stats. So are frames of zeros among real ones. If ctx
// ends, the frames up to some point have been taken in whole, and the rest not at all.
func (p *Pedestal) Train(ctx context.Context, s frame.Stack) error {
	if err := s.Check(frame.Uint16, p.rows, p.cols); err != nil {
		return prefix(err)
	}
	if err := s.Buffer().Ready().Wait(ctx); err != nil {
		return err
	}
	if err := p.checkMemory(); err != nil {
		return prefix(err)
	}
	if p.frozen {
		p.mean, p.variance, p.frozen = slices.Clone(p.mean), slices.Clone(p.variance), false
	}
	pixels := p.rows * p.cols
	step := min(max(pieceBytes/(2*pixels), 4), pieceFrames, s.Len())
	var landing []uint16
	if s.OnGPU() {
		landing = make([]uint16, step*pixels)
	}
	for from := 0; from < s.Len(); from += step {
		if err := ctx.Err(); err != nil {
			return err
		}
		n := min(step, s.Len()-from) * pixels
		if !s.OnGPU() {
			p.take(raw.As[uint16](s.Bytes())[from*pixels:][:n])
			continue
		}
		if err := device.Copy(device.Wrap(raw.Bytes(landing)), 0, s.Buffer(), s.Offset()+2*from*pixels, 2*n); err != nil {
			return prefix(err)
		}
		p.take(landing[:n])
	}
	return nil
}

// take trains on the frames that lie one after another in data.
func (p *Pedestal) take(data []uint16) {
	p.checks = new(checks)
	pixels := p.rows * p.cols
	frames := make([][]uint16, 0, len(data)/pixels)
	var forced [stages][][]uint16
	for dark := range slices.Chunk(data, pixels) {
		switch {
		case p.padding.Padded(dark):
			p.darks.padded++
		case !p.gainBits || !p.forcedGain(dark):
			frames = p.admit(frames, dark)
			if p.allGains {
				p.noteSwitched(dark)
			}
		case p.allGains:
			stage := p.forcedStage(dark)
			forced[stage] = append(forced[stage], dark)
		default:
			p.darks.forced++
		}
	}
	p.addForced(1, forced[1])
	p.addForced(2, forced[2])
	if p.cleans() {
		p.cleanAndSum(frames)
	} else {
		p.sum(frames)
	}
}

// sum adds frames that are fit to train on.
func (p *Pedestal) sum(frames [][]uint16) {
	p.surveyDarks(frames)
	pixels := p.rows * p.cols
	if p.darks.pixels == nil {
		p.darks.pixels = make([]pixel, pixels)
		for i := range p.darks.pixels {
			p.darks.pixels[i].lo = math.MaxUint16
		}
	}
	if room := p.window - p.darks.frames; p.mean == nil && len(frames) > room {
		p.add(frames[:room])
		frames = frames[room:]
		p.mean, p.variance = p.sofar()
	}
	p.add(frames)
}

// sofar returns the mean and the variance of at least 2 frames that have been summed.
func (p *Pedestal) sofar() (mean, variance []float64) {
	mean, _ = p.values(p.mean, (*pixel).mean)
	variance, _ = p.values(p.variance, (*pixel).variance)
	return mean, variance
}

// forcedGain reports whether most of a sample of the unmasked pixels have a gain bit set. Only a run's frame headers
// say so outright, and .dat files have none.
func (p *Pedestal) forcedGain(dark []uint16) bool {
	votes := 0
	for i := 0; i < len(dark); i += len(dark)/gainSamples | 1 {
		switch {
		case p.mask != nil && p.mask[i] != 0:
		case dark[i]&track.GainBits != 0:
			votes++
		default:
			votes--
		}
	}
	return votes > 0
}

// add sums frames that are all within the window, or all past it.
func (p *Pedestal) add(frames [][]uint16) {
	if len(frames) == 0 {
		return
	}
	pixels := p.rows * p.cols
	totals := make([]atomic.Int64, len(frames))
	parallel.For(p.threads, (pixels+tilePixels-1)/tilePixels, func(_, tile int) {
		from := tile * tilePixels
		to := min(from+tilePixels, pixels)
		state := p.darks.pixels[from:to]
		f := 0
		for ; f+2 <= len(frames); f += 2 {
			a, b := addPair(state, frames[f][from:], frames[f+1][from:])
			totals[f].Add(a)
			totals[f+1].Add(b)
		}
		if f < len(frames) {
			totals[f].Add(addOne(state, frames[f][from:]))
		}
		if p.mean != nil {
			for f, dark := range frames {
				fold(p.mean[from:to], p.variance[from:to], dark[from:to], p.span(p.priorFrames+p.darks.frames+f+1))
			}
		}
	})
	for f, dark := range frames {
		total := totals[f].Load()
		for _, i := range p.masked {
			total -= int64(dark[i])
		}
		p.darks.count(float64(total) / float64(max(pixels-len(p.masked), 1)))
	}
}

// span returns over how many frames the pedestal averages once it has n.
func (p *Pedestal) span(n int) int {
	if p.uncounted {
		return p.window
	}
	return min(n, p.window)
}

func (d *darks) count(average float64) {
	d.frames++
	delta := average - d.level
	d.level += delta / float64(d.frames)
	d.spread += float64(delta * (average - d.level))
}

// addOne adds a frame to the state and returns the frame's total.
func addOne(state []pixel, a []uint16) (total int64) {
	a = a[:len(state)]
	for i := range state {
		s, x := &state[i], uint32(a[i])
		total += int64(x)
		s.sum += int64(x)
		s.squares += int64(x * x)
		s.lo, s.hi = min(s.lo, x), max(s.hi, x)
	}
	return total
}

// addPair is addOne for two frames, with half the loads and stores of the state.
func addPair(state []pixel, a, b []uint16) (totalA, totalB int64) {
	a, b = a[:len(state)], b[:len(state)]
	for i := range state {
		s, x, y := &state[i], uint32(a[i]), uint32(b[i])
		totalA += int64(x)
		totalB += int64(y)
		s.sum += int64(x + y)
		s.squares += int64(x*x) + int64(y*y)
		// A new extreme is rare, so these branches are well predicted.
		if x < s.lo || y < s.lo {
			s.lo = min(x, y)
		}
		if x > s.hi || y > s.hi {
			s.hi = max(x, y)
		}
	}
	return totalA, totalB
}

// fold takes in a frame as an epoch of one, in which every pixel is quiet. It is track.Fold with k = 1, bit for bit,
// but stays in float64, where the integers are exact.
func fold(mean, variance []float64, dark []uint16, window int) {
	mean, variance = mean[:len(dark)], variance[:len(dark)]
	n := float64(window)
	for i, x := range dark {
		m, v := mean[i], variance[i]
		base := float64(int32(m + 0.5)) // a mean is not negative, so this is the floor
		d, f := float64(x)-base, m-base
		d1 := d - f
		step, d2 := d1/n, float64(d*d)-float64(f*(d+d1))
		if v = v + (d2-v)/n - float64(step*step); v <= 0 {
			v = 0
		}
		mean[i], variance[i] = m+step, v
	}
}

// checkMemory refuses, before the first frame, what training would allocate bit by bit.
func (p *Pedestal) checkMemory() error {
	if p.darks.pixels != nil || p.cure.held != nil {
		return nil
	}
	bytes := 80 // for each pixel, with the checks and a copy of the results
	if p.gainBits {
		bytes += 48 // the sums of two more gains
	}
	if p.lit || p.commonMode != [2]int{} {
		bytes += steady.CleanerBytes
	}
	return memory.Check(bytes*p.rows*p.cols, "the sums of %d×%d pixels", p.rows, p.cols)
}
