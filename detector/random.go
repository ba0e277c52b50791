package detector

import (
	"math"
	"sync"
)

// stream is SplitMix64. The simulator needs one that starts anywhere at no cost, and normal values several times
// as fast as math/rand gives them.
type stream uint64

// purpose tells a frame's streams apart.
type purpose uint64

const (
	darkNoise purpose = iota
	dataNoise
	photonPlaces
)

const golden = 0x9e3779b97f4a7c15

// newStream gives each of 2^34 frames a stretch of 2^28 values of its own for each purpose.
func newStream(seed uint64, p purpose, index int) stream {
	s := stream(seed)
	return stream(s.next() + (uint64(index)<<2|uint64(p))<<28*golden)
}

func (s *stream) next() uint64 {
	*s += golden
	z := uint64(*s)
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

func (s *stream) skip(values int) { *s += stream(values) * golden }

// uniform returns a value above 0 and below 1.
func (s *stream) uniform() float64 { return (float64(s.next()>>12) + 0.5) / (1 << 52) }

// A normal value is the quantile of 32 random bits, and so reaches 6.3 sigma. It is interpolated in a table, except
// in the cells beyond 2.66 sigma, where the curve bends too much.
const cellBits, cells, tailCells = 20, 1 << 12, 16

func quantile(p float64) float32 { return float32(math.Sqrt2 * math.Erfinv(2*p-1)) }

var quantiles = sync.OnceValue(func() *[cells][2]float32 {
	var table [cells][2]float32
	for i := tailCells; i < cells-tailCells; i++ {
		low, high := quantile(float64(i)/cells), quantile(float64(i+1)/cells)
		table[i] = [2]float32{low, (high - low) / (1 << cellBits)}
	}
	return &table
})

const batchOfNormals = 256

// normals fills dst, whose length is even and at most batchOfNormals, with standard normal values.
func (s *stream) normals(dst []float32) {
	table, rng := quantiles(), *s
	var bits [batchOfNormals]uint32
	for i := 1; i < len(dst); i += 2 {
		u := rng.next()
		bits[i-1], bits[i] = uint32(u), uint32(u>>32)
	}
	for i, u := range bits[:len(dst)] {
		cell := &table[u>>cellBits]
		dst[i] = cell[0] + float32(cell[1]*float32(int32(u&(1<<cellBits-1))))
		if u>>cellBits-tailCells >= cells-2*tailCells {
			dst[i] = quantile((float64(u) + 0.5) / (1 << 32))
		}
	}
	*s = rng
}
