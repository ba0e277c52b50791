package cluster

import (
	"math"

	"github.com/photonflow/photonflow/internal/track"
)

// markArgs is one band of one frame. Rows are stride apart, except raw's.
type markArgs struct {
	size, cols, stride int
	rows               int      // with the halo of size/2 on each side, which only raw and level have
	raw                []uint16 // rows are cols apart, and stride pixels are read from each
	ahead              int      // how far beyond raw to prefetch
	level              []int32
	t, u               []int32
	packed             []uint32 // quiet samples are added; it is meaningless for ignored pixels
	centres            []byte   // a bit for each pixel

	extras  bool     // fill the next two, and count the pixels that have gain bits
	totals  []int32  // of each pixel's window
	squares []uint64 // quiet samples' squares are added, unless it is empty

	ring        []int32 // scratch for size−1 rows
	peaks, sums []int32 // scratch for one row between two vectors of zeros
}

// markGo finds the centres and sums the quiet samples. Windows are reduced down the columns, then across. Each pass
// over a row is a function of its own, small enough to stay in registers.
func markGo(a *markArgs) (switched int) {
	n, kept, half := a.stride, a.size-1, a.size/2
	ring := func(y int) []int32 { return a.ring[y%kept*n:][:n] }
	peaks, sums := a.peaks[cpuLanes-half:][:n+kept], a.sums[cpuLanes-half:][:n+kept]
	for y := range a.rows {
		enterRow(ring(y), ring(y+1), peaks[half:], sums[half:], a.raw[y*a.cols:], a.level[y*n:])
		if y < kept {
			continue
		}
		for i := 2; i < kept; i += 2 {
			addRows(ring(y+i), ring(y+i+1), peaks[half:], sums[half:])
		}
		slideSum(sums, a.size)
		slideMax(peaks, 1)
		if a.size > 3 {
			slideMax(peaks[:len(peaks)-2], half-1)
		}
		at := (y - kept) * n
		values, level := ring(y-half), a.level[at+half*n:][:n]
		judgeRow(values, peaks, sums, a.t[at:], a.u[at:], a.centres[at/8:][:n/8])
		addQuiet(a.packed[at:][:n], peaks, values, level)
		if a.extras {
			switched += a.addExtras(at, peaks, sums, values, level)
		}
		clear(peaks[:half])
		clear(sums[:half])
	}
	return switched
}

// enterRow replaces the ring's oldest row, and reduces the new row with that and the second oldest.
//
//go:noinline
func enterRow(oldest, second, peaks, sums []int32, raw []uint16, level []int32) {
	n := len(oldest)
	second, peaks, sums, raw, level = second[:n], peaks[:n], sums[:n], raw[:n], level[:n]
	for x, old := range oldest {
		v := valueAbove(raw[x], level[x])
		oldest[x], peaks[x], sums[x] = v, max(old, second[x], v), old+second[x]+v
	}
}

//go:noinline
func addRows(a, b, peaks, sums []int32) {
	b, peaks, sums = b[:len(a)], peaks[:len(a)], sums[:len(a)]
	for x, v := range a {
		peaks[x], sums[x] = max(peaks[x], v, b[x]), sums[x]+v+b[x]
	}
}

// slideSum replaces each element with the sum of the size that start there, as far as there are as many.
//
//go:noinline
func slideSum(row []int32, size int) {
	var total int32
	for _, v := range row[:size-1] {
		total += v
	}
	last := row[size-1:]
	row = row[:len(last)]
	for x, v := range last {
		total += v
		row[x], total = total, total-row[x]
	}
}

// slideMax does the same with the maximum of three elements, step apart.
//
//go:noinline
func slideMax(row []int32, step int) {
	third := row[2*step:]
	second, row := row[step:][:len(third)], row[:len(third)]
	for x, v := range third {
		row[x] = max(row[x], second[x], v)
	}
}

// judgeRow sets the centres' bits, and replaces each peak with all ones for a quiet pixel and 0 for any other.
//
//go:noinline
func judgeRow(values, peaks, totals, ts, us []int32, centres []byte) {
	n := len(values)
	peaks, totals, ts, us = peaks[:n], totals[:n], ts[:n], us[:n]
	clear(centres)
	for x, v := range values {
		// Signs stand in for branches, which photons would make hard to predict.
		peak, t := int64(peaks[x]), int64(ts[x])
		lit := (t - peak) | (int64(us[x]) - int64(totals[x]))
		peaks[x] = int32(^(lit | (int64(v) + t)) >> 63)
		if lit&(peak-int64(v)-1) < 0 {
			centres[x/8] |= 1 << (x % 8)
		}
	}
}

//go:noinline
func addQuiet(packed []uint32, quiet, values, level []int32) {
	quiet, values, level = quiet[:len(packed)], values[:len(packed)], level[:len(packed)]
	for x := range packed {
		packed[x] += uint32((values[x] + level[x] | 1) & quiet[x])
	}
}

func (a *markArgs) addExtras(at int, quiet, totals, values, level []int32) (switched int) {
	copy(a.totals[at:], totals[:len(values)])
	for x, v := range values {
		raw := (v + level[x]) >> 8 // negative if the pixel is ignored
		if raw > math.MaxUint16&^track.GainBits {
			switched++
		}
		if len(a.squares) > 0 {
			sample := uint64(raw & quiet[x] & 0xFFFFFF) // what packed has above its count
			a.squares[at+x] += sample * sample
		}
	}
	return switched
}
