// Package aare has the arithmetic behind those of aare's Python names that no job uses: its eta
// functions, its interpolator, its running pedestal and its JUNGFRAU calibration.
// docs/aare.md says where the values differ.
//
// The positions of our own images are in package photon.
package aare

import (
	"fmt"
	"math"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/raw"
)

// Kind is a way to measure how a cluster's charge is shared between its pixels.
type Kind string

const (
	Eta2      Kind = "eta2"       // the centre and its two neighbours in the best 2×2 square
	FullEta2  Kind = "full_eta2"  // the columns and rows of that square
	Eta3      Kind = "eta3"       // the columns and rows of the central 3×3
	CrossEta3 Kind = "cross_eta3" // the centre's row and column in that 3×3
)

// OfSquare reports whether the eta is measured in a 2×2 square, and so goes with a corner.
func (k Kind) OfSquare() bool { return k == Eta2 || k == FullEta2 }

// Eta is the measure of one cluster.
type Eta struct {
	X, Y float64
	// Corner says where the 2×2 square lies. Bit 0 is set if it reaches to the column after the
	// centre, and bit 1 if it reaches to the row after. The 3×3 kinds have 0.
	Corner int32
	Sum    float64 // of the square, or of the 3×3
}

// total is a type in which values are added. Floats are added in their own, as aare does.
type total interface{ int64 | float32 | float64 }

// squareStart returns the index of a square's first value in its cluster.
func squareStart(size, corner int) int {
	if size == 2 {
		return 0
	}
	return (size/2-1+corner>>1)*size + size/2 - 1 + corner&1
}

// storedCorner returns the corner of a 2×2 record, whose centre is its largest value.
// Of equal values it takes the last, which gives the lowest corner.
func storedCorner[T cluster.Element](q []T) int {
	first, second := bit(q[1] >= q[0]), 2+bit(q[3] >= q[2])
	centre := first + (second-first)*bit(q[second] >= q[first])
	return 3 - centre
}

// bit is 1 for true. The compiler makes no branch of it, which random corners would mislead.
func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

// bestCorner returns the lowest corner of those whose square has the largest sum.
// The values are added in aare's order, which decides the last bit of a float.
func bestCorner[T cluster.Element, S total](v []T, size int) (corner int, sum S) {
	if size == 2 {
		return storedCorner(v), S(v[0]) + S(v[1]) + S(v[2]) + S(v[3])
	}
	a, b, c, d, e, f, g, h, i := central[T, S](v, size)
	var sums [4]S
	if size == 3 {
		sums[0], sums[1], sums[2], sums[3] = a+b+d+e, b+c+e+f, d+e+g+h, e+f+h+i
	} else {
		sums[0], sums[1], sums[2], sums[3] = e+d+b+a, e+f+b+c, e+d+h+g, e+f+h+i
	}
	top, bottom := bit(sums[1] > sums[0]), 2+bit(sums[3] > sums[2])
	corner = top + (bottom-top)*bit(sums[bottom] > sums[top])
	return corner, sums[corner]
}

// central returns the central 3×3, row by row.
func central[T cluster.Element, S total](v []T, size int) (a, b, c, d, e, f, g, h, i S) {
	k := size / 2 * (size + 1)
	return S(v[k-size-1]), S(v[k-size]), S(v[k-size+1]),
		S(v[k-1]), S(v[k]), S(v[k+1]),
		S(v[k+size-1]), S(v[k+size]), S(v[k+size+1])
}

func ratio[S total](part, whole S) float64 {
	if whole == 0 {
		return 0
	}
	return float64(part) / float64(whole)
}

func squareEta[T cluster.Element, S total](v []T, size int, full bool) Eta {
	corner, sum := bestCorner[T, S](v, size)
	q := v[squareStart(size, corner):]
	eta := Eta{Corner: int32(corner), Sum: float64(sum)}
	if full {
		eta.X = ratio(S(q[1])+S(q[size+1]), sum)
		eta.Y = ratio(S(q[size])+S(q[size+1]), sum)
		return eta
	}
	// The centre's row and its column start here in the square.
	row, col := (1-corner>>1)*size, 1-corner&1
	eta.X = ratio(S(q[row+1]), S(q[row])+S(q[row+1]))
	eta.Y = ratio(S(q[col+size]), S(q[col])+S(q[col+size]))
	return eta
}

