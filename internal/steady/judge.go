package steady

import (
	"math"
	"slices"

	"github.com/photonflow/photonflow/internal/track"
)

// The parts of a frame whose mean is followed from survey to survey. A line's is taken less that of its blocks.
const (
	wholeFrame = iota
	eachBlock
	eachRow
	eachColumn
	eachBlockColumn // the part of a column that lies in one block
	parts
)

// leastNoise is in ADU. Under it, rounding would show as a fault.
const leastNoise = 2

// A Judge turns the surveys of a run into findings. Call Restart first.
//
// It finds common mode in the differences between surveys, where all that is wrong with the pedestal cancels.
type Judge struct {
	cfg   *Config
	grid  *grid
	size  int     // of a cluster
	noise float64 // of a pixel, in ADU

	now, before [parts][]cell
	samples     []int32 // of the survey before; empty if there was none
	streaks     []streak
	evidence
}

// A cell is the mean of some dark pixels in ADU. Its variance is chance times that of one pixel; 0 means no mean.
type cell struct{ mean, chance float64 }

type evidence struct {
	surveys int
	scatter [parts]scatter

	lately                     [streakSurveys]float64 // the last offsets of the whole frame
	frameOffset                float64                // the largest mean of those
	worstOfFrame, worstOfBlock Offset

	compared, flickered, low  int // samples
	stayedHigh, flickeredHigh int // samples that were high in two surveys in a row, and those of them that flickered
	deep                      int // pixels
}

// NewJudge returns a judge for clusters of that size.
func (s *Surveyor) NewJudge(size int) *Judge {
	g := s.grid
	j := &Judge{cfg: &s.cfg, grid: g, size: size, streaks: make([]streak, 1+g.blocks())}
	for part, n := range [parts]int{1, g.blocks(), g.rows, g.cols, g.down * g.cols} {
		j.now[part], j.before[part] = make([]cell, n), make([]cell, n)
	}
	return j
}

// Clone returns a copy that goes on by itself.
func (j *Judge) Clone() *Judge {
	own := *j
	for part := range parts {
		own.now[part], own.before[part] = slices.Clone(j.now[part]), slices.Clone(j.before[part])
	}
	own.samples, own.streaks = slices.Clone(j.samples), slices.Clone(j.streaks)
	return &own
}

// Restart judges the surveys that follow by a new pedestal, whose pixels have that noise.
func (j *Judge) Restart(noise float64) {
	j.noise, j.samples = noise, j.samples[:0]
	clear(j.streaks)
	j.worstOfFrame.Earlier = j.worstOfFrame.ADU != 0
	j.worstOfBlock.Earlier = j.worstOfBlock.ADU != 0
}

// Reset forgets the surveys so far.
func (j *Judge) Reset() {
	j.evidence = evidence{}
	j.Restart(j.noise)
}

// Observe takes the next survey.
func (j *Judge) Observe(s Survey) {
	j.now, j.before = j.before, j.now
	j.fillCells(s)
	if len(j.samples) > 0 {
		for part := range j.scatter {
			j.scatter[part].add(j.now[part], j.before[part])
		}
		j.compareSamples(s)
	}
	j.samples = append(j.samples[:0], s.words[:samplePitch*j.grid.blocks()]...)
	j.followOffsets(s.Frame)
	j.deep += int(*s.deep())
	j.surveys++
}

// A total is a sum of dark values, in fixed point.
type total struct{ sum, count float64 }

func (t *total) add(sum, count float64) { t.sum, t.count = t.sum+sum, t.count+count }

// cell returns the mean of t, if it has enough values.
func (t total) cell() cell {
	const fewest = 4
	if t.count < fewest {
		return cell{}
	}
	share := 1 / t.count
	return cell{t.sum * share * (1.0 / track.Scale), share}
}

// less returns a cell less that of a whole that contains it.
func (c cell) less(whole cell) cell {
	if c.chance == 0 {
		return cell{}
	}
	return cell{c.mean - whole.mean, c.chance - whole.chance}
}

