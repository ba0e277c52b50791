package histogram

import (
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/internal/track"
)

// Threads gather the probes of a round of frames, a job at a time: nearly every one is a cache miss.
const (
	probeRoundFrames = 512
	probeJobFrames   = 16
)

// cpuProber follows the probes' pedestals apart from the engine. A pixel is tracked alone, so the two agree exactly.
type cpuProber struct {
	*config
	monitor *monitor.Monitor
	probes  *monitor.Probes
	state   []probeState
	phase   int // frames in the open epoch

	// The round:
	frames  []uint16
	samples [probeRoundFrames][monitor.MaxProbes]uint16
	padded  [probeRoundFrames]bool
}

type probeState struct {
	mean, variance          float64
	level, base, cut, k, s1 int32
}

func (s *probeState) open(mean float64) {
	s.mean, s.level, s.base, s.k, s.s1 = mean, track.Level(mean), track.Base(mean), 0, 0
}

// probedEngine is an engine on the CPU that shows its frames to a prober.
type probedEngine struct {
	engine
	prober *cpuProber
}

func (e probedEngine) fill(frames frame.Array, nSigma float64) error {
	e.prober.read(raw.As[uint16](frames.Bytes()), nSigma)
	return e.engine.fill(frames, nSigma)
}

func (p *cpuProber) restart(probes *monitor.Probes, mean, variance []float64) error {
	p.probes, p.state, p.phase = probes, make([]probeState, len(probes.Pixels)), 0
	for i, pixel := range probes.Pixels {
		p.state[i].variance = variance[pixel]
		p.state[i].open(mean[pixel])
	}
	return nil
}

func (p *cpuProber) settle() error { return nil }

func (p *cpuProber) read(frames []uint16, nSigma float64) {
	for i := range p.state {
		p.state[i].cut, _ = track.Cuts(p.state[i].variance, nSigma, 1)
	}
	for round := range slices.Chunk(frames, probeRoundFrames*p.pixels()) {
		n := len(round) / p.pixels()
		p.frames = round
		parallel.For(p.Threads, stage.Ceil(n, probeJobFrames), p.gather)
		for f := range n {
			r := p.follow(&p.samples[f])
			p.monitor.Observe(&r, p.padded[f])
		}
	}
	p.frames = nil
}

func (p *cpuProber) gather(_, job int) {
	size := p.pixels()
	for f := job * probeJobFrames; f < min((job+1)*probeJobFrames, len(p.frames)/size); f++ {
		pixels := p.frames[f*size:][:size]
		for i, pixel := range p.probes.Pixels {
			p.samples[f][i] = pixels[pixel]
		}
		p.padded[f] = p.probes.Padding.Padded(pixels)
	}
}

func (p *cpuProber) follow(samples *[monitor.MaxProbes]uint16) (r monitor.Reading) {
	tracking := p.epoch() > 0
	for i := range p.state {
		s, sample := &p.state[i], int32(samples[i])
		v := sample*track.Scale - s.level
		if r.Add(p.probes, i, v); tracking && -s.cut <= v && v <= s.cut {
			s.k, s.s1 = s.k+1, s.s1+sample-s.base
		}
	}
	if p.phase++; p.phase == p.epoch() {
		for i := range p.state {
			s := &p.state[i]
			s.open(track.FoldMean(s.mean, s.k, s.s1, p.PedestalWindow))
		}
		p.phase = 0
	}
	return r
}
