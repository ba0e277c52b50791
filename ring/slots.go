package ring

import (
	"fmt"
	"sync"

	"github.com/photonflow/photonflow/device"
)

// slots are the memory of a ring as one process sees it, and on a GPU the events after which each is written.
type slots struct {
	buffers []*device.Buffer
	events  []*device.Event
	// borrowed says that the events are those of an exporter in this process.
	borrowed bool
}

// local has the slots of this process's exporters, by token: CUDA will not open a handle where it was made. An
// exporter keeps its slots until its last importer has left.
var local sync.Map

func (s *slots) add(buf *device.Buffer, event *device.Event) {
	s.buffers, s.events = append(s.buffers, buf), append(s.events, event)
}

// inHost wraps the slots in a side segment, which must stay mapped until done has been called for each.
func (s *slots) inHost(side side, done func()) {
	for i := range side.spec.Slots {
		buf, _ := device.Wrap(side.pixels(i)).Slice(0, side.spec.slotBytes(), done)
		s.add(buf, nil)
	}
}

// allocate makes slots on a GPU, and fills in their handles.
func (s *slots) allocate(dev *device.Device, spec Spec, memory, events []device.Handle) error {
	// Smaller allocations share a block, and a handle would give away all of it.
	const block = 2 << 20
	for i := range spec.Slots {
		buf, err := dev.Alloc((spec.slotBytes() + block - 1) / block * block)
		if err != nil {
			return err
		}
		s.add(buf, nil)
		if memory[i], _, _, err = buf.Share(); err != nil {
			return err
		}
		if s.events[i], events[i], err = dev.NewSharedEvent(); err != nil {
			return err
		}
	}
	return nil
}

// open maps the slots of an exporter in another process.
func (s *slots) open(dev *device.Device, w wire, spec Spec) error {
	for i := range spec.Slots {
		memory, event := w.handles(i)
		if memory == (device.Handle{}) {
			return errNotReady
		}
		buf, err := dev.OpenShared(memory)
		if err != nil {
			return fmt.Errorf("%w: %w", errNotReady, err)
		}
		if s.add(buf, nil); buf.Len() < spec.slotBytes() {
			return damaged("slot %d has %d bytes, and its frames need %d", i, buf.Len(), spec.slotBytes())
		}
		if event == (device.Handle{}) { // such an exporter finishes its copy before it publishes
			continue
		}
		if s.events[i], err = dev.OpenSharedEvent(event); err != nil {
			return fmt.Errorf("%w: %w", errNotReady, err)
		}
	}
	return nil
}

func (s *slots) borrow(from *slots) error {
	s.borrowed = true
	for i, buf := range from.buffers {
		if buf.Retain() != nil {
			return errNotReady
		}
		s.add(buf, from.events[i])
	}
	return nil
}

func (s *slots) release() {
	for i, buf := range s.buffers {
		if buf.Release(); !s.borrowed {
			_ = s.events[i].Close()
		}
	}
}
