package cluster

import (
	"math"

	"github.com/photonflow/photonflow/internal/padding"
	"github.com/photonflow/photonflow/internal/track"
)

const (
	// maxProbes pixels tell a frame's offset to a tenth of the noise, and half as many values still sum in an int32.
	maxProbes = 256
	// gateSigma is how far from its pedestal a probe may be and still count as dark.
	gateSigma = 4
)

// probes are a few pixels, spread over the frame, that show cheaply whether the pedestal fits it.
type probes struct {
	pixels  []int32
	gates   []int32 // in fixed point
	noise   float64 // their mean, in ADU
	padding *padding.Detector
}

// reading is what the probes show in one frame. Those within their gates are summed in two interleaved halves,
// whose covariance is the common mode, free of the pixels' own noise.
type reading struct {
	low, high int32
	// Those under their pedestal, where photons do not reach, show the noise. Depth sums half of how far under they
	// are, up to their gates.
	under, depth int32
	count        [2]int32
	sum          [2]int32
}

func newProbes(c *config, variance []float64) *probes {
	var usable []int32
	for i, v := range variance {
		if v > 0 && !c.masked(i) {
			usable = append(usable, int32(i))
		}
	}
	p := &probes{padding: padding.New(c.pixels(), c.Mask)}
	n := min(len(usable), maxProbes)
	for i := range n {
		// One from each of n equal stretches, at golden-ratio steps within them, so that no column is favoured.
		from, to := i*len(usable)/n, (i+1)*len(usable)/n
		pixel := usable[from+int(uint64(uint32(i)*0x9E3779B9)*uint64(to-from)>>32)]
		gate, _ := track.Cuts(variance[pixel], gateSigma, 1)
		p.pixels, p.gates = append(p.pixels, pixel), append(p.gates, gate)
		p.noise += math.Sqrt(variance[pixel]) / float64(n)
	}
	return p
}

// add takes probe i, whose value is v.
func (r *reading) add(p *probes, i int, v int32) {
	if v < 0 {
		r.under++
		r.depth += min(-v, p.gates[i]) / 2
	}
	switch {
	case v < -p.gates[i]:
		r.low++
	case v > p.gates[i]:
		r.high++
	default:
		r.count[i%2]++
		r.sum[i%2] += v
	}
}
