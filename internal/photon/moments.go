package photon

import "slices"

// LeastPhotons is how many clusters a pixel needs for Equalise to change its factor.
const LeastPhotons = 30

const (
	momentScale = 256     // moments count in 1/256 of the records' unit
	momentLimit = 1 << 30 // on what one value adds, so that 2^33 clusters fit a pixel
)

// Moments are what gain calibration needs to know of a run.
type Moments struct {
	Rows, Cols int
	Pixels     []PixelMoments // row by row
}

// PixelMoments are the sums of the clusters that have one centre.
type PixelMoments struct {
	N int64
	S [3][3]int64 // of the central 3×3 before Options.Factor, in 1/256 of the records' unit
}

func (p *PixelMoments) add(stored *core) {
	p.N++
	for r := range stored {
		for c, a := range stored[r] {
			p.S[r][c] += momentOf(a)
		}
	}
}

// momentOf returns what a value adds to its sum.
func momentOf(a float32) int64 {
	if a != a {
		return 0
	}
	return int64(min(max(a*momentScale, -momentLimit), momentLimit))
}

// Photons returns the number of clusters centred on each pixel.
func (m *Moments) Photons() []int64 {
	photons := make([]int64, len(m.Pixels))
	for i := range m.Pixels {
		photons[i] = m.Pixels[i].N
	}
	return photons
}

// Equalise improves factor, which has a value for each pixel, so that all pixels' mean clusters get the same total.
// Live tells which pixels it solved for. The others keep their factor, and the live ones get a finite, positive one.
//
// A pixel is not live if it has fewer than LeastPhotons, or if its factor or its total is not finite and positive.
// It also drops out if a sweep would make its factor negative, or change it more than a thousandfold in all.
// A factor that is not finite counts as 0 in the totals of its neighbours.
func (m *Moments) Equalise(factor []float64) (next []float64, live []bool) {
	const sweeps, mostChange = 10, 1000
	totals := make([]float64, len(m.Pixels))
	live = make([]bool, len(m.Pixels))
	for i := range live {
		if m.Pixels[i].N >= LeastPhotons {
			totals[i] = m.meanTotal(i, factor)
			live[i] = factor[i] > 0 && finite(factor[i]) && totals[i] > 0 && finite(totals[i])
		}
	}
	targets := m.targets(totals, live)

	next = slices.Clone(factor)
	for range sweeps {
		for i := range live {
			if live[i] {
				totals[i] = m.meanTotal(i, next)
			}
		}
		for i := range live {
			if !live[i] {
				continue
			}
			next[i] *= targets[i] / totals[i]
			if change := next[i] / factor[i]; !(change >= 1.0/mostChange && change <= mostChange) {
				next[i] = factor[i]
				live[i] = false
			}
		}
	}
	return next, live
}

// neighbour returns the pixel that cell [r][c] of a core at that centre lies on, if that is on the sensor.
func (m *Moments) neighbour(centre, r, c int) (pixel int, onSensor bool) {
	x, y := centre%m.Cols+c-1, centre/m.Cols+r-1
	return y*m.Cols + x, x >= 0 && x < m.Cols && y >= 0 && y < m.Rows
}

// meanTotal returns the total of a pixel's mean cluster, corrected by factor.
func (m *Moments) meanTotal(centre int, factor []float64) (total float64) {
	p := &m.Pixels[centre]
	for r := range 3 {
		for c := range 3 {
			if pixel, onSensor := m.neighbour(centre, r, c); onSensor && finite(factor[pixel]) {
				mean := float64(p.S[r][c]) / (momentScale * float64(p.N))
				total += float64(mean * factor[pixel])
			}
		}
	}
	return total
}

// targets returns the total that each live pixel should have. A pixel at an edge or beside a dead one loses charge,
// so it is compared only with those that lack as many neighbours.
func (m *Moments) targets(totals []float64, live []bool) []float64 {
	var groups [5][5]struct{ sum, pixels float64 }
	for i, total := range totals {
		if live[i] {
			sides, corners := m.missing(i, live)
			groups[sides][corners].sum += total
			groups[sides][corners].pixels++
		}
	}
	targets := make([]float64, len(totals))
	for i := range targets {
		if live[i] {
			sides, corners := m.missing(i, live)
			targets[i] = groups[sides][corners].sum / groups[sides][corners].pixels
		}
	}
	return targets
}

// missing counts the neighbours of a live pixel that are not live.
func (m *Moments) missing(centre int, live []bool) (sides, corners int) {
	for r := range 3 {
		for c := range 3 {
			switch pixel, onSensor := m.neighbour(centre, r, c); {
			case onSensor && live[pixel]:
			case r == 1 || c == 1:
				sides++
			default:
				corners++
			}
		}
	}
	return sides, corners
}
