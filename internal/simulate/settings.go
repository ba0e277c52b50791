package simulate

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/internal/line"
	"github.com/photonflow/photonflow/internal/setting"
)

// Settings returns the settings of the sample, the gains, the beam and the faults, for the command
// and for Python. The simulator checks their ranges.
func (spec *Spec) Settings() setting.List {
	set := &spec.Simulation
	samples := []detector.Sample{detector.SampleNone, detector.SampleEdge, detector.SampleBars, detector.SampleBoth}
	spread := func(text string) (err error) {
		if set.GainSpread, err = strconv.ParseFloat(text, 64); err != nil {
			return errors.New("want a number, such as 0.04 for 4 %")
		}
		return nil
	}
	lines := func(text string) error { return addLines(set, text) }
	return slices.Concat(setting.List{
		setting.New("sample", setting.Choice(&set.Sample, samples...),
			"what the data run shows: a slanted edge, fine bars, or both"),
		setting.New("gain_spread", setting.Func("X", spread, setting.At(&set.GainSpread)),
			"relative rms of the pixels' gains, such as 0.04; the true gains go to gain.npy"),
		setting.New("line", setting.Func("KEV|ELEMENT[:WEIGHT]", lines, nil),
			"an energy, or an element's Kα; repeat it for a mix (default copper's Kα and Kβ)"),
	}, spec.faultSettings(), spec.switchingSettings())
}

// addLines adds lines such as "Fe,Cu:3,17.4:0.5" to the beam.
func addLines(set *detector.Simulation, text string) error {
	if set.Beam == nil {
		set.Beam = new(detector.Beam)
	}
	for item := range strings.SplitSeq(text, ",") {
		energy, weight, weighted := strings.Cut(item, ":")
		keV, err := line.Energy(energy)
		if err != nil {
			return err
		}
		l := detector.BeamLine{KeV: keV, Weight: 1}
		if weighted {
			if l.Weight, err = strconv.ParseFloat(weight, 64); err != nil {
				return errors.New("want a number as the weight, as in Cu:3")
			}
		}
		set.Beam.Lines = append(set.Beam.Lines, l)
	}
	return nil
}
