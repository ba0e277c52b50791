package live

import (
	"context"
	"errors"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/ring"
)

// Export says how the frames go to a ring. It is always in latest mode, so no reader can hold the
// work back.
type Export struct {
	Name         string // "" for none
	Subtracted   bool   // float32 less the tracked pedestal, with 0 at masked pixels, and not the raw frames
	Slots, Stack int
	Protocol     ring.Protocol
	Group        string
}

// openRing takes the shape, the type and the detector of the frames. A ring of those stays open.
func (e *engine) openRing(spec ring.Spec) (err error) {
	x := e.spec.Export
	if x.Name == "" {
		return nil
	}
	spec.Name, spec.Slots, spec.Stack = source.RingName(x.Name), x.Slots, x.Stack
	if e.ring != nil {
		was := e.ring.Spec()
		if was.Detector == spec.Detector && was.Height == spec.Height && was.Width == spec.Width {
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
func (e *engine) export(frames frame.Stack) error {
	m := e.maps.Load()
	publish := func(part frame.Stack) error { return e.exportSlot(part, m) }
	return errors.Join(eachSlot(frames, e.ring.Spec().Stack, publish), e.pixels.wait())
}

// eachSlot publishes the frames in parts of at most stack. A reader's pause is no error.
func eachSlot(frames frame.Stack, stack int, publish func(part frame.Stack) error) error {
	for from := 0; from < frames.Len(); from += stack {
		part, err := frames.Slice(from, min(from+stack, frames.Len()))
		if err == nil {
			err = publish(part)
		}
		if err != nil && !errors.Is(err, ring.ErrBarrier) {
			return err
		}
	}
	return nil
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
