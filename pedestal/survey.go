package pedestal

import (
	"math"
	"slices"

	"github.com/photonflow/photonflow/internal/steady"
	"github.com/photonflow/photonflow/internal/track"
)

// usualSize is that of the clusters by whose totals the darks' common mode is judged.
const usualSize = 3

// A survey looks for common mode in some of the dark frames.
type survey struct {
	surveyor *steady.Surveyor
	judge    *steady.Judge
	// The first frame stands in for the pedestal, whose errors the judge does not see. Neither slice changes.
	levels steady.Levels
	gates  []uint16
}

func (s survey) clone() survey {
	if s.judge != nil {
		s.judge = s.judge.Clone()
	}
	return s
}

// surveyDarks takes the frames that are about to be summed.
func (p *Pedestal) surveyDarks(frames [][]uint16) {
	s := &p.darks.survey
	if s.judge == nil && len(frames) > 0 {
		cfg := p.steadyConfig()
		s.surveyor = steady.NewSurveyor(cfg)
		s.judge = s.surveyor.NewJudge(usualSize)
		s.gates = cfg.Gates(slices.Repeat([]float64{math.Inf(1)}, p.rows*p.cols))
		s.levels = steady.Levels{Values: make([]int32, len(s.gates)), Stride: p.cols}
		for i, word := range frames[0] {
			s.levels.Values[i] = int32(word) * track.Scale
		}
	}
	for _, series := range steady.Surveyed(p.darks.frames, len(frames)) {
		if series.Count == 0 {
			continue
		}
		sheet := s.surveyor.NewSheet()
		for i := range series.Count {
			sheet.Fill(frames[series.First+i*series.Step], s.levels, s.gates)
			s.judge.Observe(sheet.Survey)
		}
	}
}

// sharedShift returns the rms of the darks' common mode in ADU. Its shape is empty unless that widens the totals of
// clusters too much.
func (p *Pedestal) sharedShift(noise float64) (rms float64, shape steady.Shape) {
	rms = p.frameShift()
	if judge := p.darks.survey.judge; judge != nil {
		found := judge.FindingsFor(noise).CommonMode
		if found.Shape != "" && found.Shape != steady.Frame {
			return found.RMS, found.Shape
		}
	}
	if _, tooMuch := steady.Widens(rms*rms, noise, usualSize); tooMuch { // which rests on all the frames
		return rms, steady.Frame
	}
	return rms, ""
}
