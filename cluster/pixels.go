package cluster

import (
	"math"

	"github.com/photonflow/photonflow/internal/steady"
	"github.com/photonflow/photonflow/pedestal"
)

// A pixelJudge finds the pixels that are bad, from their centres and their quiet samples.
type pixelJudge struct {
	*config
	sums
	frames int
	recent int    // frames by which a pixel is judged, since it may go bad at any time
	usual  uint64 // quiet samples of a pixel in those
	often  int    // centres
	healed int    // false centres that a pixel may have had before it was relocked
}

// judgePixels flags the bad pixels. At a flux that is too high for clusters, it cannot tell them.
func (s *Stats) judgePixels(c *config, sums sums, found *steady.Findings) {
	var quiet, lately uint64
	live := c.pixels() - s.MaskedPixels
	for i, n := range sums.quiet {
		if !c.masked(i) {
			quiet, lately = quiet+n, lately+n-sums.earlier[i]
		}
	}
	s.QuietShare = float64(quiet) / float64(live) / float64(s.Frames)
	if s.BadPixels == nil {
		s.BadPixels = make([]uint8, c.pixels())
	}
	if found.LitShare > 0 {
		return
	}
	j := pixelJudge{config: c, sums: sums, frames: s.Frames, usual: lately / uint64(live)}
	j.recent = s.Frames - max(s.Frames/lapFrames-1, 0)*lapFrames
	j.often = 2*s.Clusters/live + j.recent/2
	if s.Relocks > 0 {
		j.healed = 2 * c.epoch()
	}

	excused := make([]bool, c.pixels()) // a firing pixel keeps its whole window lit; masking it cures them all
	for i := range sums.hits {
		if j.firing(i) {
			j.markWindow(excused, i)
		}
	}
	bright := make([]bool, c.pixels())
	if !found.Jumped {
		j.markBrightSpots(bright)
	}
	for i := range sums.hits {
		switch {
		case bright[i]:
			s.BrightPixels++
		case j.firing(i):
			s.BadPixels[i] |= pedestal.AlwaysFiring
			s.AlwaysFiringPixels++
		case j.stuck(i) && !excused[i]:
			s.BadPixels[i] |= pedestal.NeverQuiet
			s.NeverQuietPixels++
		case j.hot(i):
			s.BadPixels[i] |= pedestal.AlwaysFiring
			s.HotPixels++
		}
	}
}

// around calls visit for each pixel within so many rows and columns of pixel i, until it returns false.
func (j *pixelJudge) around(i, reach int, visit func(k int) bool) (all bool) {
	x, y := i%j.cols, i/j.cols
	for row := max(y-reach, 0); row <= min(y+reach, j.rows-1); row++ {
		for col := max(x-reach, 0); col <= min(x+reach, j.cols-1); col++ {
			if !visit(row*j.cols + col) {
				return false
			}
		}
	}
	return true
}

func (j *pixelJudge) markWindow(marks []bool, i int) {
	j.around(i, j.Size/2, func(k int) bool {
		marks[k] = true
		return true
	})
}

// With fewer frames or quiet samples than these, a good pixel could pass a test by chance.
const enoughFrames, enoughQuiet = 32, 30

// stuck reports whether a pixel is no longer quiet. A photon can lift one that is far too low to just about its
// pedestal, so "never" has some slack.
func (j *pixelJudge) stuck(i int) bool {
	const rarely = 20
	return j.usual >= enoughQuiet && j.quiet[i]-j.earlier[i] <= j.usual/rarely && !j.masked(i)
}

func (j *pixelJudge) firing(i int) bool {
	hits := int(j.hits[i])
	return j.frames >= enoughFrames && (2*hits > j.frames || hits > j.often && j.stuck(i))
}

// hot reports whether a pixel is a centre over four times as often as any unmasked one nearby, beyond chance.
func (j *pixelJudge) hot(i int) bool {
	const times, least, sigmas = 4, 20, 4
	hits := float64(j.hits[i]) - float64(j.healed)
	if hits < least || i > 0 && !j.masked(i-1) && i%j.cols > 0 && hits <= times*float64(j.hits[i-1]) { // as for nearly all
		return false
	}
	most, neighbours := (hits-sigmas*math.Sqrt(hits))/times, 0
	return j.around(i, 2, func(k int) bool {
		if k == i || j.masked(k) {
			return true
		}
		neighbours++
		return float64(j.hits[k]) < most
	}) && neighbours >= 8
}

// firesAlone reports whether a pixel fires, and most of its neighbours do not. In a spot they take
// turns. Two bad pixels within one window share the frames, so neither need count as firing.
func (j *pixelJudge) firesAlone(i int) bool {
	if !j.firing(i) && (4*int(j.hits[i]) <= j.recent || !j.stuck(i)) {
		return false
	}
	const mostAlike = 3 // itself among them
	alike := 0
	return j.around(i, 1, func(k int) bool {
		if 5*j.hits[k] > 2*j.hits[i] {
			alike++
		}
		return alike <= mostAlike
	})
}

// markBrightSpots marks the patches of stuck pixels that have clusters in most frames, and are too large for a firing
// pixel's window.
func (j *pixelJudge) markBrightSpots(bright []bool) {
	excused := make([]bool, j.pixels())
	for i := range excused {
		if j.firesAlone(i) {
			j.markWindow(excused, i)
		}
	}
	seen := make([]bool, j.pixels())
	var patch []int
	for first := range seen {
		if seen[first] || !j.stuck(first) {
			continue
		}
		patch, seen[first] = append(patch[:0], first), true
		hits, unexplained := 0, 0
		for next := 0; next < len(patch); next++ {
			i := patch[next]
			hits += int(j.hits[i])
			if !excused[i] {
				unexplained++
			}
			j.around(i, 1, func(k int) bool {
				if !seen[k] && j.stuck(k) {
					patch, seen[k] = append(patch, k), true
				}
				return true
			})
		}
		for _, i := range patch {
			bright[i] = 2*hits > j.recent && unexplained > 2*j.Size+1
		}
	}
}
