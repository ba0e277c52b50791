package detector

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
)

// The energies and gains of the model.
const (
	simKAlpha, simKBeta = 1200, 1328 // of copper, in ADU
	simKBetaShare       = 0.12
	simGain             = simKAlpha / 8.040 // the mean, in ADU/keV
	simMaxKeV           = 1000
	simMaxGainSpread    = 0.25
)

// A Beam is the mix of energies that falls on a simulated detector.
type Beam struct{ Lines []BeamLine }

// A BeamLine is the photons of one energy.
type BeamLine struct {
	KeV    float64
	Weight float64 // its share of the photons, relative to the other lines' weights
}

// simLines is a beam made ready for drawing from.
type simLines []simLine

type simLine struct {
	adu  float64
	upTo float64 // the share of this line and of those before it
}

func newSimLines(beam *Beam) (simLines, error) {
	if beam == nil {
		return simLines{{simKBeta, simKBetaShare}, {simKAlpha, 1}}, nil
	}
	if len(beam.Lines) == 0 {
		return nil, errors.New("the beam has no line")
	}
	var lines simLines
	var total float64
	for _, l := range beam.Lines {
		if !(l.KeV > 0 && l.KeV <= simMaxKeV) {
			return nil, fmt.Errorf("a line at %v keV: want above 0, and at most %d", l.KeV, simMaxKeV)
		}
		total += l.Weight
		if !(l.Weight > 0) || math.IsInf(total, 0) {
			return nil, fmt.Errorf("a line with the weight %v: want a finite number above 0", l.Weight)
		}
		lines = append(lines, simLine{l.KeV * simGain, total})
	}
	for i := range lines {
		lines[i].upTo /= total
	}
	return lines, nil
}

// adu returns the signal of a photon at the mean gain, for a uniform random number below 1.
func (lines simLines) adu(uniform float64) float64 {
	i := 0
	for uniform >= lines[i].upTo { // the last is 1
		i++
	}
	return lines[i].adu
}

// drawGains returns each pixel's gain relative to the mean, or nil if all are equal.
func drawGains(set Simulation) ([]float32, error) {
	if !(set.GainSpread >= 0 && set.GainSpread <= simMaxGainSpread) {
		return nil, fmt.Errorf("gain spread %v: want 0 to %v, such as 0.04 for 4 %%", set.GainSpread, simMaxGainSpread)
	}
	if set.GainSpread == 0 {
		return nil, nil
	}
	// A generator of their own leaves the pedestal and the noise as they are without a spread.
	const sequence = 0x6761696e
	rng := rand.New(rand.NewPCG(set.Seed, sequence))
	gains := make([]float32, set.Rows*set.Cols)
	for i := range gains {
		gains[i] = float32(max(1+set.GainSpread*rng.NormFloat64(), 0.1))
	}
	return gains, nil
}

// Gain returns each pixel's true gain in ADU/keV, row by row. The mean of the model is 149.25, which puts copper's Kα
// of 8.04 keV at 1200 ADU.
func (s *Simulator) Gain() []float64 {
	gain := make([]float64, len(s.pixels))
	for i := range gain {
		gain[i] = simGain
		if s.gains != nil {
			gain[i] *= float64(s.gains[i])
		}
	}
	return gain
}

// amplify turns the charge of a row into the signal that its pixels give.
func (s *Simulator) amplify(charge []float32, row int) {
	if s.gains == nil {
		return
	}
	for x, gain := range s.gains[row*s.set.Cols:][:s.set.Cols] {
		charge[x] *= gain
	}
}
