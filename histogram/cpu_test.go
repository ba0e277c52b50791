package histogram

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/pedestal"
)

func cpuMust[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func cpuPick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func cpuVariants(c *config) []cpuKernels {
	return slices.CompactFunc([]cpuKernels{portableKernels(c), fastestKernels(c)}, func(a, b cpuKernels) bool { return a.name == b.name })
}

func cpuRandomConfig(r *rand.Rand) *config {
	rows, cols := 1+r.IntN(5), 1+r.IntN(cpuPick(r, 4, 40, 500))
	o := Options{
		Bins:      cpuPick(r, 1, 2, 7, 100, 1000, 1024),
		Range:     cpuPick(r, [2]float64{0, 65536}, [2]float64{-20, 30}, [2]float64{990, 1010}, [2]float64{-0.1, 1000.7}, [2]float64{0, 65535}),
		DType:     cpuPick(r, frame.Uint16, frame.Uint16, frame.Uint16, frame.Float32, frame.Float64),
		CountType: cpuPick(r, frame.Uint8, frame.Uint16, frame.Uint32, frame.Uint64),
		Threads:   1 + r.IntN(4),
	}
	if rows*cols < 20 && r.IntN(3) == 0 {
		o.Bins = MaxBins
	}
	if share := cpuPick(r, 0, 0.1, 0.9); share > 0 {
		o.Mask = make([]uint8, rows*cols)
		for i := range o.Mask {
			if r.Float64() < share {
				o.Mask[i] = uint8(1 + r.IntN(255))
			}
		}
		o.Mask[r.IntN(rows*cols)] = 0
	}
	if o.DType == frame.Uint16 && r.IntN(4) > 0 {
		o.Pedestal = cpuMust(pedestal.New(rows, cols, pedestal.Options{}))
		o.Epoch = cpuPick(r, NoTracking, 1, 3, 64, 1024)
		o.PedestalWindow = max(o.Epoch, cpuPick(r, 2, 100, 40000))
	}
	return cpuMust(newConfig(rows, cols, o))
}

// cpuRandomFrames has noise around 1000, the extremes of the type, and values on and next to the edges of bins.
func cpuRandomFrames(r *rand.Rand, c *config, n int) frame.Array {
	values, edges := make([]float64, n*c.pixels()), (&Histogram{cfg: c}).Edges()
	for i := range values {
		switch edge := cpuPick(r, edges...); r.IntN(12) {
		case 0:
			values[i] = cpuPick(r, math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1), 1e30, -1e30, c.Range[0], c.Range[1])
		case 1:
			values[i] = edge
		case 2:
			values[i] = math.Nextafter(edge, cpuPick(r, -1e9, 1e9))
		case 3:
			values[i] = float64(math.Nextafter32(float32(edge), cpuPick[float32](r, -1e9, 1e9)))
		default:
			values[i] = 1000 + 8*r.NormFloat64()
		}
	}
	switch c.DType {
	case frame.Float64:
		return cpuMust(frame.Of(values, n, c.rows, c.cols))
	case frame.Float32:
		return cpuConvert(c, values, func(x float64) float32 { return float32(x) })
	}
	return cpuConvert(c, values, func(x float64) uint16 {
		if x > 0 {
			return uint16(min(x, math.MaxUint16))
		}
		return 0
	})
}

func cpuConvert[T frame.Element](c *config, values []float64, convert func(float64) T) frame.Array {
	out := make([]T, len(values))
	for i, x := range values {
		out[i] = convert(x)
	}
	return cpuMust(frame.Of(out, len(out)/c.pixels(), c.rows, c.cols))
}

func cpuRandomPedestal(r *rand.Rand, c *config) (mean, variance []float64) {
	for range c.pixels() {
		mean = append(mean, cpuPick(r, 0, 65535, 1000, 999.5, 1000+r.NormFloat64(), 1000+9*r.NormFloat64()))
		variance = append(variance, cpuPick(r, 0, 4, 64, 100*r.Float64(), 1e9))
	}
	return mean, variance
}

// cpuRandomCounts are empty, or all within 2 of their maximum.
func cpuRandomCounts(r *rand.Rand, c *config) []byte {
	counts := make([]byte, c.pixels()*c.pixelBytes())
	if r.IntN(3) == 0 {
		counts = bytes.Repeat([]byte{0xFF}, len(counts))
		for i := 0; i < len(counts); i += c.CountType.Size() {
			counts[i] -= uint8(i % 3)
		}
	}
	return counts
}

