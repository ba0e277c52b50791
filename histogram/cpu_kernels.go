package histogram

import (
	"math/bits"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/axis"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/track"
)

// cpuKernels are the inner loops for one configuration. The portable ones say what each computes.
type cpuKernels struct {
	name   string
	gather func(tile, frames []byte, frameBytes int)
	list   func(a *listArgs) (n int)
	fold   func(p *stripPedestal, window float64)
	add    func(counts []byte, offsets []uint32)
}

func portableKernels(c *config) cpuKernels {
	return cpuKernels{
		name:   "go",
		gather: gatherGo,
		list:   chooseList(c, listUint16Go, listTrackedGo, listFloat32Go, listFloat64Go),
		fold:   foldGo,
		add:    chooseAdd(c, addGo[uint8], addGo[uint16], addGo[uint32], addGo[uint64]),
	}
}

func chooseList(c *config, fixed, tracked, single, double func(*listArgs) int) func(*listArgs) int {
	switch {
	case c.DType == frame.Float32:
		return single
	case c.DType == frame.Float64:
		return double
	case c.epoch() > 0:
		return tracked
	}
	return fixed
}

// chooseAdd takes the routines for counts of 1, 2, 4 and 8 bytes.
func chooseAdd(c *config, bySize ...func([]byte, []uint32)) func([]byte, []uint32) {
	return bySize[bits.TrailingZeros(uint(c.CountType.Size()))]
}

// listArgs is one strip of a tile, for frames that share a pedestal.
type listArgs struct {
	samples  []byte // a frame every cpuTileStride bytes
	frames   int    // at least 1
	live     uint8
	pedestal *stripPedestal
	offsets  []uint32 // the result, with room for cpuLanes in each frame
	outside  Outside  // added to

	first          [cpuLanes]uint32 // the offset of each pixel's first counter
	bins           int
	lo, hi, factor float64 // the axis, which for float32 converts back exactly
}

func newListArgs(c *config, p *stripPedestal) listArgs {
	a := listArgs{pedestal: p, bins: c.Bins, lo: c.axis64.Lo, hi: c.axis64.Hi, factor: c.axis64.Scale}
	if c.DType != frame.Float64 {
		a.lo, a.hi, a.factor = float64(c.axis32.Lo), float64(c.axis32.Hi), float64(c.axis32.Scale)
	}
	for i := range a.first {
		a.first[i] = uint32(i * c.Bins)
	}
	return a
}

// gatherGo copies the first cpuTileWidth bytes of each frame into a row of the tile.
func gatherGo(tile, frames []byte, frameBytes int) {
	gatherPart(tile, frames, frameBytes, cpuTileWidth)
}

func gatherPart(tile, frames []byte, frameBytes, width int) {
	for from, to := 0, 0; from < len(frames); from, to = from+frameBytes, to+cpuTileStride {
		copy(tile[to:], frames[from:from+width])
	}
}

// listGo lists the counters of the live samples that are in range, frame by frame, and totals the other live ones.
// A sample's value is sample − level, which must be exact.
func listGo[S uint16 | float32 | float64, F float32 | float64](a *listArgs, stride int, level *[cpuLanes]F) (n int) {
	ax := axis.Axis[F]{Bins: a.bins, Lo: F(a.lo), Hi: F(a.hi), Scale: F(a.factor)}
	samples, offsets, live := raw.As[S](a.samples), a.offsets, a.live
	for f := range a.frames {
		for i, sample := range (*[cpuLanes]S)(samples[f*stride:]) {
			if live>>i&1 == 0 {
				continue
			}
			switch bin := ax.Bin(F(sample) - level[i]); {
			case bin >= 0:
				offsets[n] = a.first[i] + uint32(bin)
				n++
			case bin == axis.Below:
				a.outside.Below++
			case bin == axis.Above:
				a.outside.Above++
			default:
				a.outside.NaN++
			}
		}
	}
	return n
}

func listFloat32Go(a *listArgs) int { return listGo[float32](a, cpuTileStride/4, &[cpuLanes]float32{}) }
func listFloat64Go(a *listArgs) int { return listGo[float64](a, cpuTileStride/8, &[cpuLanes]float64{}) }

func listUint16Go(a *listArgs) int {
	var level [cpuLanes]float32
	for i, l := range a.pedestal.level {
		level[i] = float32(l) / track.Scale
	}
	return listGo[uint16](a, cpuTileStride/2, &level)
}

// listTrackedGo also adds the quiet samples to the epoch's sums.
func listTrackedGo(a *listArgs) int {
	p, samples := a.pedestal, raw.As[uint16](a.samples)
	for i := range cpuLanes {
		level, cut, quiet, sum := p.level[i], p.cut[i], p.quiet[i], p.sum[i]
		for f := range a.frames {
			sample := int32(samples[f*cpuTileStride/2+i])
			v := sample*track.Scale - level
			loud := (cut - max(v, -v)) >> 31
			quiet, sum = quiet+1+loud, sum+sample&^loud
		}
		p.quiet[i], p.sum[i] = quiet, sum
	}
	return listUint16Go(a)
}

// foldGo ends an epoch.
func foldGo(p *stripPedestal, window float64) {
	for i, mean := range p.mean {
		p.mean[i] = track.FoldMean(mean, p.quiet[i], p.sum[i]-p.quiet[i]*track.Base(mean), int(window))
		p.level[i], p.quiet[i], p.sum[i] = track.Level(p.mean[i]), 0, 0
	}
}

// addGo adds 1 to the counter at each offset, unless it is full.
func addGo[C count](counts []byte, offsets []uint32) {
	counters := raw.As[C](counts)
	for _, i := range offsets {
		if n := counters[i] + 1; n != 0 {
			counters[i] = n
		}
	}
}
