package live

import (
	"context"
	"errors"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/ring"
)

// Export says how the frames that are searched go to a ring. It is always in latest mode, so no reader can hold
// the finder back.
type Export struct {
	Name         string // "" for none
	Subtracted   bool   // float32 less the tracked pedestal, with 0 at masked pixels, and not the raw frames
	Slots, Stack int
	Protocol     ring.Protocol
	Group        string
}

func (e *engine) openRing(info frame.Info) (err error) {
	x := e.spec.Export
	if x.Name == "" {
		return nil
	}
	spec := ring.Spec{Name: source.RingName(x.Name), Height: info.Rows, Width: info.Cols, DType: frame.Uint16, Slots: x.Slots, Stack: x.Stack, Detector: info.Detector}
	if x.Subtracted {
		spec.DType = frame.Float32
	}
	if e.ring != nil {
		if e.ring.Spec().Detector == spec.Detector {
			return nil
		}
		if err := e.ring.Close(); err != nil {
			return err
		}
	}
	policy := ring.Policy{Mode: ring.Latest, Protocol: x.Protocol, Group: x.Group}
	e.ring, err = ring.NewExporter(e.dev, spec, policy)
	return err
}

// export returns once the ring no longer reads the frames.
func (e *engine) export(frames frame.Stack) (err error) {
	stack, m := e.ring.Spec().Stack, e.maps.Load()
	for from := 0; from < frames.Len() && err == nil; from += stack {
		var part frame.Stack
		if part, err = frames.Slice(from, min(from+stack, frames.Len())); err == nil {
			err = e.exportSlot(part, m)
		}
		if errors.Is(err, ring.ErrBarrier) {
			err = nil
		}
	}
	return errors.Join(err, e.pixels.wait())
}

func (e *engine) exportSlot(frames frame.Stack, m *pedestalMaps) error {
	ctx, meta := context.Background(), ring.Meta{Numbers: frames.Numbers}
	if !e.spec.Export.Subtracted {
		return e.ring.Export(ctx, frames.Array, e.pixels.stream, meta)
	}
	slot, err := e.ring.Acquire(ctx, e.pixels.stream)
	if err == nil {
		err = e.pixels.subtract(slot, frames, m)
	}
	if err != nil {
		return err
	}
	return e.ring.Publish(frames.Len(), meta)
}
