package photon

// Peak returns the position of the strongest line in a spectrum of equal bins over [lo, hi). It reports false if no
// bin above zero energy has a count.
func Peak(counts []uint64, lo, hi float64) (float64, bool) {
	const (
		rounds = 200
		reach  = 0.06 // of the peak's energy, to each side
	)
	width := (hi - lo) / float64(len(counts))
	centre := func(bin int) float64 { return lo + float64((float64(bin)+0.5)*width) }

	// Weighing by energy keeps the many small clusters of noise from winning.
	var peak, most float64
	for bin, n := range counts {
		if weight := float64(n) * centre(bin); weight > most {
			peak, most = centre(bin), weight
		}
	}
	if !(most > 0) || !finite(most) {
		return 0, false
	}
	for range rounds {
		var weights, energies float64
		for bin, n := range counts {
			d := (centre(bin) - peak) / (reach * peak)
			weight := float64(float64(n) * max(1-float64(d*d), 0))
			weights += weight
			energies += float64(weight * centre(bin))
		}
		next := energies / weights
		if next == peak || !finite(next) {
			break
		}
		peak = next
	}
	return peak, true
}