func TestCPUKernelsEqualReference(t *testing.T) {
	for seed := range uint64(250) {
		r := rand.New(rand.NewPCG(seed, 3))
		c := cpuRandomConfig(r)
		want := &reference{config: c, counts: cpuRandomCounts(r, c)}
		engines := []engine{want}
		for _, kernels := range cpuVariants(c) {
			engines = append(engines, newCPUWith(c, slices.Clone(want.counts), kernels))
		}
		each := func(do func(engine) error) {
			for _, e := range engines {
				if err := do(e); err != nil {
					t.Fatalf("seed %d, %s, %s: %v", seed, e.name(), c.describe(), err)
				}
			}
		}
		nSigma := 3.0
		for fill := range 4 {
			if c.subtract && (fill == 0 || r.IntN(6) == 0) {
				mean, variance := cpuRandomPedestal(r, c)
				each(func(e engine) error { return e.restart(mean, variance) })
			}
			nSigma = cpuPick(r, nSigma, nSigma, 0.5, 3, 1e300)
			frames := cpuRandomFrames(r, c, 1+r.IntN(min(cpuPick(r, 3, 150, 3*cpuTileFrames), 100_000/c.pixels())))
			each(func(e engine) error { return e.fill(frames, nSigma) })
			outside := cpuMust(want.takeOutside())
			for _, e := range engines[1:] {
				where := fmt.Sprintf("seed %d, fill %d, %s, %s", seed, fill, e.name(), c.describe())
				if !bytes.Equal(e.(*cpuEngine).counts, want.counts) {
					t.Fatalf("%s: the counts differ", where)
				}
				if got := cpuMust(e.takeOutside()); got != outside {
					t.Fatalf("%s: outside %+v, want %+v", where, got, outside)
				}
				if c.subtract && !bytes.Equal(raw.Bytes(cpuMust(e.tracked())), raw.Bytes(want.mean)) {
					t.Fatalf("%s: the tracked means differ", where)
				}
			}
		}
	}
}

// cpuScene is a detector with pedestals that differ, noise, and charge in one sample of 20.
func cpuScene(frames, pixels int) (samples []uint16, mean, variance []float64) {
	r := rand.New(rand.NewPCG(1, 2))
	for range pixels {
		mean, variance = append(mean, 5000+200*r.NormFloat64()), append(variance, 225)
	}
	samples = make([]uint16, frames*pixels)
	for i := range samples {
		x := mean[i%pixels] + 15*r.NormFloat64()
		if r.IntN(20) == 0 {
			x += 1200 * r.Float64()
		}
		samples[i] = uint16(x)
	}
	return samples, mean, variance
}

func BenchmarkCPUFill(b *testing.B) {
	const n, side = 512, 400
	samples, mean, variance := cpuScene(n, side*side)
	frames, dark := cpuMust(frame.Of(samples, n, side, side)), cpuMust(pedestal.New(side, side, pedestal.Options{}))
	for _, mode := range []struct {
		name string
		Options
	}{
		{"raw", Options{Bins: 1000, Range: [2]float64{0, 16384}}},
		{"narrow", Options{Bins: 1000, Range: [2]float64{4000, 7000}}},
		{"tracked", Options{Bins: 1000, Range: [2]float64{-200, 1800}, Pedestal: dark}},
		{"tracked1024", Options{Bins: 1024, Range: [2]float64{-200, 1800}, Pedestal: dark}},
	} {
		c := cpuMust(newConfig(side, side, mode.Options))
		for _, kernels := range cpuVariants(c) {
			b.Run(mode.name+"/"+kernels.name, func(b *testing.B) {
				counts := cpuMust(device.CPU().Alloc(c.pixels() * c.pixelBytes()))
				defer counts.Release()
				clear(counts.Bytes())
				e := newCPUWith(c, counts.Bytes(), kernels)
				if c.subtract {
					if err := e.restart(mean, variance); err != nil {
						b.Fatal(err)
					}
				}
				for b.Loop() {
					if err := e.fill(frames, c.NSigma); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(b.N*n)/b.Elapsed().Seconds(), "frames/s")
			})
		}
	}
}
