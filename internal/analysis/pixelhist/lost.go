package pixelhist

import (
	"math"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/report"
)

// padLost returns frames whose lost pixels have the receiver's padding, which a range is not taken from.
func padLost(frames frame.Stack) (frame.Stack, error) {
	if frames.Lost == nil {
		return frames, nil
	}
	pixels, rows, cols := slices.Clone(raw.As[uint16](frames.Bytes())), frames.Shape()[1], frames.Shape()[2]
	for i, parts := range frames.Lost {
		for _, r := range parts {
			for p := range r.Dx() * r.Dy() {
				pixels[(i*rows+r.Min.Y+p/r.Dx())*cols+r.Min.X+p%r.Dx()] = math.MaxUint16
			}
		}
	}
	return frame.StackOf(pixels, rows, cols, 0)
}

// warnOfLeftOut tells of the salvaged frames, which the histogram does not take.
func warnOfLeftOut(counted, submitted int) []frame.Warning {
	if submitted-counted <= submitted/100 {
		return nil
	}
	return []frame.Warning{report.Warningf("frames_not_counted",
		"the pixel histogram has only the %d complete frames of the %d that were searched; allow for that in any rate", counted, submitted)}
}
