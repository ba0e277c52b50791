package steady

import (
	"math"

	"github.com/photonflow/photonflow/internal/track"
)

// A meter is one thread's means to measure and rewrite frames. It has a plain form and a fast one.
type meter interface {
	// measure fills a tally for each block. If survey is not the zero one, it fills that too.
	measure(frame []uint16, levels Levels, gates []uint16, tallies []tally, survey Survey)
	// subtract writes src less each block's offset into dst, which may be src.
	subtract(dst, src []uint16, offsets []int32)
	// mirror writes the mirror of src into dst, which may be src.
	mirror(dst, src []uint16)
}

func newMeter(c *Config, g *grid) meter {
	if c.Reference {
		return reference{g, c.top()}
	}
	return newRowMeter(g, c.top(), fastestKernels())
}

// roughOffset returns the median value of block b's samples. It writes the values into room, in their order.
func (g *grid) roughOffset(b int, frame []uint16, levels Levels, room []int32) int32 {
	var values [blockSamples]int32
	n := min(int(g.live[b]), blockSamples)
	for i, pixel := range g.samples[b*samplePitch:][:n] {
		y := int(uint32(pixel) / uint32(g.cols))
		values[i] = int32(frame[pixel])*track.Scale - levels.Values[int(pixel)+y*(levels.Stride-g.cols)]
	}
	copy(room, values[:n])
	return median(values[:n])
}

// median returns the value that a sort would put at len/2, or 0 of none. It counts and does not sort, since noise would
// mispredict a sort's branches.
func median(values []int32) int32 {
	above, below := int32(math.MinInt32), int32(math.MaxInt32) // the median lies between them
	middle := int32(len(values) / 2)
	for _, v := range values {
		if v <= above || v >= below {
			continue
		}
		var lower, higher int32
		for _, other := range values {
			lower -= (other - v) >> 31
			higher -= (v - other) >> 31
		}
		switch {
		case lower > middle:
			below = v
		case int32(len(values))-higher <= middle:
			above = v
		default:
			return v
		}
	}
	return 0
}

// startTallies sets the rough offsets.
func (g *grid) startTallies(frame []uint16, levels Levels, tallies []tally, survey Survey) {
	clear(survey.words)
	for b := range tallies {
		if survey.words == nil {
			tallies[b] = tally{rough: g.roughOffset(b, frame, levels, nil)}
			continue
		}
		room := survey.samples(b)
		room[blockSamples] = g.roughOffset(b, frame, levels, room)
		tallies[b] = tally{rough: room[blockSamples]}
	}
}

// reference is the meter as docs/algorithm.md states it, with no regard for speed.
type reference struct {
	*grid
	top int32
}

func (r reference) measure(frame []uint16, levels Levels, gates []uint16, tallies []tally, survey Survey) {
	r.startTallies(frame, levels, tallies, survey)
	value := func(x, y int) (e, gate int32) {
		i := y*r.cols + x
		return int32(frame[i])*track.Scale - levels.Values[y*levels.Stride+x] - tallies[r.blockOf(x, y)].rough, int32(gates[i]) * track.Scale
	}
	hot := func(x, y int) bool {
		if x < 0 || x >= r.cols || y < 0 || y >= r.rows {
			return false
		}
		e, gate := value(x, y)
		return gate > 0 && (e > gate || int32(frame[y*r.cols+x]) > r.top)
	}
	for i := range frame {
		x, y := i%r.cols, i/r.cols
		e, gate := value(x, y)
		if survey.words != nil && gate > 0 && e < -2*gate {
			*survey.deep()++
		}
		dark := gate > 0 && e >= -gate
		for k := 0; k < 9 && dark; k++ {
			dark = !hot(x+k%3-1, y+k/3-1)
		}
		if !dark {
			continue
		}
		t := &tallies[r.blockOf(x, y)]
		t.sum += int64(e)
		t.count++
		if survey.words != nil {
			survey.rowLines().add(y, e, 1)
			survey.columnLines().add(y/r.height*r.cols+x, e, 1)
		}
	}
}

func (r reference) subtract(dst, src []uint16, offsets []int32) {
	for i, word := range src {
		x, y := i%r.cols, i/r.cols
		dst[i] = word
		if int32(word) <= r.top {
			whole := (offsets[r.blockOf(x, y)] + dither(x, y)) >> 8
			dst[i] = uint16(min(max(int32(word)-whole, 0), r.top))
		}
	}
}

func (r reference) mirror(dst, src []uint16) { mirrorGo(dst, src, r.top) }
