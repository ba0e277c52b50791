package photonflow_test

import (
	"math"
	"testing"

	"github.com/photonflow/photonflow"
	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
)

func TestCuresGiveTheLineOfTheCleanRun(t *testing.T) {
	const frames = 2000
	simulate := func(faults detector.Faults) photonflow.Input {
		simulation := detector.DefaultSimulation()
		simulation.Rows, simulation.Cols, simulation.Faults = rows, cols, faults
		data := make([]uint16, frames*pixels)
		ok(t, must(detector.NewSimulator(simulation)).Data(data, 0))
		return photonflow.Path(save(t, must(frame.StackOf(data, rows, cols, 0))))
	}
	plain := photonflow.Options{Dark: photonflow.Path(newScene(t).dark)}
	want := must(photonflow.Find(t.Context(), simulate(detector.Faults{}), plain))

	spoiled := simulate(detector.Faults{
		CommonMode: 40, Negative: true, JumpShare: 0.005, Jump: -1100, JumpFrame: 1050,
	})
	cures := photonflow.Options{CommonMode: "frame", Relock: true, Negative: true, LitDarks: true}
	got := must(photonflow.Find(t.Context(), spoiled, cures))
	if len(got.Warnings) > 0 || got.Stats.Relocks == 0 {
		t.Errorf("%d relocks, and the warnings %v", got.Stats.Relocks, got.Warnings)
	}
	if math.Abs(got.Line.Position-want.Line.Position) > 12 || got.Line.FWHM > 1.1*want.Line.FWHM {
		t.Errorf("the line is %+v, want %+v", got.Line, want.Line)
	}
}
