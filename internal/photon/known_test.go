package photon

import (
	"errors"
	"image"
	"math"
	"slices"
	"testing"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
)

func equal[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: %v, want %v", what, got, want)
	}
}

// nonZero returns the places of the counts, each as often as it was counted.
func nonZero[T uint32 | uint64](counts []T) (places []int) {
	for i, n := range counts {
		places = append(places, slices.Repeat([]int{i}, int(n))...)
	}
	return places
}

// lone returns the values of a 3×3 cluster with all its charge in the centre.
func lone(energy float64) []float64 { return []float64{4: energy} }

// evenTable leaves raw offsets nearly as they are.
func evenTable() *Table { return must(NewTable(slices.Repeat([]uint64{1}, OffsetBins*OffsetBins))) }

func TestKernelsPlaceKnownClusters(t *testing.T) {
	s := &scene{format: usual}
	for _, c := range knownOffsets {
		var values []float64
		for _, v := range slices.Concat(c.values[0][:], c.values[1][:], c.values[2][:]) {
			values = append(values, float64(v))
		}
		s.add(1, 2, values...)
	}
	s.add(3, 0, 0, 0, 0, 0, 600, 610) // placed beyond the last column
	eachForm(t, func(t *testing.T, f form) {
		e := f.open(t, Options{Rows: 3, Cols: 4, Format: usual, Tables: []*Table{evenTable()}, Zoom: 8, Offsets: true})
		equal(t, "photons", photonsOf(t, e, s), []Photon{
			{54470, 42818, 263, 0}, {33146, 34051, 1164, 0}, {65805, 32766, 1210, 0}, {65805, 32766, 1210, 0},
		})
		equal(t, "image", nonZero(must(e.Image())), []int{19*32 + 16, 20*32 + 12, 21*32 + 14})
		equal(t, "offsets", nonZero(must(e.Offsets())), []int{2*512 + 255, 2*512 + 255, 258*512 + 266, 425*512 + 334})
		equal(t, "counts", []Counts{must(e.Counts())}, []Counts{{Clusters: 4, Kept: 4, OffSensor: 1}})
	})
}

func TestKernelsChargeAClusterToItsFirstCut(t *testing.T) {
	const side = 20
	opt := Options{
		Rows: side, Cols: side, Format: usual, Ignored: make([]uint8, side*side), ROI: image.Rect(2, 0, 18, side),
		Isolated: true, Windows: [][2]float32{{100, 200}, {200, 300}},
		SpectrumBins: 4, SpectrumRange: [2]float64{0, 400}, Slices: 2, HitMap: true, Zoom: 1,
	}
	opt.Ignored[0] = 1
	s := &scene{format: usual}
	s.add(0, 0, lone(50)...)   // ignored, and would fail all the other cuts
	s.add(1, 1, lone(50)...)   // outside the region
	s.add(3, 3, lone(50)...)   // overlaps the one before, though that is removed
	s.add(18, 9, lone(150)...) // at the region's end
	s.add(2, 9, lone(100)...)
	s.add(6, 9, lone(200)...)
	s.add(10, 9, lone(300)...)
	s.add(14, 9, lone(-1)...)
	eachForm(t, func(t *testing.T, f form) {
		e := f.open(t, opt)
		var windows []int32
		for _, p := range photonsOf(t, e, s) {
			windows = append(windows, p.Window)
		}
		equal(t, "windows", windows, []int32{-1, -1, -1, -1, 0, 1, -1, -1})
		want := Counts{Clusters: 8, Ignored: 1, OutsideROI: 2, Overlapping: 1, OutsideWindows: 2, Kept: 2}
		equal(t, "counts", []Counts{must(e.Counts())}, []Counts{want})
		spectrum := must(e.Spectrum())
		equal(t, "spectrum", append(spectrum.Counts, spectrum.Below, spectrum.Above), []uint64{0, 1, 1, 1, 1, 0})
		equal(t, "hit map", nonZero(must(e.HitMap())), []int{9*side + 2, 9*side + 6})
		equal(t, "image", nonZero(must(e.Image())), []int{9*side + 2, side*side + 9*side + 6})

		ok(t, e.Reset())
		equal(t, "counts after Reset", []Counts{must(e.Counts())}, []Counts{{}})
		equal(t, "upper slice", nonZero(must(e.SliceSum(1, 2))), []int{9*side + 6, 9*side + 10})
		ok(t, e.ResetSlices())
		equal(t, "slices after ResetSlices", nonZero(must(e.SliceSum(0, 2))), nil)
	})
}

