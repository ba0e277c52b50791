package steady

import (
	"slices"

	"github.com/photonflow/photonflow/internal/track"
)

// Relock judges a pixel by the last frames of an epoch: at most mostHistory. With under leastHistory, light could pass for noise.
const leastHistory, mostHistory = 16, 32

func (c *Config) historyFrames() int {
	if !c.Relock {
		return 0
	}
	return min(c.Epoch, mostHistory)
}

// historyOf returns which of a span's frames, counted from its start, are among the last of their epoch. Slot is the
// place of the first among those.
func (c *Config) historyOf(span track.Span) (from, to, slot int) {
	before, to := c.Epoch-c.historyFrames()-span.Phase, span.To-span.From
	if !c.Relock || before >= to {
		return 0, 0, 0
	}
	return max(before, 0), to, max(-before, 0)
}

// off reports whether a sample is more than half a gate, which is 2 σ, from the pedestal.
func off(sample, base, gate int32) bool { return 2*max(sample-base, base-sample) > gate }

// relockRow re-seats the pixels of row y that have jumped, and counts them.
func (c *Corrector) relockRow(y int, means []float64, gates []uint16) (relocked uint64) {
	at := len(c.recent) - c.pixels() + y*c.Cols
	last, before := c.recent[at:][:len(means)], c.recent[at-c.pixels():][:len(means)]
	for x, mean := range means {
		base, gate := track.Base(mean), int32(gates[x])
		if !off(int32(last[x]), base, gate) || !off(int32(before[x]), base, gate) || gate == 0 { // as for nearly all
			continue
		}
		seat, jumped := c.seat(y*c.Cols+x, base, gate)
		if jumped && !c.besideLight(x, y, gate) {
			means[x] = seat
			relocked++
		}
	}
	return relocked
}

// seat returns the new pedestal of a pixel whose recent samples look like noise around another level.
//
// Photons on a pedestal only raise a few samples. Steady light scatters most of them, and to both sides. Light that
// saturates the pixel scatters none upwards.
func (c *Corrector) seat(pixel int, base, gate int32) (mean float64, jumped bool) {
	var room [mostHistory]int32
	samples := room[:c.historyFrames()]
	for f := range samples {
		samples[f] = int32(c.recent[f*c.pixels()+pixel])
	}
	median := median(samples)
	if !off(median, base, gate) || 4*(median-slices.Min(samples)) > 5*gate {
		return 0, false
	}
	var sum, near int32
	highest := median
	for _, sample := range samples {
		if 4*max(sample-median, median-sample) <= 3*gate && sample <= c.top() {
			sum += sample
			near++
			highest = max(highest, sample)
		}
	}
	if 8*int(near) < 7*len(samples) || highest-median < gate/8 {
		return 0, false
	}
	return float64(sum) / float64(near), true
}

// besideLight reports whether the pixel or an unmasked neighbour flickers. At the rim of a bright
// spot a pixel gets only a little of each photon's charge, which can pass for noise.
func (c *Corrector) besideLight(x, y int, gate int32) bool {
	for row := max(y-1, 0); row <= min(y+1, c.Rows-1); row++ {
		for col := max(x-1, 0); col <= min(x+1, c.Cols-1); col++ {
			pixel := row*c.Cols + col
			if (c.Mask == nil || c.Mask[pixel] == 0) && c.flickers(pixel, gate) {
				return true
			}
		}
	}
	return false
}

// flickers reports whether many of a pixel's recent samples are over 6 σ from the one before.
func (c *Corrector) flickers(pixel int, gate int32) bool {
	changes := 0
	for f := 1; f < c.historyFrames(); f++ {
		at := f*c.pixels() + pixel
		change := int32(c.recent[at]) - int32(c.recent[at-c.pixels()])
		if 2*max(change, -change) > 3*gate {
			changes++
		}
	}
	return 8*changes >= 3*c.historyFrames()
}
