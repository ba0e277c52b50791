package photon

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
)

// A scene is the clusters of some frames.
type scene struct {
	format  cluster.Format
	records []byte
	counts  []int
}

func (s *scene) array() frame.Array {
	size := s.format.RecordSize()
	return must(frame.Of(s.records, len(s.records)/size, size))
}

// frames returns frames from to to-1, which share s's memory.
func (s *scene) frames(from, to int) *scene {
	offset := func(f int) (n int) {
		for _, count := range s.counts[:f] {
			n += count * s.format.RecordSize()
		}
		return n
	}
	return &scene{s.format, s.records[offset(from):offset(to)], s.counts[from:to]}
}

func (s *scene) newFrame() { s.counts = append(s.counts, 0) }

// add appends a cluster to the last frame. Its values are given row by row, and those that are left out are 0.
func (s *scene) add(x, y int, values ...float64) {
	if s.counts == nil {
		s.newFrame()
	}
	s.counts[len(s.counts)-1]++
	size := s.format.RecordSize()
	s.records = append(s.records, make([]byte, size)...)
	record := s.records[len(s.records)-size:]
	binary.LittleEndian.PutUint16(record, uint16(x))
	binary.LittleEndian.PutUint16(record[2:], uint16(y))
	stored := record[max(4, s.format.DType.Size()):]
	for i, v := range values {
		switch s.format.DType {
		case frame.Int16:
			raw.As[int16](stored)[i] = int16(whole(v, math.MaxInt16))
		case frame.Int32:
			raw.As[int32](stored)[i] = int32(whole(v, math.MaxInt32))
		case frame.Float32:
			raw.As[float32](stored)[i] = float32(v)
		default:
			raw.As[float64](stored)[i] = v
		}
	}
}

func whole(v, most float64) float64 {
	if math.IsNaN(v) {
		return 0
	}
	return min(max(math.Round(v), -most-1), most)
}

// cloud returns the size×size values of a photon of 1200 ADU at dx, dy from the middle of the centre pixel.
func cloud(r *rand.Rand, size int, dx, dy, noise float64) []float64 {
	const sigma = 0.28
	var alongX, alongY [9]float64
	before := func(edge float64) float64 { return math.Erf(edge/(sigma*math.Sqrt2)) / 2 }
	for i := range size {
		middle := float64(i - size/2)
		alongX[i] = before(middle+0.5-dx) - before(middle-0.5-dx)
		alongY[i] = before(middle+0.5-dy) - before(middle-0.5-dy)
	}
	values := make([]float64, size*size)
	for i := range values {
		values[i] = 1200*alongY[i/size]*alongX[i%size] + noise*r.NormFloat64()
	}
	return values
}

// flatField returns frames of photons at random places, in raster order.
func flatField(r *rand.Rand, f cluster.Format, rows, cols, frames, photons int) *scene {
	s, pixels := &scene{format: f}, make([]int, photons)
	for range frames {
		s.newFrame()
		for i := range pixels {
			pixels[i] = r.IntN(rows * cols)
		}
		slices.Sort(pixels)
		for _, pixel := range pixels {
			s.add(pixel%cols, pixel/cols, cloud(r, f.Size, r.Float64()-0.5, r.Float64()-0.5, 19)...)
		}
	}
	return s
}

// train returns the table of a scene, taken as a flat field.
func train(s *scene, rows, cols int) *Table {
	e := must(New(device.CPU(), Options{Rows: rows, Cols: cols, Format: s.format, Offsets: true}))
	defer e.Close()
	if err := e.Add(s.array(), s.counts, nil); err != nil {
		panic(err)
	}
	return must(NewTable(must(e.Offsets())))
}

func randomFactors(r *rand.Rand, pixels int) []float32 {
	factors := make([]float32, pixels)
	for i := range factors {
		factors[i] = float32(1 + 0.04*r.NormFloat64())
	}
	return factors
}
