package ring

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

var le = binary.LittleEndian

// A layout is where one version of cuda-link's segment has its fields. A field that it lacks is at 0.
type layout struct {
	protocol            Protocol
	magic, hostMagic    uint32 // the second is ours: stock peers refuse a ring in host memory
	ownMagic            uint32 // ours too, for a GPU's ring of a type that stock peers would take for float32
	slots, version, pid int
	firstSlot, slotSize int
	tail                int // bytes from the shutdown flag to the end
}

var layouts = map[Protocol]layout{
	V05: {V05, 0x43495044, 0x50464835, 0x50464735, 12, 4, 0, 20, 128, 29},
	V06: {V06, 0x43495036, 0x50464836, 0x50464736, 4, 8, 20, 24, 160, 24},
}

const (
	obsoleteMagic = 0x43495043
	indexAt       = 16
	flagBFloat16  = 1
	// In a slot: the memory's handle, the event's, and in v0.6 the fields of a note.
	eventAt, noteAt = 64, 128
	// After the shutdown flag.
	widthAt, heightAt, channelsAt, kindAt, bitsAt, flagsAt, sizeAt, timeAt = 1, 5, 9, 13, 14, 15, 17, 21
)

// wireTypes has the kind of each element type: signed, unsigned or floating.
var wireTypes = map[frame.DType]byte{
	frame.Int8: 0, frame.Int16: 0, frame.Int32: 0, frame.Uint8: 1, frame.Uint16: 1,
	frame.Float16: 2, frame.BFloat16: 2, frame.Float32: 2,
}

func (l layout) has(magic uint32) bool {
	return magic == l.magic || magic == l.hostMagic || magic == l.ownMagic
}

func (l layout) size(slots int) int { return l.firstSlot + slots*l.slotSize + l.tail }

// wire is a mapped cuda-link segment. Its layout and slots are our own checked copies, so whatever another process
// writes there, no access leaves the mapping.
type wire struct {
	layout
	data    []byte
	nSlots  int
	onHost  bool
	ownType bool // it is on a GPU, and has the magic number that stock peers refuse
}

// newWire returns that of an exporter, which has yet to be mapped.
func newWire(l layout, s Spec, onHost bool) wire {
	return wire{layout: l, nSlots: s.Slots, onHost: onHost, ownType: !onHost && s.DType == frame.Int32}
}

func (w wire) magicNumber() uint32 {
	switch {
	case w.onHost:
		return w.hostMagic
	case w.ownType:
		return w.ownMagic
	}
	return w.magic
}

// ours reports whether no stock exporter can have written it.
func (w wire) ours() bool { return w.onHost || w.ownType }

// errNotReady is a segment that its exporter has not finished setting up.
var errNotReady = errors.New("the exporter has not finished opening the ring")

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

func parseWire(data []byte) (w wire, err error) {
	if len(data) == 0 || len(data) >= 4 && le.Uint32(data) == 0 {
		return w, errNotReady
	}
	if len(data) < layouts[V05].size(1) {
		return w, damaged("the segment has only %d bytes", len(data))
	}
	magic := word(data, 0).Load()
	for _, l := range layouts {
		if l.has(magic) {
			w = wire{l, data, int(le.Uint32(data[l.slots:])), magic == l.hostMagic, magic == l.ownMagic}
		}
	}
	switch {
	case magic == obsoleteMagic:
		return wire{}, damaged("it is the protocol of cuda-link 0.x; update that exporter to 1.0 or later")
	case w.data == nil:
		return w, damaged("the magic number %#08x is not cuda-link's", magic)
	case w.session() == 0:
		return wire{}, errNotReady
	case w.nSlots < 1 || w.nSlots > MaxSlots:
		return wire{}, damaged("%d slots, and there can be 1 to %d", w.nSlots, MaxSlots)
	case len(data) < w.size(w.nSlots):
		return wire{}, damaged("%d slots need %d bytes, and the segment has %d", w.nSlots, w.size(w.nSlots), len(data))
	}
	return w, nil
}

func word(data []byte, at int) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&data[at : at+4][0]))
}

// session is cuda-link's version, which goes up with each exporter. It is not aligned in v0.5, so it is read by halves.
func (w wire) session() uint64 {
	return uint64(word(w.data, w.version).Load()) | uint64(word(w.data, w.version+4).Load())<<32
}

// index counts publications, and skips 0 when it wraps.
func (w wire) index() *atomic.Uint32 { return word(w.data, indexAt) }

