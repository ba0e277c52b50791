package simulate

import (
	"cmp"
	"math"
	"math/rand/v2"
	"sync"

	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/setting"
)

// The model of G0, G1 and G2. A pixel leaves a gain when its energy passes that gain's limit.
var stageModels = [3]struct {
	code            uint16
	pedestal, noise float32 // in ADU
	gain            float64 // in ADU/keV
	limit           float32 // in keV
}{
	{0x0000, 3000, 12, 41, 300},
	{0x4000, 14500, 1.5, -1.439, 8500},
	{0xC000, 14500, 1.5, -0.1145, math.MaxFloat32},
}

const (
	// Each pixel's pedestals and gains lie evenly within these of the model's.
	pedestalReach, gainReach = 200, 0.05
	// No pixel has a greater mean in a frame. So none saturates, and uint16 holds its photons.
	mostKeV, mostPhotons = 100_000, 60_000
	topADC               = 1<<14 - 1

	defaultPhotonEnergy, leastPhotonEnergy, mostPhotonEnergy = 12.4, 1, 100
	defaultFlux, mostFlux                                    = 1, 1000
)

// Jungfrau makes the frames of a JUNGFRAU that switches its gains under a powder pattern. A frame
// depends only on the settings and its index.
type Jungfrau struct {
	rows, cols, threads int
	seed                uint64
	photonEnergy        float64
	pattern             *pattern
	light               []*poisson
	stages              [3][]response
	// Gains are the planes G0, G1 and G2, in ADU/keV.
	Gains []float64
}

// A response is that of one pixel in one gain, in ADU.
type response struct{ pedestal, perPhoton float32 }

// Jungfrau returns the simulator of a spec that has its shape.
func (spec *Spec) Jungfrau() (*Jungfrau, error) {
	const mostPixels = 1 << 26
	energy := cmp.Or(spec.photonEnergy, defaultPhotonEnergy)
	flux := cmp.Or(spec.flux, defaultFlux)
	switch {
	case spec.Rows < 1 || spec.Cols < 1 || spec.Rows > mostPixels/spec.Cols:
		return nil, setting.Usagef("a frame of %d×%d: want 1 to %d pixels",
			spec.Rows, spec.Cols, mostPixels)
	case energy < leastPhotonEnergy || energy > mostPhotonEnergy:
		return nil, setting.Usagef("%v is %v: want %d to %d keV",
			setting.Name("photon_energy"), energy, leastPhotonEnergy, mostPhotonEnergy)
	case flux > mostFlux:
		return nil, setting.Usagef("%v is %v: want at most %d photons in a pixel and frame",
			setting.Name("flux"), flux, mostFlux)
	}
	j := &Jungfrau{
		rows: spec.Rows, cols: spec.Cols, threads: spec.Threads,
		seed: mix(spec.Seed), photonEnergy: energy,
	}
	rng := rand.New(rand.NewPCG(spec.Seed, golden))
	j.drawPixels(rng)
	var err error
	if j.pattern, err = newPattern(j.rows, j.cols, flux, energy, rng); err != nil {
		return nil, setting.Usagef("%w", err)
	}
	for i, mean := range j.pattern.mean {
		j.pattern.mean[i] = min(mean, mostKeV/energy, mostPhotons)
	}
	j.light = poissonTables(j.pattern.mean)
	return j, nil
}

func (j *Jungfrau) drawPixels(rng *rand.Rand) {
	j.Gains = make([]float64, 0, len(stageModels)*j.rows*j.cols)
	for stage, model := range stageModels {
		j.stages[stage] = make([]response, j.rows*j.cols)
		for i := range j.stages[stage] {
			gain := model.gain * (1 + gainReach*(2*rng.Float64()-1))
			pedestal := model.pedestal + pedestalReach*(2*rng.Float32()-1)
			j.stages[stage][i] = response{pedestal, float32(gain * j.photonEnergy)}
			j.Gains = append(j.Gains, gain)
		}
	}
}

// Data fills words with the data frames from index first on, and photons with their true counts.
func (j *Jungfrau) Data(words, photons []uint16, first int) {
	energy, normal := float32(j.photonEnergy), normals()
	j.eachPiece(words, first, dataRun, func(_, at, pixel, length int, state uint64) {
		words, photons := words[at:][:length], photons[at:][:length]
		light, inG0 := j.light[pixel:][:length], j.stages[0][pixel:][:length]
		g0 := stageModels[0]
		for i := range words {
			state += golden
			bits := mix(state)
			count := light[i].draw(uint32(bits))
			noise := normal[bits>>(64-normalBits)]
			photons[i] = uint16(count)
			keV := float32(count) * energy
			if keV <= g0.limit {
				words[i] = inG0[i].read(count, g0.noise*noise)
				continue
			}
			stage := 1
			if keV > stageModels[1].limit {
				stage = 2
			}
			model := &stageModels[stage]
			words[i] = model.code | j.stages[stage][pixel+i].read(count, model.noise*noise)
		}
	})
}

// Dark fills words with dark frames from index first on. StageOf gives the gain, 0 to 2, of a frame.
func (j *Jungfrau) Dark(words []uint16, first int, stageOf func(index int) int) {
	normal := normals()
	j.eachPiece(words, first, darkRun, func(index, at, pixel, length int, state uint64) {
		stage := stageOf(index)
		model, words := stageModels[stage], words[at:][:length]
		state += uint64(stage) << 62 // so that the runs of the three gains differ in their noise
		for i, r := range j.stages[stage][pixel:][:length] {
			state += golden
			words[i] = model.code | r.read(0, model.noise*normal[mix(state)>>(64-normalBits)])
		}
	})
}

func (r response) read(photons int, noise float32) uint16 {
	// The conversions keep the products from being fused with the sum on some processors.
	adc := int32(r.pedestal + float32(r.perPhoton*float32(photons)) + float32(noise) + 0.5)
	return uint16(min(max(adc, 0), topADC))
}

const darkRun, dataRun = 1, 2

// eachPiece shares frames among the threads. A piece lies at that place of words, and starts at
// that pixel of the frame with that index. State starts its random numbers.
func (j *Jungfrau) eachPiece(
	words []uint16, first int, run uint64, do func(index, at, pixel, length int, state uint64),
) {
	const piece = 1 << 14
	pixels := j.rows * j.cols
	frames, pieces := len(words)/pixels, (pixels+piece-1)/piece
	// A thread takes one piece of all the frames, so that its constants stay in the cache.
	group := frames
	if pieces < 2*parallel.Threads(j.threads) {
		group = 1
	}
	parallel.For(j.threads, pieces*frames/max(group, 1), func(_, job int) {
		pixel, from := job%pieces*piece, job/pieces*group
		for i := from; i < from+group; i++ {
			state := mix(mix(j.seed+run)+uint64(first+i)*golden) + uint64(pixel)*golden
			do(first+i, i*pixels+pixel, pixel, min(piece, pixels-pixel), state)
		}
	})
}

// Golden and mix are the step and the output of SplitMix64, which can start anywhere at no cost.
const golden = 0x9e3779b97f4a7c15

func mix(z uint64) uint64 {
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

const normalBits = 12

// normals are evenly spaced quantiles of the normal distribution. They end at 3.7 sigma.
var normals = sync.OnceValue(func() *[1 << normalBits]float32 {
	var table [1 << normalBits]float32
	for i := range table {
		table[i] = float32(math.Sqrt2 * math.Erfinv(float64(2*i+1)/float64(len(table))-1))
	}
	return &table
})
