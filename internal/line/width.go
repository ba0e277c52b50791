package line

import "math"

// A peak is the top of a line, and the points on either side where it has fallen to half.
type peak struct{ left, top, right float64 }

func (p peak) width() float64 { return p.right - p.left }

// fwhm is the width without what the bins add. They blur twice, each time with a variance of 1/12: when they are
// filled, and when their counts are spread over them again.
func (p peak) fwhm() float64 {
	const blur = 8 * math.Ln2 * 2 / 12 // as a squared FWHM
	return math.Sqrt(max(p.width()*p.width()-blur, 1))
}

// measurePeak returns the peak that start is on. The right smoothing depends on the width, so a rough width comes first.
func (s *spectrum) measurePeak(start float64) (peak, bool) {
	p, ok := s.roughPeak(start)
	if !ok {
		return peak{}, false
	}
	// A continuum that a threshold cuts off has a top too, but right at its low edge.
	if p.right-p.top > 5*(p.top-p.left) {
		return peak{}, false
	}
	for range 2 {
		sigma := s.smoothing(p)
		level := func(x float64) float64 { return s.smoothed(x, sigma) }
		if p, ok = s.halfMaximum(level, p.top, sigma/3); !ok {
			return peak{}, false
		}
	}
	return p, s.standsOut(p)
}

// roughPeak uses a moving average, with enough counts in it that noise does not pass for a fall to half.
func (s *spectrum) roughPeak(start float64) (peak, bool) {
	around := max(s.energy(start)/4, 2)
	nearby := s.sum(start-around, start+around)
	// The second term bridges the gaps that whole totals leave in bins finer than 1 ADU.
	enough := max(1.5*math.Pow(nearby, 2.0/3), nearby/32)
	radius := 0.5
	for radius < min(around, s.bins) && s.sum(start-radius, start+radius) < enough {
		radius *= 1.25
	}
	level := func(x float64) float64 { return s.mean(x-radius, x+radius) }
	return s.halfMaximum(level, start, max(radius/2, 0.5))
}

// halfMaximum follows a curve from start, in steps, until it has fallen to half of its top on both sides.
// It returns false if the axis ends first.
func (s *spectrum) halfMaximum(level func(x float64) float64, start, step float64) (peak, bool) {
	top, height := start, level(start)
	walk := func(step float64) (crossing float64, ok bool) {
		before := height
		for x := top + step; x >= 0 && x <= s.bins; x += step {
			now := level(x)
			if now > height {
				top, height = x, now
			}
			if now < height/2 {
				return x - step*(height/2-now)/(before-now), true
			}
			before = now
		}
		return 0, false
	}
	// The first walk only looks for a higher top. The second may find one too, so the right side comes last.
	walk(step)
	left, hasLeft := walk(-step)
	right, hasRight := walk(step)
	return peak{left, top, right}, hasLeft && hasRight
}

// smoothing returns the sigma to smooth a peak with.
func (s *spectrum) smoothing(p peak) float64 {
	// Noise falls as 1/√(counts·sigma), and the error on a line that is not Gaussian grows as sigma⁴.
	sigma := 0.5 * p.width() * math.Pow(max(s.sum(p.left, p.right), 1), -1.0/9)
	// What lies beyond the axis is not known, and must not be taken for empty.
	room := min(p.left, s.bins-p.right)
	sigma = min(sigma, max(room/2.5, sigma/4))
	// Any less would show the steps between the bins.
	return max(sigma, 0.6)
}

// A smoothed value is made from cells of a third of sigma, out to 4 sigma on each side.
const cellsInSigma, sideCells = 3, 12

var cellWeights = func() (weights [2*sideCells + 1]float64) {
	for i := range weights {
		z := float64(i-sideCells) / cellsInSigma
		weights[i] = math.Exp(-z * z / 2)
	}
	return weights
}()

// smoothed returns the counts in a bin at x, from a Gaussian fitted to the counts within a few sigma of it.
//
// A weighted average would widen the line. This does not: a Gaussian line times Gaussian weights is a Gaussian again,
// which its sum, mean and variance describe in full, and at x, where the weight is 1, it equals the line.
func (s *spectrum) smoothed(x, sigma float64) float64 {
	cell := sigma / cellsInSigma
	var sum, moment, square float64 // over distances in cells
	below := s.sumBelow(x - (sideCells+0.5)*cell)
	for i, weight := range cellWeights {
		distance := float64(i - sideCells)
		next := s.sumBelow(x + (distance+0.5)*cell)
		count := weight * (next - below)
		sum += count
		moment += count * distance
		square += count * distance * distance
		below = next
	}
	if !(sum > 0) {
		return 0
	}
	mean := moment / sum
	variance := max(square/sum-mean*mean, 0.25) // a lone count has none
	return sum / cell * math.Exp(-mean*mean/(2*variance)) / math.Sqrt(2*math.Pi*variance)
}

// standsOut reports whether a peak has more counts than its flanks by more than chance would give it.
func (s *spectrum) standsOut(p peak) bool {
	const sigmas = 4.5
	inside := s.sum(p.left, p.right)
	from, to := s.clamp(p.left-p.width()/2), s.clamp(p.right+p.width()/2)
	all := s.sum(from, to)
	share := p.width() / (to - from) // of all, if the spectrum were flat
	return inside-share*all > sigmas*math.Sqrt(all*share*(1-share)) && inside >= 40
}
