// Package line measures the main line of a spectrum, and knows the energies of fluorescence lines.
package line

import "math"

// A Line is a peak of a spectrum, in the unit of the spectrum's axis.
type Line struct{ Position, FWHM float64 }

// Main returns the main line of a spectrum whose equal bins span lo to hi. That is the line with the largest
// count × energy, which passes over a taller peak of noise near the threshold.
//
// The FWHM is the distance between the points where the counts fall to half of the line's top. No background is
// subtracted, and a neighbour that the detector does not resolve widens it. Its error is about 0.6 % with 100 000
// counts in the line. A line narrower than a bin has the width of one bin.
//
// Main returns false if there is no line to measure: it has under about 100 counts, it does not fall to half on both
// sides within the axis, or the spectrum is a falling continuum.
func Main(counts []uint64, lo, hi float64) (Line, bool) {
	binWidth := (hi - lo) / float64(len(counts))
	if !(binWidth > 0) || math.IsInf(binWidth, 0) {
		return Line{}, false
	}
	s := newSpectrum(counts, lo/binWidth)
	start, ok := s.strongest()
	if !ok {
		return Line{}, false
	}
	p, ok := s.measurePeak(start)
	if !ok {
		return Line{}, false
	}
	return Line{Position: lo + s.position(start, p)*binWidth, FWHM: p.fwhm() * binWidth}, true
}
