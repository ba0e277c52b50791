package detector

import (
	"math"
	"slices"
	"testing"
)

func TestLinesComeInTheirShares(t *testing.T) {
	beam := &Beam{[]BeamLine{{KeV: 8.04, Weight: 6}, {KeV: 16.08, Weight: 3}, {KeV: 4.02, Weight: 1}}}
	photons := must(NewSimulator(Simulation{Rows: 200, Cols: 200, Occupancy: 1, Beam: beam})).Photons(nil, 0)
	shares := map[float64]float64{}
	for _, p := range photons {
		shares[math.Round(p.ADU)] += 1 / float64(len(photons))
	}
	for adu, want := range map[float64]float64{1200: 0.6, 2400: 0.3, 600: 0.1} {
		near(t, "a line's share", shares[adu], want, 0.01)
	}
}

func TestGainScalesTheSignalAlone(t *testing.T) {
	const pixels, frames = 30 * 41, 40
	render := func(occupancy, spread float64) ([]uint16, []float64) {
		sim := must(NewSimulator(Simulation{Rows: 30, Cols: 41, Occupancy: occupancy, GainSpread: spread, Seed: 6}))
		data := make([]uint16, frames*pixels)
		must(0, sim.Data(data, 0))
		return data, sim.Gain()
	}
	unlit, _ := render(0, 0)
	unlitSpread, unlitGain := render(0, 0.04)
	even, evenGain := render(0.2, 0)
	uneven, gain := render(0.2, 0.04)
	if !slices.Equal(unlit, unlitSpread) || !slices.Equal(gain, unlitGain) {
		t.Error("the spread changes the pedestal or the noise, or the photons change the gains")
	}
	const mean = 1200 / 8.04
	near(t, "the gain without a spread", evenGain[7], mean, 1e-9)
	for i := range uneven {
		// The same seed gives the same noise, so only rounding is left.
		want := (float64(even[i]) - float64(unlit[i])) * gain[i%pixels] / mean
		if got := float64(uneven[i]) - float64(unlit[i]); math.Abs(got-want) > 1.2 {
			t.Fatalf("value %d has a signal of %v, want %.1f", i, got, want)
		}
	}
	var sum, square float64
	for _, g := range gain {
		sum += g / pixels
		square += (g - mean) * (g - mean) / pixels
	}
	near(t, "the mean gain", sum, mean, 0.6)
	near(t, "the spread", math.Sqrt(square)/mean, 0.04, 0.003)
}

func TestSimulatorRefusals(t *testing.T) {
	for want, set := range map[string]Simulation{
		"at least 32x32 pixels, and the frame has 31x40": {Sample: SampleEdge},
		"Sample(4) is no sample":                         {Sample: 4},
		"gain spread 4: ":                                {GainSpread: 4},
		"gain spread NaN":                                {GainSpread: math.NaN()},
		"no line":                                        {Beam: &Beam{}},
		"8040 keV":                                       {Beam: &Beam{[]BeamLine{{8040, 1}}}},
		"weight 0":                                       {Beam: &Beam{[]BeamLine{{KeV: 8}}}},
	} {
		set.Rows, set.Cols = 31, 40
		_, err := NewSimulator(set)
		expectError(t, err, want)
	}
}
