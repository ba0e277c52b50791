package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/pedestal"
)

// All as the count of Train takes every frame.
const All = -1

// Train adds the next count complete frames of src to ped, and reads no further, so that Run can go on from there.
// Frames that ped leaves out as padded do not count. Training is the host's work: nothing is uploaded.
func (p *Pipeline) Train(ctx context.Context, src frame.Source, ped *pedestal.Pedestal, count int) error {
	if err := p.accept(src); err != nil {
		return err
	}
	used := func() int { return ped.Frames() + ped.ForcedFrames() }
	for before := used(); used()-before != count; {
		n := p.opt.Batch
		if count != All {
			n = min(n, count-(used()-before))
		}
		darks, err := p.read(ctx, src, n)
		switch {
		case errors.Is(err, io.EOF) && count == All:
			return nil
		case errors.Is(err, io.EOF):
			return fmt.Errorf("%s has only %d complete frames, and %d dark frames were asked for", src.Info().Name, used()-before, count)
		case err != nil:
			return err
		}
		err = EachWhole(darks, func(whole frame.Stack) error { return ped.Train(ctx, whole) })
		darks.Release()
		if err != nil {
			return err
		}
		p.progress(src.Stats())
	}
	return nil
}

// MergeMasks returns a mask that has 1 wherever any of the masks is set, or nil if all of them are nil.
func MergeMasks(masks ...[]uint8) (merged []uint8, err error) {
	for _, mask := range masks {
		switch {
		case mask == nil:
			continue
		case merged == nil:
			merged = make([]uint8, len(mask))
		case len(mask) != len(merged):
			return nil, fmt.Errorf("masks of %d and %d pixels cannot be joined", len(merged), len(mask))
		}
		for i, m := range mask {
			merged[i] |= min(m, 1)
		}
	}
	return merged, nil
}
