package line

// spectrum holds counts on an axis that is measured in bins: bin i spans i to i+1.
type spectrum struct {
	counts []uint64
	below  []float64 // below[i] is the sum of the bins before bin i
	bins   float64
	offset float64 // the energy of the first edge, in bin widths
}

func newSpectrum(counts []uint64, offset float64) *spectrum {
	below := make([]float64, len(counts)+1)
	for i, n := range counts {
		below[i+1] = below[i] + float64(n)
	}
	return &spectrum{counts: counts, below: below, bins: float64(len(counts)), offset: offset}
}

// energy returns the energy at x, in bin widths.
func (s *spectrum) energy(x float64) float64 { return s.offset + x }

// clamp holds x to the axis.
func (s *spectrum) clamp(x float64) float64 { return min(max(x, 0), s.bins) }

// sum returns the counts between two points. A bin's counts are spread evenly over it.
func (s *spectrum) sum(from, to float64) float64 { return s.sumBelow(to) - s.sumBelow(from) }

func (s *spectrum) sumBelow(x float64) float64 {
	if x <= 0 {
		return 0
	}
	if x >= s.bins {
		return s.below[len(s.counts)]
	}
	i := int(x)
	return s.below[i] + (x-float64(i))*float64(s.counts[i])
}

// mean returns the counts in a bin, averaged over the part of a range that is on the axis.
func (s *spectrum) mean(from, to float64) float64 {
	return s.sum(from, to) / (s.clamp(to) - s.clamp(from))
}