func (w wire) slotOf(index uint32) int { return int((index - 1) % uint32(w.nSlots)) }

// after returns the index that follows, and has the following slot also where the count wraps.
func (w wire) after(index uint32) uint32 {
	if index == math.MaxUint32 {
		return index%uint32(w.nSlots) + 1
	}
	return index + 1
}

func (w wire) slot(i int) []byte { return w.data[w.firstSlot+i*w.slotSize:][:w.slotSize] }

func (w wire) end() []byte { return w.data[w.firstSlot+w.nSlots*w.slotSize:][:w.tail] }

func (w wire) shutDown() bool { return word(w.end(), 0).Load()&0xFF != 0 }

func (w wire) setShutDown() { word(w.end(), 0).Or(1) }

func (w wire) exporterPID() int {
	if w.pid == 0 {
		return 0
	}
	return int(int32(le.Uint32(w.data[w.pid:])))
}

func (w wire) handles(slot int) (memory, event device.Handle) {
	return device.Handle(w.slot(slot)), device.Handle(w.slot(slot)[eventAt:])
}

// spec returns the format, with a stack as one tall frame.
func (w wire) spec(name string) (Spec, error) {
	end := w.end()
	number := func(at int) int { return int(le.Uint32(end[at:])) }
	flags := le.Uint16(end[flagsAt:])
	s := Spec{Name: name, Height: number(heightAt), Width: number(widthAt), Channels: number(channelsAt), Slots: w.nSlots, Stack: 1, Flags: flags &^ flagBFloat16}
	for t, kind := range wireTypes {
		if kind == end[kindAt] && 8*t.Size() == int(end[bitsAt]) && (t == frame.BFloat16) == (flags&flagBFloat16 != 0) {
			s.DType = t
		}
	}
	if s.DType == 0 || s.DType == frame.Int32 && !w.ours() {
		return s, damaged("no element type has kind %d, %d bits and flags %#x", end[kindAt], end[bitsAt], flags)
	}
	if err := s.check(); err != nil {
		return s, damaged("%v", err)
	}
	if s.slotBytes() != number(sizeAt) {
		return s, damaged("frames of %d×%d×%d %v have %d bytes, not %d", s.Height, s.Width, s.Channels, s.DType, s.slotBytes(), number(sizeAt))
	}
	return s, nil
}

// begin writes a session's header, in the order that keeps a peer from seeing half of it. A stock importer that is
// still attached takes the new session's number as its cue.
func (w wire) begin(s Spec, pid int, session uint64, memory, events []device.Handle) {
	end, flags := w.end(), s.Flags&^flagBFloat16
	if s.DType == frame.BFloat16 {
		flags |= flagBFloat16
	}
	w.index().Store(0)
	for at, n := range map[int]int{widthAt: s.Width, heightAt: s.Stack * s.Height, channelsAt: s.Channels, sizeAt: s.slotBytes()} {
		le.PutUint32(end[at:], uint32(n))
	}
	end[kindAt], end[bitsAt] = wireTypes[s.DType], byte(8*s.DType.Size())
	le.PutUint16(end[flagsAt:], flags)
	clear(end[timeAt:])
	le.PutUint32(w.data[w.slots:], uint32(w.nSlots))
	if w.pid != 0 {
		le.PutUint32(w.data[w.pid:], uint32(pid))
	}
	for i := range w.nSlots {
		clear(w.slot(i))
		copy(w.slot(i), memory[i][:])
		copy(w.slot(i)[eventAt:], events[i][:])
	}
	end[0] = 0
	word(w.data, w.version+4).Store(uint32(session >> 32))
	word(w.data, w.version).Store(uint32(session))
	word(w.data, 0).Store(w.magicNumber())
}

// A note is what is published beside a slot's pixels. v0.5 carries only the time, of the newest slot.
type note struct {
	time       float64 // by shm.Now
	number     uint64
	sourceTime uint64
	streamID   uint32
	_          uint32
}

func (w wire) setNote(slot int, n note) {
	if w.protocol == V05 {
		le.PutUint64(w.end()[timeAt:], math.Float64bits(n.time))
		return
	}
	*(*note)(unsafe.Pointer(&w.slot(slot)[noteAt])) = n
}

func (w wire) note(slot int) note {
	if w.protocol == V05 {
		return note{time: math.Float64frombits(le.Uint64(w.end()[timeAt:]))}
	}
	return *(*note)(unsafe.Pointer(&w.slot(slot)[noteAt]))
}
