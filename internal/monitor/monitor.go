// Package monitor checks frames against their pedestal, from a few probe pixels, for the finder and the histogram
// alike. docs/algorithm.md defines the checks, and monitor.cuh reads the probes on a GPU.
package monitor

import (
	"math"

	"github.com/photonflow/photonflow/internal/track"
)

// blockFrames are judged together: enough to average the probes' noise away, too few for a drift to show.
const blockFrames = 64

// A Monitor turns the frames' readings into evidence on whether the results can be trusted. Call Restart first.
type Monitor struct {
	probes *Probes
	evidence
}

type evidence struct {
	frames, padded int

	open   block
	blocks int // judged since the last restart

	misfitAtStart bool    // the first block after a restart did not fit the pedestal
	misfits       int     // frames in blocks that did not
	firstMisfit   int     // frames before the first such block
	worstOffset   float64 // of any block, in ADU

	noiseMisfits int     // frames in blocks whose noise was not the trained one
	worstNoise   float64 // of those blocks, in ADU

	// These are of the last block that was off its pedestal, and of the one with the worst noise.
	ofMisfit, ofNoise standard

	// Sums over blocks of the centred products of the two halves' means, and their degrees of freedom.
	aa, bb, ab float64
	freedom    int
}

// A standard is the pedestal that a block was judged by.
type standard struct {
	noise   float64 // in ADU
	earlier bool    // another has taken its place
}

type block struct {
	frames, low, high, inside int
	under                     int
	sum, depth                float64
	pairs                     int
	a, b, aa, bb, ab          float64
}

// Restart judges the frames that follow by a new pedestal's probes.
func (m *Monitor) Restart(p *Probes) {
	m.closeBlock(m.probes)
	m.probes, m.blocks = p, 0
	m.ofMisfit.earlier, m.ofNoise.earlier = true, true
}

// Reset forgets the frames so far.
func (m *Monitor) Reset() { m.evidence = evidence{blocks: m.blocks} }

// Observe takes the next frame.
func (m *Monitor) Observe(r *Reading, padded bool) {
	if m.frames++; padded {
		m.padded++
	}
	if m.open.add(r); m.open.frames == blockFrames {
		m.closeBlock(m.probes)
	}
}

func (k *block) add(r *Reading) {
	k.frames++
	k.low += int(r.low)
	k.high += int(r.high)
	k.under += int(r.under)
	k.depth += 2 * float64(r.depth) / track.Scale
	k.inside += int(r.count[0] + r.count[1])
	k.sum += (float64(r.sum[0]) + float64(r.sum[1])) / track.Scale
	if r.count[0] > 0 && r.count[1] > 0 {
		a := float64(r.sum[0]) / float64(r.count[0]) / track.Scale
		b := float64(r.sum[1]) / float64(r.count[1]) / track.Scale
		k.pairs++
		k.a, k.b = k.a+a, k.b+b
		k.aa, k.bb, k.ab = k.aa+a*a, k.bb+b*b, k.ab+a*b
	}
}

func (e *evidence) closeBlock(p *Probes) {
	k := e.open
	if k.frames == 0 {
		return
	}
	e.open = block{}
	offset := k.sum / float64(max(k.inside, 1))
	if math.Abs(offset) > math.Abs(e.worstOffset) {
		e.worstOffset = offset
	}
	if k.misfits(offset, p.Noise, e.blocks == 0) {
		if e.misfits == 0 {
			e.firstMisfit = e.frames - k.frames
		}
		e.misfits += k.frames
		e.ofMisfit = standard{noise: p.Noise}
		e.misfitAtStart = e.misfitAtStart || e.blocks == 0
	} else if noise, misfit := k.noise(p.Noise); misfit {
		worse := math.Abs(noise-p.Noise) > math.Abs(e.worstNoise-p.Noise)
		if e.noiseMisfits == 0 || e.ofNoise.earlier || worse {
			e.worstNoise, e.ofNoise = noise, standard{noise: p.Noise}
		}
		e.noiseMisfits += k.frames
	}
	e.blocks++
	if n := float64(k.pairs); n > 1 {
		e.aa += k.aa - k.a*k.a/n
		e.bb += k.bb - k.b*k.b/n
		e.ab += k.ab - k.a*k.b/n
		e.freedom += k.pairs - 1
	}
}

// misfits reports whether the block's frames are off their pedestal, by more than chance.
func (k *block) misfits(offset, noise float64, first bool) bool {
	// Photons' fringes raise the offset by a tenth of the noise at the usual occupancy, and tracking lags a drift
	// by up to half of it; there is no lag yet in the first block.
	limit := 1.0
	if first {
		limit = 0.5
	}
	chance := func(n int) float64 { return 4 / math.Sqrt(float64(n)) }
	all := k.low + k.high + k.inside
	share := func(n int) float64 { return float64(n) / float64(all) }
	// Nothing physical lowers a pixel, and photons on half of them leave no cluster apart from its neighbours.
	return share(k.low) > 0.05+chance(all) || share(k.high) > 0.5+chance(all) ||
		math.Abs(offset) > noise*(limit+chance(k.inside))
}

// noise returns the block's noise in ADU, and whether that is too far from the trained one. It is that of a Gaussian
// with the same share of values under 0, and the same mean depth there, so an offset does not change it.
func (k *block) noise(trained float64) (noise float64, misfit bool) {
	const leastUnder, leastNoise, mostRatio = 50, 2, 1.35 // under 2 ADU, rounding would show
	share := float64(k.under) / float64(k.low+k.high+k.inside)
	if k.under < leastUnder || trained < leastNoise || share > 0.99 {
		return trained, false
	}
	z := math.Sqrt2 * math.Erfinv(1-2*share)
	noise = k.depth / float64(k.under) / (math.Exp(-z*z/2)/math.Sqrt(2*math.Pi)/share - z)
	limit := mostRatio * (1 + 4/math.Sqrt(float64(k.under)))
	return noise, noise > trained*limit || noise < trained/limit
}

// commonMode returns the rms, in ADU, of the shift that a frame's pixels share, or 0 if chance could explain it.
func (e *evidence) commonMode() float64 {
	if n := float64(e.freedom); n > 0 && e.ab > 4*math.Sqrt(e.aa*e.bb/n) {
		return math.Sqrt(e.ab / n)
	}
	return 0
}
