package steady

import "math"

// mostWidening is the share by which common mode may widen the clusters' totals.
const mostWidening = 0.05

// Findings are what a run's surveys have shown.
type Findings struct {
	// FrameOffset is the largest mean offset of the whole frame over three surveys, in ADU.
	FrameOffset float64
	// Offset is zero unless it put the clusters' totals off by a third of their noise, and lasted.
	Offset Offset
	// OffsetCure is the block whose correction removes it.
	OffsetCure Shape
	CommonMode CommonMode
	// LitShare is about that of the pixels that have photons in a frame. It is 0 unless that is too high for clusters.
	LitShare float64
	// Jumped says that the pixels which stay high do not flicker, so it is their pedestal that has moved.
	Jumped bool
	// DeepPixels is how many pixels of a frame are far under their pedestal, on average over so many Surveys.
	DeepPixels float64
	Surveys    int
}

// CommonMode is an offset that the pixels of a block share, and that changes from frame to frame.
type CommonMode struct {
	// Shape is the block that fits it best. It is empty unless the totals widen by over mostWidening.
	Shape    Shape
	RMS      float64 // in ADU
	Widening float64 // of the totals, as a share
}

// Widens returns the share by which offsets with this variance, shared by all of a cluster, widen its total.
func Widens(variance, noise float64, size int) (share float64, tooMuch bool) {
	share = math.Sqrt(1+float64(size*size)*variance/(noise*noise)) - 1
	return share, share > mostWidening
}

// Findings judges the surveys so far.
func (j *Judge) Findings() Findings { return j.FindingsFor(j.noise) }

// FindingsFor is for a caller that did not know the noise beforehand. Only the common mode is then of use.
func (j *Judge) FindingsFor(noise float64) Findings {
	f := Findings{FrameOffset: j.frameOffset, OffsetCure: Frame, Surveys: j.surveys}
	if j.surveys < streakSurveys {
		f.FrameOffset = j.latelyOffset(j.surveys)
	}
	if j.surveys == 0 || noise < leastNoise {
		return f
	}
	var variance [parts]float64
	oddFrame := j.scatter[eachBlock].sawOddFrame()
	for part, s := range j.scatter {
		variance[part] = s.variance(noise, oddFrame)
	}
	f.CommonMode = j.commonMode(variance, noise)
	f.Offset = j.lastingOffset(variance[wholeFrame], variance[eachBlock])
	if f.Offset.InBlock {
		f.OffsetCure = j.shape(j.grid.height, j.grid.width)
	}
	f.DeepPixels, f.LitShare = float64(j.deep)/float64(j.surveys), j.litShare()
	f.Jumped = j.stayedHigh > 4*j.flickeredHigh+8
	return f
}

func (j *Judge) shape(height, width int) Shape {
	return ShapeOf([2]int{height, width}, j.cfg.Rows, j.cfg.Cols, j.cfg.GainBits)
}

// commonMode picks the shape whose correction takes the most from the variance of a cluster's total.
func (j *Judge) commonMode(v [parts]float64, noise float64) CommonMode {
	g, size := j.grid, float64(j.size)
	// A line's offset is also a small one of its block, and is shared by only one of a cluster's rows or columns.
	lines := v[eachRow]/float64(g.height) + v[eachBlockColumn]/float64(g.width)
	block := max(v[eachBlock]-lines, 0)
	frame := min(v[wholeFrame], block)
	// A column's offset that the blocks do not share is in the mean of the whole column too.
	column := v[eachColumn]
	if g.down > 1 {
		column = max(column*float64(g.down)-v[eachBlockColumn], 0) / float64(g.down-1)
	}
	candidates := []struct {
		height, width int
		areas, lines  float64 // the variances that it removes
	}{
		{g.rows, g.cols, frame, 0},
		{g.height, g.width, block, 0},
		{1, g.cols, frame, v[eachRow]},
		{g.rows, 1, frame, column},
		{g.height, 1, block, v[eachBlockColumn]},
	}
	var found CommonMode
	widening, tooMuch := Widens(block+(v[eachRow]+v[eachBlockColumn])/size, noise, j.size)
	if !tooMuch {
		return found
	}
	best := 0.0
	for _, c := range candidates {
		const margin = 1.25 // by which a finer shape must be better, since its offsets are noisier
		if removed := c.areas + c.lines/size; removed > margin*best && c.height*c.width >= leastBlock {
			best, found = removed, CommonMode{j.shape(c.height, c.width), math.Sqrt(c.areas + c.lines), widening}
		}
	}
	return found
}

func (j *Judge) litShare() float64 {
	// Over this, more photons share their cluster with another than not. A wrong noise gives low samples too.
	const mostFlicker, mostLow = 0.2, 0.05
	n := float64(j.compared)
	if n == 0 || float64(j.flickered)/n <= mostFlicker+2/math.Sqrt(n) || float64(j.low)/n > mostLow {
		return 0
	}
	return 1 - math.Sqrt(1-float64(j.flickered)/n) // a sample changes if either of two frames is lit
}
