package correction

import (
	"cmp"
	"image"
	"math"
	"slices"
	"sync"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gains"
	"github.com/photonflow/photonflow/internal/geometry"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/track"
)

const (
	// assumedPhoton, in keV, stands in for an energy that was not given.
	assumedPhoton = 8
	// The frames that are sampled are the first few, and then those at a fixed step.
	firstSamples, sampleStep = 16, 128
	// A module's sample has about mostProbes pixels. With under fewestProbes it says nothing.
	mostProbes, fewestProbes = 16384, 500

	// The spectrum of a sample, in photons.
	binsPerPhoton, halfRange = 32, 8
	zeroBins                 = 2 * halfRange * binsPerPhoton
)

// A zeroWatch finds the peak of the pixels that had no photon, in a few frames and in each module. It lies at 0 if the
// pedestal is right.
type zeroWatch struct {
	mu      sync.Mutex
	photon  float64 // in keV
	noise   float64 // in photons; 0 if it is not known
	codes   bool
	modules []zeroModule
	// earlier is the warning of the run's frames that met a pedestal before this one.
	earlier warnings
	landing []uint16 // for a frame that is on a GPU
}

type zeroModule struct {
	probes []probe
	// Of the sampled frames, so many showed the peak, and so many had it off by over a quarter of a photon.
	seen, off       int
	sumSeen, sumOff float64 // of its positions, in photons
}

// A probe is a sampled pixel, with its constants of G0.
type probe struct {
	pixel           int32
	level, toPhoton float32
}

// aim chooses the pixels for a calibration, and keeps only the warning of an earlier one.
// Noise is in ADU.
func (z *zeroWatch) aim(cal *gains.Calibration, photonEnergy, noise float64) {
	earlier := z.verdict().warnings
	z.mu.Lock()
	defer z.mu.Unlock()
	z.earlier = nil
	for _, w := range earlier {
		w.Message = monitor.When(!monitor.IsEarlier(w)) + w.Message
		z.earlier = append(z.earlier, w)
	}
	z.photon, z.codes, z.modules = cmp.Or(photonEnergy, assumedPhoton), cal.Codes, nil
	regions := geometry.Modules(cal.Rows, cal.Cols)
	if regions == nil {
		regions = []image.Rectangle{image.Rect(0, 0, cal.Cols, cal.Rows)}
	}
	var scales []float32
	for _, region := range regions {
		var m zeroModule
		pixels := region.Dx() * region.Dy()
		for at := 0; at < pixels; at += pixels/mostProbes | 1 {
			if i := (region.Min.Y+at/region.Dx())*cal.Cols + region.Min.X + at%region.Dx(); cal.Mask[i] == 0 {
				toPhoton := 1 / (cal.Gain[0][i] * z.photon)
				m.probes = append(m.probes, probe{int32(i), float32(cal.Pedestal[0][i]), float32(toPhoton)})
				scales = append(scales, float32(math.Abs(toPhoton)))
			}
		}
		z.modules = append(z.modules, m)
	}
	if slices.Sort(scales); len(scales) > 0 {
		z.noise = noise * float64(scales[len(scales)/2])
	}
}

func (z *zeroWatch) reset() {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.earlier = nil
	for i, m := range z.modules {
		z.modules[i] = zeroModule{probes: m.probes}
	}
}

// sample takes its frames of a batch whose first frame has that position since aim or reset.
func (z *zeroWatch) sample(frames frame.Stack, first int) error {
	pixels := frames.Size() / frames.Len()
	for i := range frames.Len() {
		switch position := first + i; {
		case position >= firstSamples && position%sampleStep != 0:
		case !frames.OnGPU():
			z.take(raw.As[uint16](frames.Bytes())[i*pixels:][:pixels])
		default:
			z.landing = slices.Grow(z.landing[:0], pixels)[:pixels]
			err := device.Copy(device.Wrap(raw.Bytes(z.landing)), 0, frames.Buffer(), frames.Offset()+2*i*pixels, 2*pixels)
			if err != nil {
				return err
			}
			z.take(z.landing)
		}
	}
	return nil
}

