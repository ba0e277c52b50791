package pedestal

import (
	"math"
	"slices"

	"github.com/photonflow/photonflow/frame"
)

// saveGains adds the arrays of a pedestal that knows of JUNGFRAU's other gains.
func (p *Pedestal) saveGains(arrays map[string]frame.Array) error {
	l := p.checked().levels
	if l.wrong == nil && l.means[1] == nil && l.means[2] == nil {
		return nil
	}
	planes, err := p.Means()
	if err != nil {
		return err
	}
	var means []float64
	for _, plane := range planes {
		if plane == nil {
			plane = slices.Repeat([]float64{math.NaN()}, p.rows*p.cols)
		}
		means = append(means, plane...)
	}
	// The values always fill these shapes.
	arrays["means"], _ = frame.Of(means, stages, p.rows, p.cols)
	arrays["gain_frames"], _ = frame.Of([]int64{int64(p.Frames()), int64(l.frames[1]), int64(l.frames[2])}, stages)
	if l.wrong != nil {
		arrays["wrong_gain"], _ = frame.Of(l.wrong, p.rows, p.cols)
	}
	return nil
}

// gains returns what saveGains wrote. A user's own archive may have other uses for its names, which is no error.
func (a *archive) gains(rows, cols int) (l gainLevels) {
	if !slices.Equal(a.arrays["means"].Shape(), []int{stages, rows, cols}) {
		return l
	}
	for stage, plane := range slices.Collect(slices.Chunk(a.floats("means"), rows*cols)) {
		l.means[stage] = unlessAllNaN(plane)
	}
	if wrong := a.arrays["wrong_gain"]; wrong.DType() == frame.Uint8 && slices.Equal(wrong.Shape(), []int{rows, cols}) {
		l.wrong = wrong.Bytes()
	}
	if frames, _ := frame.Data[int64](a.arrays["gain_frames"]); len(frames) == stages {
		l.frames = [stages]int{1: int(frames[1]), 2: int(frames[2])}
	}
	return l
}
