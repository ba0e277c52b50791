package detector

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"io"
	"math"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/memory"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/raw"
)

// The model: a MOENCH03. Values are in ADU.
const (
	simPedestal, simPedestalSpread = 4655, 150
	simNoise, simNoiseSpread       = 45, 5
	simCloud                       = 0.35  // sigma of a photon's charge, in pixels
	simDriftPeriod                 = 20000 // frames
	simMaxADC                      = 1<<14 - 1
	simMaxOccupancy                = 16
)

// Simulation holds the settings of a Simulator. Start from DefaultSimulation: zero means no photons and no drift.
type Simulation struct {
	Rows, Cols int
	Occupancy  float64 // mean photons in a pixel and frame
	Drift      float64 // amplitude in ADU of a sine of 20 000 frames on the pedestal of the data frames
	Seed       uint64
	Threads    int // 0 is one for each core; the frames do not depend on it

	Sample     Sample  // in front of the detector during the data frames
	GainSpread float64 // relative rms of the pixels' gains, at most 0.25; it acts on the signal, and not on the noise
	Beam       *Beam   // nil is copper fluorescence: 88 % Kα at 1200 ADU, and 12 % Kβ at 1328
	Faults     Faults
}

// DefaultSimulation returns settings that give about 2300 clusters of 3×3 in a frame of 400×400.
func DefaultSimulation() Simulation {
	return Simulation{Rows: 400, Cols: 400, Occupancy: 0.0156, Drift: 5, Seed: 1}
}

// Photon is a simulated photon. Pixel k spans k to k+1.
type Photon struct {
	X, Y float64 // column and row
	ADU  float64 // its signal at the mean gain: 1200 for copper's Kα, and 1328 for its Kβ
}

// Simulator makes data frames, flat frames and dark frames. Each pixel has a pedestal of 4655 ± 150 ADU and
// Gaussian noise of 45 ± 5 ADU, and each photon's charge is a Gaussian cloud with a sigma of 0.35 pixels.
// The pixels depend only on the seed, the shape and the gain spread.
// A frame depends only on the settings and its index. A Simulator may be used from several goroutines.
type Simulator struct {
	set     Simulation
	pixels  []simPixel
	gains   []float32 // relative to the mean; nil if all are equal
	lines   simLines
	jumpers [][]int
	scratch sync.Pool

	dark, data, flat exposure
}

// An exposure is one kind of frame.
type exposure struct {
	name   string
	seed   uint64
	noise  purpose
	lit    bool
	shadow shadow
}

// These are mixed into the seed, to give the flat frames photons and noise of their own, and lit
// darks photons.
const flatSeed, darkSeed = 0x666c6174 << 32, 0x6461726b << 32

type simPixel struct{ pedestal, noise float32 }

type simScratch struct {
	charge  []float32 // with a border of one pixel; all zero between frames
	photons []Photon
}

// NewSimulator draws the pedestal, noise and gain of each pixel.
func NewSimulator(set Simulation) (*Simulator, error) {
	if err := checkShape(set.Rows, set.Cols); err != nil {
		return nil, fmt.Errorf("simulator: %w", err)
	}
	if !(set.Occupancy >= 0 && set.Occupancy <= simMaxOccupancy) {
		return nil, fmt.Errorf("simulator: occupancy %v: want 0 to %d photons in a pixel and frame", set.Occupancy, simMaxOccupancy)
	}
	if !(math.Abs(set.Drift) <= simMaxADC) {
		return nil, fmt.Errorf("simulator: drift %v: want at most %d ADU either way", set.Drift, simMaxADC)
	}
	// A pixel's own state, and its charge on each thread.
	need := (32 + 4*runtime.GOMAXPROCS(0)) * set.Rows * set.Cols
	if err := memory.Check(need, "frames of %d×%d pixels", set.Rows, set.Cols); err != nil {
		return nil, fmt.Errorf("simulator: %w", err)
	}
	sample, errSample := newShadow(set)
	lines, errLines := newSimLines(set.Beam)
	gains, errGains := drawGains(set)
	errFaults := set.Faults.check(set.Rows, set.Cols)
	if err := cmp.Or(errSample, errLines, errGains, errFaults); err != nil {
		return nil, fmt.Errorf("simulator: %w", err)
	}
	s := &Simulator{
		set: set, pixels: make([]simPixel, set.Rows*set.Cols), gains: gains, lines: lines,
		jumpers: drawJumpers(set),
		dark: exposure{
			name: "simulated dark frames", seed: set.Seed, noise: darkNoise,
			lit: set.Faults.LitDarks,
		},
		data: exposure{name: "simulated frames", seed: set.Seed, noise: dataNoise, lit: true, shadow: sample},
		flat: exposure{name: "simulated flat frames", seed: set.Seed ^ flatSeed, noise: dataNoise, lit: true},
	}
	s.scratch.New = func() any { return &simScratch{charge: make([]float32, (set.Rows+2)*(set.Cols+2))} }
	rng := rand.New(rand.NewPCG(set.Seed, golden))
	for i := range s.pixels {
		s.pixels[i] = simPixel{float32(simPedestal + simPedestalSpread*rng.NormFloat64()), float32(max(simNoise+simNoiseSpread*rng.NormFloat64(), 2))}
	}
	return s, nil
}

