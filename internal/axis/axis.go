// Package axis sorts values into equal bins. docs/algorithm.md defines it, and axis.cuh is its twin on the GPU.
package axis

import (
	"fmt"
	"math"
)

// Where a value outside every bin goes.
const (
	Below = -1
	Above = -2
	NaN   = -3
)

// Axis has Bins equal bins over [Lo, Hi), with all arithmetic in F.
type Axis[F float32 | float64] struct {
	Bins          int
	Lo, Hi, Scale F
}

// New rounds the range to F and checks it.
func New[F float32 | float64](bins int, lo, hi float64) (Axis[F], error) {
	a := Axis[F]{Bins: bins, Lo: F(lo), Hi: F(hi)}
	width := a.Hi - a.Lo
	a.Scale = F(bins) / width
	switch {
	case bins < 1:
		return a, fmt.Errorf("%d bins: at least 1 is needed", bins)
	case !(a.Lo < a.Hi):
		return a, fmt.Errorf("range %v:%v: the low end must be below the high end, as a %T", lo, hi, a.Lo)
	case math.IsInf(float64(width), 0) || math.IsInf(float64(a.Scale), 0):
		return a, fmt.Errorf("range %v:%v: too wide or too narrow for %d bins of %T", lo, hi, bins, a.Lo)
	}
	return a, nil
}

// Bin returns x's bin, or Below, Above or NaN.
func (a Axis[F]) Bin(x F) int {
	switch {
	case x >= a.Lo && x < a.Hi:
		return min(int((x-a.Lo)*a.Scale), a.Bins-1)
	case x < a.Lo:
		return Below
	case x >= a.Hi:
		return Above
	}
	return NaN
}

// Edges returns the Bins+1 edges of the bins.
func (a Axis[F]) Edges() []float64 {
	edges := make([]float64, a.Bins+1)
	for i := range edges {
		edges[i] = float64(a.Lo + F(i)*(a.Hi-a.Lo)/F(a.Bins))
	}
	edges[a.Bins] = float64(a.Hi)
	return edges
}
