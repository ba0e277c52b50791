package ring

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/photonflow/photonflow/device"
)

// A connection is an importer's attachment to one session. It lasts until the importer and every view have let go.
type connection struct {
	*segments
	slots slots
	place int // of its seat; -1 if it has none
	seat  *seat
	users atomic.Int32

	next    uint64    // the first sequence number not yet taken; with a stock exporter, the last index taken
	counted uint64    // frames of the session that were taken or missed, or came before it
	started bool      // it has taken a slot
	looked  time.Time // when the exporter was last seen alive
	ended   string    // the state, once it is not open

	mu    sync.Mutex
	views [MaxSlots]int
}

func newConnection(s *segments) *connection {
	c := &connection{segments: s, place: -1, looked: time.Now(), counted: uint64(s.wire.index().Load())}
	c.users.Store(1)
	return c
}

func connect(dev *device.Device, name string) (*connection, error) {
	s, err := openSegments(name)
	if err != nil {
		return nil, err
	}
	c := newConnection(s)
	if err := c.attach(dev); err != nil {
		c.leave()
		return nil, err
	}
	return c, nil
}

func (c *connection) attach(dev *device.Device) error {
	if c.state() != stateOpen {
		return errNotReady
	}
	if err := c.checkDevice(dev); err != nil {
		return err
	}
	if c.stock() {
		if c.spec.Slots < 2 {
			return errors.New("a stock exporter with one slot rewrites it unannounced, so no frame could be known to be whole; give it at least 2")
		}
		err := c.slots.open(dev, c.wire, c.spec)
		if err == nil && c.wire.session() != c.session {
			return errNotReady
		}
		return err
	}
	// The seat comes first: an exporter keeps its slots while one is taken.
	if err := c.sit(); err != nil {
		return err
	}
	var err error
	switch own, here := local.Load(c.side.token); {
	case c.side.closed.Load() != 0:
		return errNotReady
	case c.wire.onHost:
		c.slots.inHost(c.side, nil)
	case here:
		err = c.slots.borrow(own.(*slots))
	default:
		err = c.slots.open(dev, c.wire, c.spec)
	}
	if err != nil {
		return err
	}
	if c.wire.session() != c.session {
		return errNotReady
	}
	c.seat.next.Store(seatJoining)
	if c.next = c.side.published.Load() + 1; c.mode == Latest {
		c.next = max(c.next-1, 1) // the newest frame comes at once
	}
	c.counted = c.side.frames.Load()
	c.seat.next.Store(c.next)
	c.side.ringExporter()
	return nil
}

func (c *connection) checkDevice(dev *device.Device) error {
	switch {
	case c.wire.onHost:
	case !dev.IsGPU() && dev.Fallback() != nil:
		return fmt.Errorf("its frames are on a GPU: %w", dev.Fallback())
	case !dev.IsGPU():
		return errors.New("its frames are on a GPU, and the importer was given the CPU")
	case !c.stock() && text(c.side.gpu[:]) != dev.Info().UUID:
		return fmt.Errorf("its frames are on the GPU %q, and %v is %s", text(c.side.gpu[:]), dev, dev.Info().UUID)
	}
	return nil
}

func (c *connection) sit() error {
	for i := range c.side.seats {
		if c.side.segment.TryLock(i) {
			c.side.evict(i)
			c.place, c.seat = i, &c.side.seats[i]
			c.seat.pid.Store(uint32(os.Getpid()))
			c.seat.signer.Store(uint32(os.Getpid()))
			c.side.seatsUsed.Or(1 << i)
			return nil
		}
	}
	return fmt.Errorf("it has %d importers already", MaxImporters)
}

// stop takes no more frames. Views stay valid, and on a lossless ring keep their slots.
func (c *connection) stop() {
	if c.seat != nil {
		c.seat.next.Store(seatLeaving)
		c.side.ringExporter()
	}
	c.leave()
}

func (c *connection) leave() {
	if c.users.Add(-1) > 0 {
		return
	}
	c.slots.release()
	if c.seat != nil {
		c.side.vacate(c.place)
	}
	c.close()
}

// hold keeps the exporter off a slot, as far as the mode allows, until letGo.
func (c *connection) hold(slot int) {
	c.users.Add(1)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.views[slot]++; c.seat != nil {
		c.seat.held.Or(1 << slot)
	}
}

