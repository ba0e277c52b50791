package steady

import "math"

// Any 489 frames have three surveys, which span streakFrames. So a fault of 500 frames is always seen.
const (
	streakSurveys = 3
	streakFrames  = (streakSurveys - 1) * surveyStep
)

// A streak is surveys in a row in which the frame, or one block, is off to the same side.
type streak struct {
	from, surveys int
	sum, chance   float64
}

// An Offset is how far the pixels stayed from their pedestal. It is zero if they did not.
type Offset struct {
	ADU   float64
	Frame int // about where it began
	// Corner is the first row and the first column of the readout block. InBlock is false for the whole frame.
	Corner  [2]int
	InBlock bool
	Earlier bool // it was from a pedestal that has since been replaced

	surveys int
}

// mostOffset is that of a pixel which moves a cluster's total by a third of the total's noise.
func (j *Judge) mostOffset() float64 { return j.noise / float64(3*j.size) }

func (j *Judge) followOffsets(frame int) {
	whole := j.now[wholeFrame][0]
	j.lately[j.surveys%streakSurveys] = whole.mean
	if j.surveys+1 >= streakSurveys {
		j.frameOffset = farther(j.frameOffset, j.latelyOffset(streakSurveys))
	}
	j.extend(&j.streaks[0], whole, frame, &j.worstOfFrame, Offset{})
	g := j.grid
	for b, c := range j.now[eachBlock] {
		place := Offset{Corner: [2]int{b / g.across * g.height, b % g.across * g.width}, InBlock: true}
		j.extend(&j.streaks[1+b], c, frame, &j.worstOfBlock, place)
	}
}

// latelyOffset returns the mean offset of the whole frame in the last n surveys.
func (e *evidence) latelyOffset(n int) (mean float64) {
	for _, offset := range e.lately[:n] {
		mean += offset / float64(n)
	}
	return mean
}

func farther(a, b float64) float64 {
	if math.Abs(b) > math.Abs(a) {
		return b
	}
	return a
}

// extend adds a survey's cell to a streak. If that is now too far off, and more so than worst, it takes worst's place.
func (j *Judge) extend(s *streak, c cell, frame int, worst *Offset, place Offset) {
	if c.chance == 0 || math.Abs(c.mean) < 0.6*j.mostOffset() { // with room for one survey's own noise
		*s = streak{}
		return
	}
	if s.sum*c.mean <= 0 {
		*s = streak{from: frame}
	}
	s.surveys++
	s.sum += c.mean
	s.chance += c.chance
	const sigmas = 6
	n := float64(s.surveys)
	limit := max(j.mostOffset(), sigmas*j.noise*math.Sqrt(s.chance)/n)
	if !worst.Earlier {
		limit = max(limit, math.Abs(worst.ADU))
	}
	if frame-s.from >= streakFrames && math.Abs(s.sum/n) > limit {
		place.ADU, place.Frame, place.surveys = s.sum/n, s.from, s.surveys
		*worst = place
	}
}

// lastingOffset returns that of the frame, unless a block is much worse. It passes over what the common mode, which
// has these variances, can give by chance.
func (j *Judge) lastingOffset(ofFrame, ofBlock float64) Offset {
	beyondChance := func(o Offset, variance float64) Offset {
		const sigmas = 6
		if o.surveys == 0 || math.Abs(o.ADU) <= sigmas*math.Sqrt(variance/float64(o.surveys)) {
			return Offset{}
		}
		return o
	}
	frame, block := beyondChance(j.worstOfFrame, ofFrame), beyondChance(j.worstOfBlock, ofBlock)
	if frame.ADU != 0 && block.ADU != 0 && frame.Earlier != block.Earlier {
		if frame.Earlier {
			return block
		}
		return frame
	}
	if math.Abs(block.ADU) > 1.5*math.Abs(frame.ADU)+j.mostOffset() && j.grid.blocks() > 1 {
		return block
	}
	return frame
}
