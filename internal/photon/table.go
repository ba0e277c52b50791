package photon

import (
	"errors"
	"fmt"
	"math/bits"
)

const (
	// OffsetBins is the number of bins that a pixel's raw offsets are counted in, along each axis.
	OffsetBins = 512
	// TableStrips is the number of strips of x, each with a table for y of its own.
	TableStrips = 32

	binSteps = PixelSteps / OffsetBins
)

// Table moves raw offsets so that a flat field fills the pixel evenly. Each array gives the position of each edge of
// the offset bins.
type Table struct {
	X [OffsetBins + 1]uint16
	Y [TableStrips][OffsetBins + 1]uint16
}

// NewTable makes a table from one window's Offsets of a flat field.
func NewTable(counts []uint64) (*Table, error) {
	if len(counts) != OffsetBins*OffsetBins {
		return nil, fmt.Errorf("%d counts of offsets, want %[2]d×%[2]d", len(counts), OffsetBins)
	}
	var byX, byY [OffsetBins]uint64
	var total, carry uint64
	for i, n := range counts {
		if total, carry = bits.Add64(total, n, 0); carry != 0 {
			return nil, errors.New("the counts of offsets add up to 2^64 or more")
		}
		byX[i/OffsetBins] += n
		byY[i%OffsetBins] += n
	}
	if total == 0 {
		return nil, errors.New("no photons to make a table from")
	}
	t := &Table{X: cumulative(&byX)}

	strips := make([][OffsetBins]uint64, TableStrips)
	for i, n := range counts {
		strips[t.strip(int32(i/OffsetBins))][i%OffsetBins] += n
	}
	for s, strip := range strips {
		if strip == [OffsetBins]uint64{} {
			strip = byY
		}
		t.Y[s] = cumulative(&strip)
	}
	return t, nil
}

// cumulative returns the part of the counts that lies before each edge, scaled to end at PixelSteps-1.
func cumulative(counts *[OffsetBins]uint64) (edges [OffsetBins + 1]uint16) {
	var total, before uint64
	for _, n := range counts {
		total += n
	}
	for i, n := range counts {
		before += n
		hi, lo := bits.Mul64(before, PixelSteps-1)
		edge, _ := bits.Div64(hi, lo, total)
		edges[i+1] = uint16(edge)
	}
	return edges
}

// strip returns the strip of x that holds the middle of a bin.
func (t *Table) strip(binX int32) int {
	return (int(t.X[binX]) + int(t.X[binX+1])) / (2 * PixelSteps / TableStrips)
}

// place turns raw offsets into a position.
func (t *Table) place(rawX, rawY int32) (x, y int32) {
	return interpolate(&t.X, rawX), interpolate(&t.Y[t.strip(offsetBin(rawX))], rawY)
}

// offsetBin returns the bin of a raw offset within whichever pixel it lies in.
func offsetBin(raw int32) int32 { return (raw & (PixelSteps - 1)) / binSteps }

func interpolate(edges *[OffsetBins + 1]uint16, raw int32) int32 {
	pixel, bin, rest := raw&^(PixelSteps-1), offsetBin(raw), raw&(binSteps-1)
	lo, hi := int32(edges[bin]), int32(edges[bin+1])
	return pixel + lo + ((hi-lo)*(2*rest+1))>>8
}