func (c *connection) letGo(slot int) {
	c.mu.Lock()
	if c.views[slot]--; c.views[slot] == 0 && c.seat != nil {
		c.seat.held.And(^(1 << slot))
		c.side.ringExporter()
	}
	c.mu.Unlock()
	c.leave()
}

// An offer is a published slot that the connection holds, and whose copy may still be running.
type offer struct {
	slot     int
	sequence uint64 // with a stock exporter, the index
	before   uint64
	numbers  []uint64
	note     note
}

// whole reports whether the exporter has left the offer's slot alone until now.
func (c *connection) whole(o offer) bool {
	if !c.stock() {
		return c.side.holds(o.slot, o.sequence)
	}
	// A stock exporter starts on a slot before it publishes it, so the one after the newest is already suspect.
	return c.wire.index().Add(0)-uint32(o.sequence) <= uint32(c.spec.Slots-2) && c.wire.session() == c.session
}

// find returns the slot to take next, if one has been published.
func (c *connection) find() (o offer, found bool, err error) {
	if c.stock() {
		index := c.wire.index().Load()
		if index == 0 || uint64(index) == c.next || c.wire.shutDown() || c.wire.session() != c.session {
			return o, false, nil
		}
		o = offer{slot: c.wire.slotOf(index), sequence: uint64(index), before: uint64(index - 1)}
		if o.note = c.wire.note(o.slot); o.note.number == 0 {
			o.note.number = o.sequence
		}
		o.numbers = []uint64{o.note.number}
		c.hold(o.slot)
		return o, true, nil
	}
	if o.sequence = c.side.published.Load(); o.sequence < c.next {
		return o, false, nil
	}
	if c.mode == Lossless {
		o.sequence = c.next
	}
	for o.slot = range c.spec.Slots {
		if state := &c.side.slots[o.slot]; state.sequence.Load() == o.sequence {
			c.hold(o.slot)
			count := state.count
			o.before, o.note = state.before, state.note
			o.numbers = slices.Clone(c.side.numbers(o.slot)[:min(count, uint64(c.spec.Stack))])
			if !c.whole(o) {
				c.letGo(o.slot)
				break
			}
			if count < 1 || count > uint64(c.spec.Stack) {
				c.letGo(o.slot)
				return o, false, damaged("%d frames in a slot for %d", count, c.spec.Stack)
			}
			return o, true, nil
		}
	}
	if c.mode == Lossless {
		return o, false, damaged("no slot has publication %d", o.sequence)
	}
	return o, false, nil // it is being overwritten, and its successor will ring
}

// take moves past an offer, and returns how many frames were missed before it.
func (c *connection) take(o offer) (missed int) {
	if o.before > c.counted {
		missed = int(o.before - c.counted)
	}
	c.counted, c.next = o.before+uint64(len(o.numbers)), o.sequence
	if !c.stock() {
		c.side.slots[o.slot].taken.Store(o.sequence)
		c.next++
		c.seat.next.Store(c.next)
	}
	return missed
}

// unseen returns how many frames were published after the last one taken.
func (c *connection) unseen() int {
	published := uint64(c.wire.index().Load())
	if !c.stock() {
		published = c.side.frames.Load()
	}
	if published < c.counted || c.ended == stateReplaced {
		return 0
	}
	return int(published - c.counted)
}

// stateReplaced is a stock exporter's new session, which it starts without closing the old one.
const stateReplaced = "replaced"

// over reports whether the session has ended. Only now and then does it ask the system.
func (c *connection) over() bool {
	if c.ended != "" {
		return true
	}
	flagged := c.stock() && (c.wire.shutDown() || c.wire.session() != c.session) || !c.stock() && c.side.closed.Load() != 0
	if !flagged && time.Since(c.looked) < tick {
		return false
	}
	c.looked = time.Now()
	// A name that has merely gone may be the work of an exiting stock importer.
	exists, same := c.main.Named(c.spec.Name)
	if state := c.state(); state != stateOpen {
		c.ended = state
	} else if c.stock() && (flagged || exists && !same) {
		c.ended = stateReplaced
	}
	return c.ended != ""
}
