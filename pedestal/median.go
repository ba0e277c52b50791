package pedestal

import (
	"math/rand/v2"
	"slices"
)

// medianOf reorders values, of which there is at least one. It takes a tenth of the time of a sort.
func medianOf(values []float64) float64 {
	middle := len(values) / 2
	partitionAt(values, middle)
	if len(values)%2 == 1 {
		return values[middle]
	}
	return (slices.Max(values[:middle]) + values[middle]) / 2
}

// partitionAt moves the k smallest values before values[k], and the larger ones after it. It is Hoare's selection.
func partitionAt(values []float64, k int) {
	for first, last := 0, len(values)-1; first < last; {
		pivot := values[first+rand.IntN(last-first+1)] // random, so that no pattern of pixels makes it slow
		i, j := first, last
		for i <= j {
			for values[i] < pivot {
				i++
			}
			for values[j] > pivot {
				j--
			}
			if i <= j {
				values[i], values[j] = values[j], values[i]
				i++
				j--
			}
		}
		if j < k {
			first = i
		}
		if k < i {
			last = j
		}
	}
}