func (j *Judge) fillCells(s Survey) {
	g, columns, rows := j.grid, s.columnLines(), s.rowLines()
	line := func(l lines, i int) total { return total{float64(l[2*i]), float64(l[2*i+1])} }
	var frame total
	weight := 1 / float64(g.down) // of a block in its whole column
	clear(j.now[eachColumn])
	for blockRow := range g.down {
		var band total
		for k := range g.across {
			b, from, to := blockRow*g.across+k, k*g.width, min((k+1)*g.width, g.cols)
			var block total
			for x := from; x < to; x++ {
				part := line(columns, blockRow*g.cols+x)
				block.add(part.sum, part.count)
			}
			whole := block.cell()
			for x := from; x < to; x++ {
				c := line(columns, blockRow*g.cols+x).cell().less(whole)
				j.now[eachBlockColumn][blockRow*g.cols+x] = c
				j.now[eachColumn][x].mean += c.mean * weight
				j.now[eachColumn][x].chance += c.chance * weight * weight
			}
			band.add(block.sum, block.count)
			j.now[eachBlock][b] = cell{}
			if g.enough(b, int64(block.count)) {
				block.sum += float64(s.samples(b)[blockSamples]) * block.count
				j.now[eachBlock][b] = block.cell()
				frame.add(block.sum, block.count)
			}
		}
		whole := band.cell()
		for y := blockRow * g.height; y < min((blockRow+1)*g.height, g.rows); y++ {
			j.now[eachRow][y] = line(rows, y).cell().less(whole)
		}
	}
	j.now[wholeFrame][0] = frame.cell()
}

// compareSamples counts those that flicker, which only light makes them do, and those far from their pedestal.
func (j *Judge) compareSamples(s Survey) {
	const flickerSigma = 6
	flicker, far := int32(min(flickerSigma*j.noise, 1<<16)*track.Scale), int32(min(gateSigma*j.noise, 1<<16)*track.Scale)
	for b, live := range j.grid.live {
		now, before := s.samples(b), j.samples[b*samplePitch:][:samplePitch]
		shift := now[blockSamples] - before[blockSamples]
		for i, v := range now[:min(live, blockSamples)] {
			change := v - before[i] - shift
			flickers := max(change, -change) > flicker
			if flickers {
				j.flickered++
			}
			if v > far && before[i] > far {
				j.stayedHigh++
				if flickers {
					j.flickeredHigh++
				}
			}
			if v < -far {
				j.low++
			}
			j.compared++
		}
	}
}

// A scatter sums how the cells of one part differ from survey to survey.
type scatter struct {
	pairs           int
	all             differences
	largest, second differences // of the two pairs that differ most
}

type differences struct{ squares, chance, cells float64 }

func (d differences) less(part differences) differences {
	return differences{d.squares - part.squares, d.chance - part.chance, d.cells - part.cells}
}

func (s *scatter) add(now, before []cell) {
	var d differences
	for i, a := range now {
		if b := before[i]; a.chance > 0 && b.chance > 0 {
			d.squares += (a.mean - b.mean) * (a.mean - b.mean)
			d.chance += a.chance + b.chance
			d.cells++
		}
	}
	s.pairs++
	s.all = differences{s.all.squares + d.squares, s.all.chance + d.chance, s.all.cells + d.cells}
	switch {
	case d.squares > s.largest.squares:
		s.largest, s.second = d, s.largest
	case d.squares > s.second.squares:
		s.second = d
	}
}

// sawOddFrame reports whether two pairs differ far more than the rest, as those of one frame do.
func (s scatter) sawOddFrame() bool {
	const times = 25
	rest := s.all.less(s.largest).less(s.second)
	return s.second.squares*rest.cells > times*rest.squares*s.second.cells
}

// variance returns that of what a cell's pixels share, in ADU², or 0 if their own noise explains what is seen. It leaves
// out the pair that differs most, which may be a step, and after an odd frame the next too.
func (s scatter) variance(noise float64, oddFrame bool) float64 {
	d := s.all.less(s.largest)
	if oddFrame {
		d = d.less(s.second)
	}
	if s.pairs < 3 || d.cells < 2 {
		return 0
	}
	const sigmas = 5
	expected := noise * noise * d.chance
	if d.squares <= expected*VarianceBound(d.cells/2, sigmas) { // neighbouring pairs share a survey
		return 0
	}
	return (d.squares - expected) / (2 * d.cells)
}

// VarianceBound returns the ratio to the true variance that an estimate with so many degrees of freedom passes as rarely
// as one normal sample passes z sigma. It is Wilson and Hilferty's approximation of χ².
func VarianceBound(freedom, z float64) float64 {
	v := 2 / (9 * freedom)
	return math.Pow(1-v+z*math.Sqrt(v), 3)
}