func (z *zeroWatch) take(words []uint16) {
	z.mu.Lock()
	defer z.mu.Unlock()
	for i := range z.modules {
		m := &z.modules[i]
		var counts [zeroBins]int
		for _, p := range m.probes {
			bin := zeroBins - 1
			if word := words[p.pixel]; !z.codes || word&track.GainBits == 0 {
				photons := (float32(word) - p.level) * p.toPhoton
				bin = int(min(max(float32((photons+halfRange)*binsPerPhoton), 0), zeroBins-1))
			}
			counts[bin]++
		}
		at, found := lowestPeak(&counts, z.noise)
		if !found {
			continue
		}
		m.seen++
		m.sumSeen += at
		if math.Abs(at) > 0.25 {
			m.off++
			m.sumOff += at
		}
	}
}

// lowestPeak returns the position of the zero peak, in photons. That is the lowest peak, if next to nothing lies below
// it. At a high flux the lowest that shows is of one or more photons, and then the rarer ones below it give that away.
func lowestPeak(counts *[zeroBins]int, noise float64) (photons float64, found bool) {
	var below [zeroBins + 1]int
	for bin, n := range counts {
		below[bin+1] = below[bin] + n
	}
	total := below[zeroBins]
	position := func(bin float64) float64 { return (bin+0.5)/binsPerPhoton - halfRange }
	if total < fewestProbes {
		return 0, false
	}
	// No light makes most pixels negative, however wide the peaks are.
	if median, _ := slices.BinarySearch(below[1:], total/2); position(float64(median)) < -0.25 {
		return position(float64(median)), true
	}
	if noise > 0.25 { // the peaks merge
		return 0, false
	}
	const reach = 5 // bins on either side
	around := func(bin int) int { return below[min(bin+reach+1, zeroBins)] - below[max(bin-reach, 0)] }
	for bin := 2 * reach; bin < zeroBins-3*reach; bin++ {
		height := around(bin)
		highest := height > total/100
		for next := bin + 1; highest && next <= bin+2*reach; next++ {
			highest = around(next) <= height
		}
		if !highest {
			continue
		}
		margin := int(max(0.5, 3*noise) * binsPerPhoton)
		moment := 0
		for b := bin - reach; b <= bin+reach; b++ {
			moment += b * counts[b]
		}
		// The edge of a broad signal has no valley after it.
		valley := around(min(bin+binsPerPhoton/2, zeroBins-1))
		standsOut := float64(height-valley) > max(float64(height)/4, 4*math.Sqrt(float64(height+valley)))
		return position(float64(moment) / float64(height)), standsOut && below[max(bin-margin, 0)] <= height/10
	}
	return 0, false
}

type zeroVerdict struct {
	offset   *float64 // in keV
	warnings warnings
}

// verdict judges by the module whose peak was off most often, or else farthest.
func (z *zeroWatch) verdict() (v zeroVerdict) {
	z.mu.Lock()
	defer z.mu.Unlock()
	worst, worstAt := -1, 0.0
	for i, m := range z.modules {
		at := m.sumSeen / float64(m.seen)
		if m.off > m.seen/10 { // a drift may spoil only the end of a run
			at = m.sumOff / float64(m.off)
		}
		if m.seen > 0 && (worst < 0 || math.Abs(at) > math.Abs(worstAt)) {
			worst, worstAt = i, at
		}
	}
	if worst < 0 {
		return zeroVerdict{warnings: z.earlier}
	}
	v.offset = new(worstAt * z.photon)
	m := z.modules[worst]
	v.warnings.add(m.off > m.seen/10, "zero_peak",
		"the peak of no photon lies at %+.2f keV, which is %+.2f of a photon of %g keV, in %d of %d sampled frames of module %d; "+
			"the pedestal does not fit the data, so take darks just before them, with the same exposure and period",
		*v.offset, worstAt, z.photon, m.off, m.seen, worst)
	if v.warnings == nil {
		v.warnings = z.earlier
	}
	return v
}
