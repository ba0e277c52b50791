package cluster

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/track"
)

const (
	// cpuLanes is the number of pixels in a vector.
	cpuLanes = 8
	// cpuIgnored is the level of a pixel that is masked or outside the frame. Its value is 0 whatever is read for it.
	cpuIgnored = math.MinInt32
	// cpuPackedFrames is how many quiet samples fit one uint32: their count in the low byte, and their sum above.
	cpuPackedFrames = 255
)

// cpuKernels are the inner loops of the CPU back end. Each works on one band of rows.
type cpuKernels struct {
	name   string
	mark   func(*markArgs) (switched int)
	list   func(dst []uint32, words []uint64) int
	gather func(*gatherArgs) (saturated int)
	drain  func(*epochArgs)
	fold   func(*epochArgs)
}

var portableKernels = cpuKernels{"go", markGo, listGo, gatherGo, drainGo, foldGo}

func valueAbove(raw uint16, level int32) int32 {
	if level == cpuIgnored {
		return 0
	}
	return int32(raw)*track.Scale - level
}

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

// markGo finds the centres and sums the quiet samples. Windows are reduced down the columns, then across.
func markGo(a *markArgs) (switched int) {
	n, kept := a.stride, a.size-1
	peaks, sums := a.peaks[cpuLanes:][:n], a.sums[cpuLanes:][:n]
	for y := range a.rows {
		raw, level, oldest := a.raw[y*a.cols:][:n], a.level[y*n:][:n], a.ring[y%kept*n:][:n]
		for x, old := range oldest {
			v := valueAbove(raw[x], level[x])
			oldest[x], peaks[x], sums[x] = v, max(old, v), old+v
		}
		if y < kept {
			continue
		}
		for back := 1; back < kept; back++ {
			for x, v := range a.ring[(y-back)%kept*n:][:n] {
				peaks[x], sums[x] = max(peaks[x], v), sums[x]+v
			}
		}
		switched += a.judge(y - kept)
	}
	return switched
}

// judge takes row y of the band, whose columns are reduced in peaks and sums.
func (a *markArgs) judge(y int) (switched int) {
	n, half := a.stride, a.size/2
	values, level := a.ring[(y+half)%(a.size-1)*n:][:n], a.level[(y+half)*n:][:n]
	ts, us, packed, centres := a.t[y*n:][:n], a.u[y*n:][:n], a.packed[y*n:][:n], a.centres[y*n/8:][:n/8]
	peaks, sums := a.peaks[cpuLanes-half:], a.sums[cpuLanes-half:]
	clear(centres)
	var total int32
	for _, sum := range sums[:a.size-1] {
		total += sum
	}
	for x, v := range values {
		total += sums[x+a.size-1]
		peak := peaks[x]
		for _, p := range peaks[x+1 : x+a.size] {
			peak = max(peak, p)
		}
		scaled, sample := v+level[x], uint32(0)
		if peak > ts[x] || total > us[x] {
			if v == peak {
				centres[x/8] |= 1 << (x % 8)
			}
		} else if v >= -ts[x] {
			sample = uint32(scaled) | 1
			packed[x] += sample
		}
		if a.extras {
			a.totals[y*n+x] = total
			if scaled > (math.MaxUint16&^gainMask)*track.Scale {
				switched++
			}
			if len(a.squares) > 0 {
				a.squares[y*n+x] += uint64(sample>>8) * uint64(sample>>8)
			}
		}
		total -= sums[x]
	}
	return switched
}

// listSlack is the room that list needs after the last position.
const listSlack = 4

// listGo writes the positions of the set bits in at least one word, and returns their number.
func listGo(dst []uint32, words []uint64) (n int) {
	for i, word := range words {
		for ; word != 0; word &= word - 1 {
			dst[n] = uint32(64*i + bits.TrailingZeros64(word))
			n++
		}
	}
	return n
}

// gatherArgs is the clusters of one band of one frame. Raw and level start at the corner of the window of the band's
// first pixel, and have a vector to spare after that of its last.
type gatherArgs struct {
	size, cols, stride int
	dtype              frame.DType
	inverse            int // 2⁴⁰/stride, rounded up
	top                int // the band's first row
	raw                []uint16
	ahead              int // how far beyond raw to prefetch
	level              []int32
	centres            []uint32 // at least one, as y·stride + x within the band
	dst                []byte   // which their records fill exactly

	spare [8 * (1 + 9*9 + cpuLanes)]byte // for one record and a vector
}

// gatherGo writes the records.
func gatherGo(a *gatherArgs) (saturated int) {
	le, out := binary.LittleEndian, a.dst[:0]
	for _, centre := range a.centres {
		y := int(centre) * a.inverse >> 40
		x := int(centre) - y*a.stride
		out = le.AppendUint32(out, uint32(x|(a.top+y)<<16))
		if a.dtype == frame.Float64 {
			out = le.AppendUint32(out, 0)
		}
		for row := y; row < y+a.size; row++ {
			level := a.level[row*a.stride+x:][:a.size]
			for i, raw := range a.raw[row*a.cols+x:][:a.size] {
				v := valueAbove(raw, level[i])
				switch whole := (v + track.Scale/2 + v>>31) >> 8; a.dtype {
				case frame.Int16:
					held := min(max(whole, math.MinInt16), math.MaxInt16)
					if held != whole {
						saturated++
					}
					out = le.AppendUint16(out, uint16(held))
				case frame.Int32:
					out = le.AppendUint32(out, uint32(whole))
				case frame.Float32:
					out = le.AppendUint32(out, math.Float32bits(float32(v)/track.Scale))
				default:
					out = le.AppendUint64(out, math.Float64bits(float64(v)/track.Scale))
				}
			}
		}
	}
	return saturated
}

// epochArgs is the state of one band. The slices have the same length, a whole number of vectors.
type epochArgs struct {
	window      int
	level, next []int32 // of this epoch, and of the next
	packed      []uint32
	count, sum  []int32 // of the epoch's quiet samples, as they were read
	quiet       []uint64
	mean        []float64
}

// drainGo empties packed into the wider sums.
func drainGo(a *epochArgs) {
	for i, p := range a.packed {
		if a.level[i] != cpuIgnored {
			a.count[i] += int32(p & 0xFF)
			a.sum[i] += int32(p >> 8)
			a.quiet[i] += uint64(p & 0xFF)
		}
	}
	clear(a.packed)
}

// foldGo ends an epoch in which the noise is not tracked.
func foldGo(a *epochArgs) {
	for i, mean := range a.mean {
		k := a.count[i]
		a.close(i, track.FoldMean(mean, k, a.sum[i]-k*track.Base(mean), a.window))
	}
}

// close starts pixel i's next epoch.
func (a *epochArgs) close(i int, mean float64) {
	a.mean[i], a.count[i], a.sum[i], a.next[i] = mean, 0, 0, cpuIgnored
	if a.level[i] != cpuIgnored {
		a.next[i] = track.Level(mean)
	}
}