func centralEta[T cluster.Element, S total](v []T, size int, cross bool) Eta {
	a, b, c, d, e, f, g, h, i := central[T, S](v, size)
	sum := a + b + c + d + e + f + g + h + i
	if cross {
		return Eta{X: ratio(f-d, d+e+f), Y: ratio(h-b, b+e+h), Sum: float64(sum)}
	}
	x := ratio((c+f+i)-(a+d+g), sum)
	y := ratio((g+h+i)-(a+b+c), sum)
	return Eta{X: x, Y: y, Sum: float64(sum)}
}

// valuesOf returns a function that gives the values of cluster i, without a copy.
func valuesOf[T cluster.Element](c cluster.Clusters) func(i int) []T {
	all := raw.As[T](c.Records)
	stride, n := c.RecordSize()/c.DType.Size(), c.Size*c.Size
	return func(i int) []T { return all[(i+1)*stride-n:][:n] }
}

func measurer[T cluster.Element, S total](c cluster.Clusters, kind Kind) func(i int) Eta {
	values, size := valuesOf[T](c), c.Size
	if kind.OfSquare() {
		full := kind == FullEta2
		return func(i int) Eta { return squareEta[T, S](values(i), size, full) }
	}
	cross := kind == CrossEta3
	return func(i int) Eta { return centralEta[T, S](values(i), size, cross) }
}

// Measurer returns a function that gives the eta of cluster i. Any thread may call it.
func Measurer(c cluster.Clusters, kind Kind) (func(i int) Eta, error) {
	switch {
	case kind.OfSquare():
	case kind != Eta3 && kind != CrossEta3:
		return nil, fmt.Errorf("no eta is called %q", kind)
	case c.Size < 3:
		return nil, fmt.Errorf("%s needs clusters of 3×3 or more, and these are 2×2", kind)
	}
	switch c.DType {
	case frame.Int16:
		return measurer[int16, int64](c, kind), nil
	case frame.Int32:
		return measurer[int32, int64](c, kind), nil
	case frame.Float32:
		return measurer[float32, float32](c, kind), nil
	}
	return measurer[float64, float64](c, kind), nil
}

// Record is an Eta as aare's arrays hold it.
type Record[T int32 | float32 | float64] struct {
	X, Y   float64
	Corner int32
	Sum    T
}

// Measure fills dst with the etas of the clusters. It refuses a sum that does not fit T.
func Measure[T int32 | float32 | float64](dst []Record[T], c cluster.Clusters, kind Kind) error {
	measure, err := Measurer(c, kind)
	if err != nil {
		return err
	}
	if len(dst) != c.Len() {
		return fmt.Errorf("room for %d etas, and %d clusters", len(dst), c.Len())
	}
	for _, err := range inBlocks(len(dst), func(from, to int) error {
		for i := from; i < to; i++ {
			eta := measure(i)
			dst[i] = Record[T]{eta.X, eta.Y, eta.Corner, T(eta.Sum)}
			if float64(dst[i].Sum) != eta.Sum && !math.IsNaN(eta.Sum) {
				return fmt.Errorf("the sum of cluster %d, %.0f, does not fit %T", i, eta.Sum, T(0))
			}
		}
		return nil
	}) {
		if err != nil {
			return err
		}
	}
	return nil
}

// inBlocks shares the indices below n among the cores, and returns each block's result.
func inBlocks[R any](n int, do func(from, to int) R) []R {
	const block = 16 << 10
	results := make([]R, (n+block-1)/block)
	parallel.For(0, len(results), func(_, b int) {
		results[b] = do(b*block, min((b+1)*block, n))
	})
	return results
}