// Dark fills dst, which holds whole frames, with the dark frames from index first on.
func (s *Simulator) Dark(dst []uint16, first int) error { return s.fill(dst, first, &s.dark) }

// Data fills dst, which holds whole frames, with the data frames from index first on.
func (s *Simulator) Data(dst []uint16, first int) error { return s.fill(dst, first, &s.data) }

// Flat fills dst, which holds whole frames, with the flat frames from index first on. They are like the data frames,
// from the same pixels, but have no sample, and other photons and noise.
func (s *Simulator) Flat(dst []uint16, first int) error { return s.fill(dst, first, &s.flat) }

// Photons appends the photons of a data frame to dst, in the order of their pixels, and then those
// of a bright spot. Those that the sample stops are left out.
func (s *Simulator) Photons(dst []Photon, index int) []Photon { return s.photons(dst, index, &s.data) }

func (s *Simulator) photons(dst []Photon, index int, e *exposure) []Photon {
	seed := e.seed
	if e == &s.dark {
		seed ^= darkSeed
	}
	whole := image.Rect(0, 0, s.set.Cols, s.set.Rows)
	dst = s.scatter(dst, newStream(seed, photonPlaces, index), whole, s.set.Occupancy, &e.shadow)
	if f := &s.set.Faults; e == &s.data && !f.Spot.Empty() {
		places := newStream(seed^spotSeed, photonPlaces, index)
		dst = s.scatter(dst, places, f.Spot, f.SpotOccupancy, new(shadow))
	}
	return dst
}

func (s *Simulator) scatter(
	dst []Photon, rng stream, area image.Rectangle, occupancy float64, sample *shadow,
) []Photon {
	cols, pixels := area.Dx(), float64(area.Dx()*area.Dy())
	// Exponential gaps along the rows give each pixel a Poisson count.
	for at := 0.0; ; {
		if at -= math.Log(rng.uniform()) / occupancy; !(0 <= at && at < pixels) {
			return dst
		}
		row := int(at) / cols
		p := Photon{
			X: at - float64(row*cols-area.Min.X),
			Y: float64(area.Min.Y+row) + float64(rng.next()>>40)/(1<<24),
		}
		p.ADU = s.lines.adu(rng.uniform())
		if !sample.covers(p.X, p.Y) {
			dst = append(dst, p)
		}
	}
}

func (s *Simulator) fill(dst []uint16, first int, e *exposure) error {
	n := len(s.pixels)
	if len(dst)%n != 0 || first < 0 {
		return fmt.Errorf("simulator: %d pixels from frame %d: want whole frames of %dx%d, from 0 on", len(dst), first, s.set.Rows, s.set.Cols)
	}
	parallel.For(s.set.Threads, len(dst)/n, func(_, i int) { s.render(dst[i*n:][:n], first+i, e) })
	return nil
}

func (s *Simulator) render(dst []uint16, index int, e *exposure) {
	w := s.scratch.Get().(*simScratch)
	defer s.scratch.Put(w)
	cols, width, drift := s.set.Cols, s.set.Cols+2, 0.0
	if e != &s.dark {
		drift = s.set.Drift * math.Sin(2*math.Pi*float64(index%simDriftPeriod)/simDriftPeriod)
	}
	if e.lit {
		w.photons = s.photons(w.photons[:0], index, e)
		for _, p := range w.photons {
			across := shares(p.X)
			for dy, share := range shares(p.Y) {
				row := w.charge[(int(p.Y)+dy)*width+int(p.X):][:3]
				for dx := range row {
					row[dx] += float32(p.ADU * share * across[dx])
				}
			}
		}
	}
	rng := newStream(e.seed, e.noise, index)
	for y := range s.set.Rows {
		charge := w.charge[(y+1)*width+1:]
		s.amplify(charge, y)
		s.spoil(charge[:cols], y, index, e)
		digitise(dst[y*cols:][:cols], s.pixels[y*cols:], charge, float32(drift), &rng)
	}
	if e.lit || s.set.Faults.CommonMode > 0 {
		clear(w.charge)
	}
}

