package aare

import (
	"fmt"

	"github.com/photonflow/photonflow/internal/parallel"
)

// These functions keep aare's values, which package gains does not give: that one works in fixed
// point and float32, and marks saturated, lost and invalid words.

const (
	stages  = 3 // G0, G1 and G2
	adcMask = 1<<14 - 1
)

// stageOf gives the gain for a word's two top bits. Like aare, it takes the invalid code 2 for G0.
var stageOf = [4]int{0, 1, 0, 2}

// Calibrate fills dst with (ADC − pedestal) / gain for each word of the frames. The maps have one
// plane of so many pixels for each gain. If they have G0's alone, a word of another gain gives 0.
func Calibrate[T float32 | float64](
	dst []T, frames []uint16, pedestal, gain []T, pixels, threads int,
) error {
	planes := len(gain) / max(pixels, 1)
	if planes != 1 && planes != stages || len(pedestal) != len(gain) || len(dst) != len(frames) {
		return fmt.Errorf("maps of %d and %d values do not fit frames of %d pixels",
			len(pedestal), len(gain), pixels)
	}
	inPixelBlocks(threads, pixels, func(from, to int) {
		for start := 0; start+pixels <= len(frames); start += pixels {
			out := dst[start+from : start+to]
			for i, word := range frames[start+from : start+to] {
				if at := stageOf[word>>14]*pixels + from + i; at < len(gain) {
					out[i] = (T(word&adcMask) - pedestal[at]) / gain[at]
				} else {
					out[i] = 0
				}
			}
		}
	})
	return nil
}

// Tally is a pixel's readings in one gain: how many, and the sum of their ADC values.
type Tally struct{ Count, Sum uint64 }

// AddByGain adds the frames to tallies, which has one plane for each gain.
func AddByGain(tallies []Tally, frames []uint16, threads int) error {
	pixels := len(tallies) / stages
	if pixels == 0 || len(frames)%pixels != 0 {
		return fmt.Errorf("%d values are not whole frames of %d pixels", len(frames), pixels)
	}
	inPixelBlocks(threads, pixels, func(from, to int) {
		for start := 0; start < len(frames); start += pixels {
			for i, word := range frames[start+from : start+to] {
				t := &tallies[stageOf[word>>14]*pixels+from+i]
				t.Count++
				t.Sum += uint64(word & adcMask)
			}
		}
	})
	return nil
}

// inPixelBlocks shares a frame among threads, in blocks whose maps stay in a core's cache.
func inPixelBlocks(threads, pixels int, do func(from, to int)) {
	const block = 8 << 10
	parallel.For(threads, (pixels+block-1)/block, func(_, b int) {
		do(b*block, min((b+1)*block, pixels))
	})
}