// Each frame has two clusters, in either order. They lie about the corner where four of a GPU's tiles meet.
func TestKernelsFindOverlapsInAnyOrder(t *testing.T) {
	const side = crowdedTile + 12
	eachForm(t, func(t *testing.T, f form) {
		for _, size := range []int{3, 9} {
			s := &scene{format: cluster.Format{Size: size, DType: frame.Int16}}
			var overlap []bool
			for _, dy := range []int{-size, 1 - size, 0, size - 1, size} {
				for dx := -size; dx <= size; dx++ {
					s.newFrame()
					s.add(crowdedTile, crowdedTile-1)
					s.add(crowdedTile+dx, crowdedTile-1+dy)
					overlap = append(overlap, max(dx, -dx, dy, -dy) < size)
				}
			}
			e := f.open(t, Options{Rows: side, Cols: side, Format: s.format, Isolated: true})
			for i, p := range photonsOf(t, e, s) {
				if removed := p.Window < 0; removed != overlap[i/2] {
					t.Errorf("size %d, frame %d: removed is %v", size, i/2, removed)
				}
			}
		}
	})
}

func TestKernelsCorrectEachValueByItsOwnPixel(t *testing.T) {
	s := &scene{format: cluster.Format{Size: 5, DType: frame.Float32}}
	s.add(0, 0, slices.Repeat([]float64{1.5}, 25)...)
	opt := Options{Rows: 2, Cols: 3, Format: s.format, Factor: []float32{1, 2, 4, 8, 16, 32}, Moments: true}
	eachForm(t, func(t *testing.T, f form) {
		for core, want := range map[bool]float32{false: 1.5 * 63, true: 1.5 * 27} {
			opt.Core = core
			e := f.open(t, opt)
			equal(t, "photons", photonsOf(t, e, s), []Photon{{middle, middle, want, 0}})
			row := [3]int64{384, 384, 384}
			equal(t, "moments", must(e.Moments()).Pixels, []PixelMoments{0: {1, [3][3]int64{row, row, row}}, 5: {}})
		}
	})
}

func TestKernelsTakeValuesThatAreNotFinite(t *testing.T) {
	s := &scene{format: cluster.Format{Size: 3, DType: frame.Float64}}
	s.add(0, 0, math.NaN(), 1e300, math.Inf(-1), -1.999/256)
	opt := Options{Rows: 1, Cols: 1, Format: s.format, SpectrumBins: 1, SpectrumRange: [2]float64{0, 1}, Moments: true}
	opt.Tables = []*Table{evenTable()}
	eachForm(t, func(t *testing.T, f form) {
		e := f.open(t, opt)
		p := photonsOf(t, e, s)[0]
		if p.X != 32766 || p.Y != 32766 || p.Window != 0 || p.Energy == p.Energy || must(e.Spectrum()).Above != 1 {
			t.Errorf("photon %+v, spectrum %+v", p, must(e.Spectrum()))
		}
		want := PixelMoments{1, [3][3]int64{{0, momentLimit, -momentLimit}, {-1}}}
		equal(t, "moments", must(e.Moments()).Pixels, []PixelMoments{want})
	})
}

// The fast back ends count in bytes. Here each byte wraps around while its neighbours are about to.
func TestKernelsCountBeyondAByte(t *testing.T) {
	const cols = 7
	eachForm(t, func(t *testing.T, f form) {
		e := f.open(t, Options{Rows: 1, Cols: cols, Format: usual, HitMap: true, Zoom: 1})
		var want []int
		add := func(n int, columns ...int) {
			s := &scene{format: usual}
			for _, x := range slices.Repeat(columns, n) {
				s.add(x, 0)
				want = append(want, x)
			}
			photonsOf(t, e, s)
			slices.Sort(want)
			equal(t, "image", nonZero(must(e.Image())), want)
			equal(t, "hit map", nonZero(must(e.HitMap())), want)
		}
		add(255, 0, 1, 2, 3, 4, 5, 6)
		add(1, 0, 5)
		add(1000, 0, 1, 2, 3, 4, 5, 6)
		add(1<<16, 6)
	})
}

func TestKernelsNameACentreOutsideTheSensor(t *testing.T) {
	s := &scene{format: usual}
	s.add(1, 1, lone(10)...)
	s.newFrame()
	s.add(3, 2, lone(10)...)
	s.add(4, 2, lone(10)...)
	s.add(65535, 65535, lone(10)...)
	opt := Options{Rows: 3, Cols: 4, Format: usual, Factor: make([]float32, 12), Isolated: true, HitMap: true, Zoom: 1}
	eachForm(t, func(t *testing.T, f form) {
		e, records := f.open(t, opt), must(s.array().To(f.dev))
		defer records.Release()
		err := e.Add(records, s.counts, nil)
		if bad, isStray := errors.AsType[*CentreError](err); !isStray || *bad != (CentreError{1, 4, 2, 3, 4}) {
			t.Fatalf("Add returned %v", err)
		}
		photonsOf(t, e, s.frames(0, 1))
		equal(t, "hit map", nonZero(must(e.HitMap())), []int{5, 5, 11})
	})
}