func digitise(dst []uint16, pixels []simPixel, charge []float32, drift float32, rng *stream) {
	var noise [batchOfNormals]float32
	for at := 0; at < len(dst); at += len(noise) {
		n := min(len(dst)-at, len(noise))
		rng.normals(noise[:(n+1)&^1])
		addUp(dst[at:at+n], pixels[at:], charge[at:], noise[:], drift+0.5) // the half rounds to nearest
	}
}

func addUp(dst []uint16, pixels []simPixel, charge, noise []float32, offset float32) {
	pixels, charge, noise = pixels[:len(dst)], charge[:len(dst)], noise[:len(dst)]
	for i := range dst {
		// The conversion keeps the product from being fused with the sum on some processors.
		v := int32(pixels[i].pedestal + charge[i] + float32(pixels[i].noise*noise[i]) + offset)
		if uint32(v) > simMaxADC {
			v = min(max(v, 0), simMaxADC)
		}
		dst[i] = uint16(v)
	}
}

const cloudSteps = 1024

// cloudEdges holds the share of a photon's charge before each edge of the three pixels around it, for each place
// of the photon in the middle one.
var cloudEdges = sync.OnceValue(func() *[cloudSteps + 1][4]float64 {
	var table [cloudSteps + 1][4]float64
	for i := range table {
		for e := range table[i] {
			table[i][e] = math.Erfc((float64(i)/cloudSteps-float64(e-1))/simCloud/math.Sqrt2) / 2
		}
	}
	return &table
})

// shares returns the parts of the charge that fall on the pixel before, the pixel hit and the pixel after.
func shares(position float64) [3]float64 {
	at := (position - math.Floor(position)) * cloudSteps
	table, i := cloudEdges(), int(at)
	var edge [4]float64
	for e, low := range table[i] {
		edge[e] = low + (table[i+1][e]-low)*(at-float64(i))
	}
	return [3]float64{edge[1] - edge[0], edge[2] - edge[1], edge[3] - edge[2]}
}

// DarkSource returns a source of so many dark frames, numbered from 0. A negative count has no end.
func (s *Simulator) DarkSource(frames int) frame.Source {
	return &simSource{sim: s, exposure: &s.dark, frames: max(frames, -1)}
}

// DataSource returns a source of so many data frames, numbered from 0. A negative count has no end.
func (s *Simulator) DataSource(frames int) frame.Source {
	return &simSource{sim: s, exposure: &s.data, frames: max(frames, -1)}
}

// FlatSource returns a source of so many flat frames, numbered from 0. A negative count has no end.
func (s *Simulator) FlatSource(frames int) frame.Source {
	return &simSource{sim: s, exposure: &s.flat, frames: max(frames, -1)}
}

type simSource struct {
	sim      *Simulator
	exposure *exposure
	frames   int
	next     atomic.Int64
}

func (s *simSource) Info() frame.Info {
	return frame.Info{Name: s.exposure.name, Detector: Moench, DType: frame.Uint16, Rows: s.sim.set.Rows, Cols: s.sim.set.Cols, Frames: s.frames}
}

func (s *simSource) Read(ctx context.Context, into frame.Array) (frame.Stack, error) {
	n, err := capacity(into, s.Info())
	if err != nil {
		return frame.Stack{}, err
	}
	first := int(s.next.Load())
	if s.frames >= 0 {
		if n = min(n, s.frames-first); n == 0 {
			return frame.Stack{}, io.EOF
		}
	}
	if err := ctx.Err(); err != nil {
		return frame.Stack{}, err
	}
	if err := s.sim.fill(raw.As[uint16](into.Bytes())[:n*len(s.sim.pixels)], first, s.exposure); err != nil {
		return frame.Stack{}, err
	}
	numbers := make([]uint64, n)
	for i := range numbers {
		numbers[i] = uint64(first + i)
	}
	s.next.Add(int64(n))
	return deliver(into, numbers)
}

func (s *simSource) Stats() frame.SourceStats {
	return frame.SourceStats{Delivered: int(s.next.Load())}
}

func (s *simSource) Close() error { return nil }
