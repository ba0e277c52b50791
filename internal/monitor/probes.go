package monitor

import (
	"math"

	"github.com/photonflow/photonflow/internal/padding"
	"github.com/photonflow/photonflow/internal/track"
)

const (
	// MaxProbes pixels tell a frame's offset to a tenth of the noise, and half as many values still sum in an int32.
	MaxProbes = 256
	// gateSigma is how far from its pedestal a probe may be and still count as dark.
	gateSigma = 4
)

// Probes are a few pixels, spread over the frame, that show cheaply whether the pedestal fits it.
type Probes struct {
	Pixels  []int32
	Gates   []int32 // in fixed point
	Noise   float64 // their mean, in ADU
	Padding *padding.Detector
	// SurveyGates are those of all pixels, for a caller that also surveys the frames. It sets them.
	SurveyGates []uint16
}

// Reading is what the probes show in one frame. Those within their gates are summed in two interleaved halves,
// whose covariance is the common mode, free of the pixels' own noise. monitor.cuh writes the same layout.
type Reading struct {
	low, high int32
	// Those under their pedestal, where photons do not reach, show the noise. Depth sums half of how far under they
	// are, up to their gates.
	under, depth int32
	count        [2]int32
	sum          [2]int32
}

// NewProbes picks among the unmasked pixels that have a variance. Without any, the probes show only padding.
func NewProbes(pixels int, mask []uint8, variance []float64) *Probes {
	usable := make([]int32, 0, len(variance))
	for i, v := range variance {
		if v > 0 && (mask == nil || mask[i] == 0) {
			usable = append(usable, int32(i))
		}
	}
	p := &Probes{Padding: padding.New(pixels, mask)}
	n := min(len(usable), MaxProbes)
	for i := range n {
		// One from each of n equal stretches, at golden-ratio steps within them, so that no column is favoured.
		from, to := i*len(usable)/n, (i+1)*len(usable)/n
		pixel := usable[from+int(uint64(uint32(i)*0x9E3779B9)*uint64(to-from)>>32)]
		gate, _ := track.Cuts(variance[pixel], gateSigma, 1)
		p.Pixels, p.Gates = append(p.Pixels, pixel), append(p.Gates, gate)
		p.Noise += math.Sqrt(variance[pixel]) / float64(n)
	}
	return p
}

// Add takes probe i, whose value is v.
func (r *Reading) Add(p *Probes, i int, v int32) {
	negative := v >> 31 // a branch on the sign of noise would be mispredicted half the time
	r.under -= negative
	r.depth += min(-v&negative, p.Gates[i]) >> 1
	switch {
	case v < -p.Gates[i]:
		r.low++
	case v > p.Gates[i]:
		r.high++
	default:
		r.count[i&1]++
		r.sum[i&1] += v
	}
}

// Join takes what other probes show in the same frame.
func (r *Reading) Join(other *Reading) {
	r.low, r.high = r.low+other.low, r.high+other.high
	r.under, r.depth = r.under+other.under, r.depth+other.depth
	for i := range r.count {
		r.count[i] += other.count[i]
		r.sum[i] += other.sum[i]
	}
}
