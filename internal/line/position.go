package line

import "math"

// reach is how far from the line its position takes counts into account, as a share of its energy.
const reach = 0.06

// strongest returns the place with the largest count × energy, or false if no count has a positive energy.
//
// In a sparse spectrum a single count at a high energy could win. So bins are merged, two by two, until the winner
// has enough counts to be trusted or is as wide as the reach.
func (s *spectrum) strongest() (x float64, ok bool) {
	const trusted = 100
	for group := 1; ; group *= 2 {
		var best, bestCount float64
		for from := 0; from < len(s.counts); from += group {
			to := min(from+group, len(s.counts))
			count, middle := s.below[to]-s.below[from], float64(from+to)/2
			if score := count * s.energy(middle); score > best {
				best, bestCount, x = score, count, middle
			}
		}
		if best == 0 {
			return 0, false
		}
		if bestCount >= trusted || float64(group) >= min(reach*s.energy(x), s.bins) {
			return x, true
		}
	}
}

// position returns the place of the peak p, which was found from start.
func (s *spectrum) position(start float64, p peak) float64 {
	// The fewer the counts, the more of the line is needed. This radius keeps the noise under 2 % of the FWHM.
	needed := p.fwhm() * min(math.Cbrt(230/s.sum(p.left, p.right)), 1)
	if needed > reach*s.energy(start) {
		start = p.top
	}
	x := s.meanShift(start, max(needed, 2))
	if x < p.left || x > p.right {
		return p.top // a neighbour within the reach has pulled x off a narrow line
	}
	return x
}

// meanShift climbs from x to the nearest maximum, by moving again and again to the weighted mean of the counts
// around it. The weights are a parabola that ends at the reach, or at leastRadius if that is further.
func (s *spectrum) meanShift(x, leastRadius float64) float64 {
	for range 200 {
		radius := max(reach*s.energy(x), leastRadius)
		var weights, moment float64
		first, end := int(s.clamp(x-radius)), int(s.clamp(x+radius+1))
		for i := first; i < end; i++ {
			distance := float64(i) + 0.5 - x
			if share := 1 - distance*distance/(radius*radius); share > 0 {
				weight := share * float64(s.counts[i])
				weights += weight
				moment += weight * distance
			}
		}
		if math.Abs(moment) <= 1e-9*radius*weights { // it has arrived, or there are no counts
			break
		}
		x += moment / weights
	}
	return x
}
