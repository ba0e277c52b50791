package pixelhist

import (
	"math"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/source"
)

// padLost returns frames whose lost pixels have the receiver's padding, which a range is not taken from.
func padLost(frames frame.Stack) (frame.Stack, error) {
	if frames.Lost == nil {
		return frames, nil
	}
	padded, err := frame.StackOf(slices.Clone(raw.As[uint16](frames.Bytes())), frames.Shape()[1], frames.Shape()[2], 0)
	if err == nil {
		padded.Lost = frames.Lost
		source.Fill(padded, math.MaxUint16)
	}
	return padded, err
}

// warnOfLeftOut tells of the salvaged frames, which the histogram does not take.
func warnOfLeftOut(counted, submitted int) []frame.Warning {
	if submitted-counted <= submitted/100 {
		return nil
	}
	return []frame.Warning{report.Warningf("frames_not_counted",
		"the pixel histogram has only the %d complete frames of the %d that were searched; allow for that in any rate", counted, submitted)}
}
