package photon

import (
	"bytes"
	"errors"
	"image"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
)

var oddValues = []float64{
	0, math.Copysign(0, -1), math.NaN(), math.Inf(1), math.Inf(-1),
	1e300, -3e38, 2e19, -2e19, 5e6, 16777217, 1e-22, 1e-42,
}

// A trial is random options, and random clusters for them.
type trial struct {
	opt   Options
	scene *scene
}

func newTrial(r *rand.Rand, f cluster.Format, rows, cols, clusters int) trial {
	c := trial{randomOptions(r, f, rows, cols), &scene{format: f}}
	frameClusters, strays := oneOf(r, 2, 30, 2+rows*cols/100, 2+clusters), r.IntN(5) == 0
	x, y := 0, 0
	for range clusters {
		for r.IntN(frameClusters) == 0 {
			c.scene.newFrame()
		}
		if r.IntN(10) == 0 { // on or just beyond the previous cluster
			x = min(max(x+r.IntN(2*f.Size+1)-f.Size, 0), cols-1)
			y = min(max(y+r.IntN(2*f.Size+1)-f.Size, 0), rows-1)
		} else {
			x, y = r.IntN(cols), r.IntN(rows)
		}
		if strays && r.IntN(50) == 0 {
			c.scene.add(oneOf(r, x, cols, 32768, 65535), oneOf(r, y, rows, 65535), randomValues(r, f.Size)...)
		} else {
			c.scene.add(x, y, randomValues(r, f.Size)...)
		}
	}
	return c
}

func randomValues(r *rand.Rand, size int) []float64 {
	values := cloud(r, size, 1.2*r.Float64()-0.6, 1.2*r.Float64()-0.6, oneOf[float64](r, 0, 19, 19, 500))
	switch r.IntN(10) {
	case 0:
		for range 1 + r.IntN(3) {
			values[r.IntN(len(values))] = oneOf(r, oddValues...)
		}
	case 1: // ties, and energies on the edges of windows and bins
		for i := range values {
			values[i] = oneOf[float64](r, 0, 0, 100, 200, -100)
		}
	case 2:
		scale := oneOf(r, 1e-23, 1e-43, 1e16, -1)
		for i := range values {
			values[i] *= scale
		}
	}
	return values
}

func randomOptions(r *rand.Rand, f cluster.Format, rows, cols int) Options {
	maybe := func() bool { return r.IntN(2) == 0 }
	o := Options{
		Rows: rows, Cols: cols, Format: f,
		Core: maybe(), Isolated: maybe(), HitMap: maybe(), Offsets: r.IntN(6) == 0, Moments: maybe(),
		SpectrumBins:  oneOf(r, 0, 1, 20, 2048, mostSharedBins, mostSharedBins+1, MaxBins),
		SpectrumRange: oneOf(r, [2]float64{0, 2000}, [2]float64{-300.7, 1200.1}),
		Slices:        oneOf(r, 0, 1, 7),
		Zoom:          r.IntN(2),
	}
	if maybe() {
		o.Factor = randomFactors(r, rows*cols)
		o.Factor[r.IntN(rows*cols)] = 0
	}
	if maybe() {
		o.Ignored = make([]uint8, rows*cols)
		for range rows * cols / 8 {
			o.Ignored[r.IntN(rows*cols)] = oneOf[uint8](r, 1, 128)
		}
	}
	if maybe() {
		x, y := r.IntN(cols)/2, r.IntN(rows)/2
		o.ROI = image.Rect(oneOf(r, x, -1), y, x+1+r.IntN(cols), oneOf(r, y+1+r.IntN(rows), 1<<20))
	}
	o.Windows = randomWindows(r)
	if r.IntN(4) > 0 {
		windows := max(len(o.Windows), 1)
		for range windows {
			o.Tables = append(o.Tables, randomTable(r))
		}
		o.Zoom = oneOf(r, 0, 1, 3, 8, 25, MaxZoom)
		for windows*rows*cols*o.Zoom*o.Zoom > 1<<20 && o.Zoom > 1 {
			o.Zoom /= 2
		}
	}
	return o
}

