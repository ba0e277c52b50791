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

	drain, fold, foldNoise, cuts func(*epochArgs)

	narrow *narrowKernels // nil unless the size is 3 and there are vectors
}

var portableKernels = cpuKernels{
	"go", markGo, listGo, gatherGo, drainGo, foldGo, foldNoiseGo, cutsGo, nil,
}

func fastestKernels(f Format) cpuKernels {
	all := vectorKernels(f)
	if len(all) == 0 {
		return portableKernels
	}
	return all[len(all)-1]
}

func valueAbove(raw uint16, level int32) int32 {
	if level == cpuIgnored {
		return 0
	}
	return int32(raw)*track.Scale - level
}

// roundADU rounds a value half away from zero.
func roundADU(v int32) int32 { return (v + track.Scale/2 + v>>31) >> 8 }

// listSlack is the room that list needs after the last position.
const listSlack = 8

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
	ahead, pace        int // how far beyond raw to start prefetching, and by how many bytes for each row of a window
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
				switch whole := roundADU(v); a.dtype {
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
	window, size   int
	nSigma         float64
	level, next    []int32 // of this epoch, and of the next
	packed         []uint32
	count, sum     []int32  // of the epoch's quiet samples, as they were read
	squares        []uint64 // of the same, if the noise is tracked; meaningless for ignored pixels
	quiet          []uint64
	mean, variance []float64
	t, u           []int32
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

// foldNoiseGo ends an epoch in which it is.
func foldNoiseGo(a *epochArgs) {
	for i, mean := range a.mean {
		if k, sum, base := a.count[i], a.sum[i], track.Base(mean); k > 0 {
			s1 := sum - k*base
			s2 := int64(a.squares[i]) - int64(base)*(int64(sum)+int64(s1)) // Σ(raw − base)²
			mean, a.variance[i] = track.Fold(mean, a.variance[i], k, s1, s2, a.window)
		}
		a.close(i, mean)
	}
	clear(a.squares)
}

// cutsGo makes t and u. An ignored pixel is never lit.
func cutsGo(a *epochArgs) {
	for i, variance := range a.variance {
		a.t[i], a.u[i] = math.MaxInt32, math.MaxInt32
		if a.level[i] != cpuIgnored {
			a.t[i], a.u[i] = track.Cuts(variance, a.nSigma, a.size)
		}
	}
}

// close starts pixel i's next epoch.
func (a *epochArgs) close(i int, mean float64) {
	a.mean[i], a.count[i], a.sum[i], a.next[i] = mean, 0, 0, cpuIgnored
	if a.level[i] != cpuIgnored {
		a.next[i] = track.Level(mean)
	}
}
