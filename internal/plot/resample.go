package plot

import (
	"math"

	"github.com/photonflow/photonflow/internal/parallel"
)

// A footprint is the values along one axis that make up one dot of the page.
type footprint struct {
	first   int
	weights []float64
}

// footprints spreads n values over so many dots.
//
// Enlarged, a dot takes the one or two values under it, so pixels stay sharp. Reduced, it takes a triangle that
// reaches to the middles of its neighbours: a plain mean would turn fine stripes into false coarse ones.
func footprints(n, size int) []footprint {
	step := float64(n) / float64(size) // values in a dot
	all := make([]footprint, size)
	for dot := range all {
		from, to := float64(dot*n)/float64(size), float64((dot+1)*n)/float64(size)
		weight := func(i float64) float64 { return min(i+1, to) - max(i, from) }
		if n > size {
			middle := (from + to) / 2
			from, to = middle-step, middle+step
			weight = func(i float64) float64 { return max(1-math.Abs(i+0.5-middle)/step, 0) }
		}
		f := footprint{first: max(int(from), 0)}
		for i := f.first; i < min(int(math.Ceil(to)), n); i++ {
			f.weights = append(f.weights, weight(float64(i)))
		}
		all[dot] = f
	}
	return all
}

// resample returns rows×cols values as height×width dots. A dot is NaN if most of what it covers is not finite.
func resample(values []float64, rows, cols, height, width int) []float64 {
	down, across := footprints(rows, height), footprints(cols, width)
	out := make([]float64, height*width)
	type scratch struct{ sum, missing []float64 } // for each column
	scratches := make([]scratch, parallel.Threads(0))
	for i := range scratches {
		scratches[i] = scratch{make([]float64, cols), make([]float64, cols)}
	}
	parallel.For(len(scratches), height, func(worker, y int) {
		sum, missing := scratches[worker].sum, scratches[worker].missing
		clear(sum)
		clear(missing)
		var rowWeights float64
		for i, weight := range down[y].weights {
			addRow(sum, missing, values[(down[y].first+i)*cols:][:cols], weight)
			rowWeights += weight
		}
		for x, f := range across {
			var total, all, absent float64
			for i, weight := range f.weights {
				total += weight * sum[f.first+i]
				absent += weight * missing[f.first+i]
				all += weight * rowWeights
			}
			out[y*width+x] = total / (all - absent)
			if absent > all/2 {
				out[y*width+x] = math.NaN()
			}
		}
	})
	return out
}

func addRow(sum, missing, row []float64, weight float64) {
	sum = sum[:len(row)]
	for i, v := range row {
		if finite(v) {
			sum[i] += weight * v
		} else {
			missing[i] += weight
		}
	}
}
