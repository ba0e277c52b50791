package cluster

import (
	"bytes"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/internal/track"
)

// cpuArena hands out random slices at odd alignments, between sentinels. Two with one seed give the same.
type cpuArena struct {
	*rand.Rand
	fences [][]byte
}

const cpuSentinel = 0x5A

func cpuSlice[T any](a *cpuArena, n int, element func() T) []T {
	lead := 16 + a.IntN(8)
	all := make([]T, lead+n+64)
	for _, fence := range [][]byte{raw.Bytes(all[:lead]), raw.Bytes(all[lead+n:])} {
		copy(fence, bytes.Repeat([]byte{cpuSentinel}, len(fence)))
		a.fences = append(a.fences, fence)
	}
	s := all[lead : lead+n : lead+n]
	for i := 0; i < n && element != nil; i++ {
		s[i] = element()
	}
	return s
}

// below returns numbers under a limit that is itself drawn, so that some cases are full of ties.
func (a *cpuArena) below(limits ...int32) func() int32 {
	limit := limits[a.IntN(len(limits))]
	return func() int32 { return a.Int32N(limit) }
}

func (a *cpuArena) rawAndLevel(raws, levels int) ([]uint16, []int32) {
	adu := a.below(3, 200, 1<<16)
	return cpuSlice(a, raws, func() uint16 { return uint16(adu()) }), cpuSlice(a, levels, func() int32 {
		if a.IntN(10) == 0 {
			return cpuIgnored
		}
		return max(adu()*track.Scale-[]int32{0, 127, 128, 129}[a.IntN(4)], 0)
	})
}

var cpuSizes = []int{3, 5, 7, 9}

// cpuTwins checks that run gives the same with each set of assembly as with the portable kernels.
func cpuTwins(t *testing.T, sizes []int, run func(*cpuArena, cpuKernels, Format) []any) {
	if len(vectorKernels(Format{3, frame.Int32})) == 0 {
		t.Skip("no AVX2")
	}
	rapid.Check(t, func(t *rapid.T) {
		f := Format{rapid.SampledFrom(sizes).Draw(t, "size"), rapid.SampledFrom(cpuDTypes).Draw(t, "dtype")}
		seed := rapid.Uint64().Draw(t, "seed")
		want := run(&cpuArena{Rand: rand.New(rand.NewPCG(seed, 0))}, portableKernels, f)
		for set, kernels := range vectorKernels(f) {
			a := &cpuArena{Rand: rand.New(rand.NewPCG(seed, 0))}
			for i, got := range run(a, kernels, f) {
				if !reflect.DeepEqual(got, want[i]) {
					t.Fatalf("set %d, result %d:\n got %v\nwant %v", set, i, got, want[i])
				}
			}
			for i, fence := range a.fences {
				if bytes.Count(fence, []byte{cpuSentinel}) != len(fence) {
					t.Fatalf("set %d: slice %d was written out of bounds", set, i/2)
				}
			}
		}
	})
}

func TestCPUMarkTwins(t *testing.T) {
	cpuTwins(t, cpuSizes, func(a *cpuArena, k cpuKernels, f Format) []any {
		rows, cols := 1+a.IntN(12), 1+a.IntN(40)
		stride := stage.Ceil(cols, cpuLanes) * cpuLanes
		n, cuts := rows*stride, a.below(2, 1<<16, 1<<25, math.MaxInt32)
		m := markArgs{
			size: f.Size, cols: cols, stride: stride, rows: rows + f.Size - 1, extras: a.IntN(2) == 0,
			t: cpuSlice(a, n, cuts), u: cpuSlice(a, n, cuts), packed: cpuSlice(a, n, a.Uint32),
			centres: cpuSlice(a, n/8, func() byte { return 0xFF }), totals: cpuSlice(a, n, a.Int32),
			squares: cpuSlice(a, n*a.IntN(2), a.Uint64), ring: cpuSlice(a, (f.Size-1)*stride, a.Int32),
			peaks: cpuSlice[int32](a, stride+2*cpuLanes, nil), sums: cpuSlice[int32](a, stride+2*cpuLanes, nil),
		}
		m.raw, m.level = a.rawAndLevel((m.rows-1)*cols+stride, m.rows*stride)
		switched := k.mark(&m)
		m.ring, m.peaks, m.sums = nil, nil, nil // each uses them in its own way
		return []any{switched, m}
	})
}