func randomWindows(r *rand.Rand) [][2]float32 {
	inf := float32(math.Inf(1))
	var many [][2]float32
	for lo := float32(0); len(many) < MaxWindows; lo += 100 {
		many = append(many, [2]float32{lo, lo + oneOf[float32](r, 50, 100)})
	}
	return oneOf(r, nil, nil, [][2]float32{{900, 1500}}, [][2]float32{{-inf, 0}, {200, 1200}, {1200, inf}}, many)
}

// randomTable need not rise: the back ends must stay in bounds whatever a file holds.
func randomTable(r *rand.Rand) *Table {
	t, rising := new(Table), r.IntN(4) > 0
	fill := func(edges []uint16) {
		for i := range edges {
			edges[i] = uint16(r.Uint32())
		}
		if rising {
			slices.Sort(edges)
		}
	}
	fill(t.X[:])
	for strip := range t.Y {
		fill(t.Y[strip][:])
	}
	return t
}

// place copies records to a random kind of memory, at times to an odd address.
func place(r *rand.Rand, dev *device.Device, records frame.Array) frame.Array {
	skip := oneOf(r, 0, 0, 0, 1, 2, 4)
	buf := must(oneOf(r, device.CPU().Alloc, dev.AllocHost, dev.Alloc, dev.Alloc)(skip + records.ByteSize()))
	if err := device.Copy(buf, skip, records.Buffer(), records.Offset(), records.ByteSize()); err != nil {
		panic(err)
	}
	return must(frame.FromBuffer(buf, skip, frame.Uint8, records.Shape()...))
}

// run adds the scene in random batches, and returns the bytes of all that the engine gives.
func (c trial) run(t rapid.TB, f form, r *rand.Rand, wantPhotons bool) map[string][]byte {
	c.opt.Threads = oneOf(r, 1, 2, 3, 7)
	e := f.open(t, c.opt)
	defer e.Close()
	if r.IntN(3) == 0 {
		_ = e.Add(c.scene.array(), c.scene.counts, nil)
		ok(t, errors.Join(e.Reset(), e.ResetSlices()))
	}
	results := map[string][]byte{}
	for from, frames := 0, len(c.scene.counts); from < frames; {
		to := min(from+oneOf(r, 0, 1, 5, frames/3, frames), frames)
		batch := c.scene.frames(from, to)
		records := place(r, f.dev, batch.array())
		var photons []Photon
		if wantPhotons {
			photons = slices.Repeat([]Photon{{-7, -7, -7, -7}}, records.Shape()[0])
		}
		err := e.Add(records, batch.counts, photons)
		records.Release()
		if bad, isStray := errors.AsType[*CentreError](err); !isStray {
			ok(t, err)
		} else if results["first stray"] == nil {
			results["first stray"] = raw.Bytes([]int{from + bad.Frame, bad.X, bad.Y})
		}
		results["photons"] = append(results["photons"], raw.Bytes(photons)...)
		from = to
	}
	readAll(e, results)
	return results
}

// readAll leaves out the sums that the engine does not have.
func readAll(e *Engine, results map[string][]byte) {
	results["counts"] = raw.Bytes([]Counts{must(e.Counts())})
	if s, err := e.Spectrum(); err == nil {
		results["spectrum"] = raw.Bytes(append(s.Counts, s.Below, s.Above))
	}
	if hits, err := e.HitMap(); err == nil {
		results["hit map"] = raw.Bytes(hits)
	}
	if picture, err := e.Image(); err == nil {
		results["image"] = raw.Bytes(picture)
	}
	if offsets, err := e.Offsets(); err == nil {
		results["offsets"] = raw.Bytes(offsets)
	}
	if m, err := e.Moments(); err == nil {
		results["moments"] = raw.Bytes(m.Pixels)
	}
	if n := e.cfg.Slices; n > 0 {
		results["low slices"] = raw.Bytes(must(e.SliceSum(0, n/2)))
		results["high slices"] = raw.Bytes(must(e.SliceSum(n/2, n)))
	}
}