func TestCPUListTwins(t *testing.T) {
	cpuTwins(t, cpuSizes, func(a *cpuArena, k cpuKernels, _ Format) []any {
		words := cpuSlice(a, 1+a.IntN(20), func() uint64 {
			word := uint64(math.MaxUint64)
			for range a.IntN(8) {
				word &= a.Uint64()
			}
			return word
		})
		dst := cpuSlice(a, listGo(make([]uint32, 64*len(words)), words)+listSlack, a.Uint32)
		return []any{dst[:k.list(dst, words)], words}
	})
}

func TestCPUGatherTwins(t *testing.T) {
	cpuTwins(t, cpuSizes, func(a *cpuArena, k cpuKernels, f Format) []any {
		rows, cols := 1+a.IntN(12), 1+a.IntN(40)
		stride := stage.Ceil(cols, cpuLanes) * cpuLanes
		g := gatherArgs{size: f.Size, cols: cols, stride: stride, dtype: f.DType, inverse: stage.Ceil(1<<40, stride), top: a.IntN(32000)}
		g.raw, g.level = a.rawAndLevel((rows+f.Size-1)*cols+2*cpuLanes, (rows+f.Size-1)*stride+2*cpuLanes)
		g.centres = cpuSlice(a, 1+a.IntN(9), func() uint32 { return uint32(a.IntN(rows)*stride + a.IntN(cols)) })
		slices.Sort(g.centres)
		g.dst = cpuSlice(a, len(g.centres)*f.RecordSize(), func() byte { return 0xFF })
		return []any{k.gather(&g), g.dst, g.centres, g.raw, g.level}
	})
}

func TestCPUEpochTwins(t *testing.T) {
	cpuTwins(t, cpuSizes, func(a *cpuArena, k cpuKernels, f Format) []any {
		n := cpuLanes * (1 + a.IntN(9))
		e := epochArgs{
			window: track.MaxEpoch + a.IntN(track.MaxWindow-track.MaxEpoch), next: cpuSlice(a, n, a.Int32),
			count: cpuSlice(a, n, a.below(1, 769)), sum: cpuSlice[int32](a, n, nil),
			packed: cpuSlice(a, n, a.Uint32), quiet: cpuSlice(a, n, a.Uint64),
			mean:     cpuSlice(a, n, func() float64 { return float64(a.IntN(65535)) + []float64{0, 0.5, a.Float64()}[a.IntN(3)] }),
			variance: cpuSlice(a, n, func() float64 { return []float64{0, 1, 1e6, 1e13, math.MaxFloat64}[a.IntN(5)] * a.Float64() }),
			squares:  cpuSlice(a, n, func() uint64 { return a.Uint64N(1 << 42) }),
			size:     f.Size, nSigma: 10 * a.Float64(), t: cpuSlice(a, n, a.Int32), u: cpuSlice(a, n, a.Int32),
		}
		_, e.level = a.rawAndLevel(0, n)
		for i, count := range e.count {
			e.sum[i] = a.Int32N(count*math.MaxUint16 + 1)
			e.packed[i] = e.packed[i]&0xFF | a.Uint32N(e.packed[i]&0xFF*math.MaxUint16+1)<<8
		}
		k.drain(&e)
		count, sum := slices.Clone(e.count), slices.Clone(e.sum)
		[]func(*epochArgs){k.fold, k.foldNoise}[a.IntN(2)](&e)
		k.cuts(&e)
		return []any{count, sum, e}
	})
}