func (c trial) compare(t rapid.TB, f form, r *rand.Rand) {
	wantPhotons := r.IntN(3) > 0
	got, want := c.run(t, f, r, wantPhotons), c.run(t, referenceForm(), r, wantPhotons)
	if len(got) != len(want) {
		t.Errorf("%d results, want %d", len(got), len(want))
	}
	for name := range want {
		if !bytes.Equal(got[name], want[name]) {
			t.Errorf("%v on %d×%d pixels: the reference has other %s", c.opt.Format, c.opt.Rows, c.opt.Cols, name)
		}
	}
}

func allFormats() (formats []cluster.Format) {
	for _, size := range []int{3, 5, 7, 9} {
		for _, t := range []frame.DType{frame.Int32, frame.Int16, frame.Float32, frame.Float64} {
			formats = append(formats, cluster.Format{Size: size, DType: t})
		}
	}
	return formats
}

func TestAnyRunEqualsTheReference(t *testing.T) {
	eachFastForm(t, func(t *testing.T, f form) {
		rapid.Check(t, func(t *rapid.T) {
			format := rapid.SampledFrom(allFormats()).Draw(t, "format")
			rows, cols := rapid.IntRange(1, 70).Draw(t, "rows"), rapid.IntRange(1, 70).Draw(t, "cols")
			clusters := rapid.IntRange(0, 700).Draw(t, "clusters")
			r := seeded(rapid.Uint64().Draw(t, "seed"))
			if r.IntN(8) == 0 {
				clusters += 7000 // enough for several threads
			}
			newTrial(r, format, rows, cols, clusters).compare(t, f, r)
		})
	})
}

func TestKernelsEqualTheReference(t *testing.T) {
	shapes := [][2]int{{1, 1}, {24, 31}, {crowdedTile + 3, 9}, {5, 2*crowdedTile + 1}, {64, 48}}
	eachFastForm(t, func(t *testing.T, f form) {
		for i, format := range slices.Repeat(allFormats(), 2) {
			r, shape := seeded(uint64(i)), shapes[i%len(shapes)]
			newTrial(r, format, shape[0], shape[1], 1+r.IntN(3000)).compare(t, f, r)
		}
	})
}

// These runs have several rounds on the CPU, several turns for each block on a GPU, and the longest rows and columns.
func TestLargeRunsEqualTheReference(t *testing.T) {
	for i, size := range [][3]int{{420, 830, 150_000}, {2, 2, 20_000}, {3, 32767, 9000}, {32767, 3, 9000}} {
		r := seeded(uint64(i))
		c := newTrial(r, usual, size[0], size[1], size[2])
		c.opt.HitMap, c.opt.Moments, c.opt.Offsets, c.opt.Zoom, c.opt.Slices = true, true, true, max(c.opt.Zoom, 1), 3
		c.opt.ROI, c.opt.Isolated = image.Rectangle{}, i != 1
		eachFastForm(t, func(t *testing.T, f form) { c.compare(t, f, r) })
	}
}

// Every element of this image is counted hundreds of times, by many threads at once.
func TestKernelsEqualTheReferenceOnASmallImage(t *testing.T) {
	r := seeded(1)
	c := trial{scene: flatField(r, usual, 3, 5, 3, 30_000), opt: Options{
		Rows: 3, Cols: 5, Format: usual, HitMap: true, Zoom: 3,
		Windows: [][2]float32{{0, 1150}, {1150, 1200}, {1200, 1300}},
		Tables:  []*Table{evenTable(), randomTable(r), evenTable()},
	}}
	eachFastForm(t, func(t *testing.T, f form) { c.compare(t, f, r) })
}
