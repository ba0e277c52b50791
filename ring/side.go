package ring

import (
	"bytes"
	"fmt"
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/shm"
)

// Each session of one of our exporters has a side segment, for what cuda-link's has no room for: a control block,
// then each slot's frame numbers, and on the CPU the slots themselves. Nothing in it is a mutex, so no death can
// leave it locked. Who is alive is told by the system's locks: exporterLock, and one for each seat.

const (
	sideMagic    = 0x50465331 // changes when a field moves; a new one takes spare bytes
	exporterLock = MaxImporters
	exporterBell = MaxImporters
	pageSize     = 4096
)

type control struct {
	magic    atomic.Uint32
	mode     Mode
	wireID   uint64 // of the cuda-link segment that this belongs to
	token    uint64 // random; finds the exporter if it is in the importer's process
	stack    uint32
	pid      uint32
	gpu      [40]byte // its UUID
	detector [16]byte
	_        [40]byte

	begun     atomic.Uint64 // a sequence number that is about to be published
	published atomic.Uint64 // the newest sequence number; they count slots from 1
	frames    atomic.Uint64 // in those slots
	closed    atomic.Uint32
	seatsUsed atomic.Uint32 // a bit for each seat that may be taken
	bell      shm.Bell      // the exporter's
	lost      atomic.Uint32 // importers that died or aborted
	_         [20]byte

	seats [MaxImporters]seat
	slots [MaxSlots]slotState
}

// A seat is written by the importer that has its lock, or by the exporter once it could take that lock.
type seat struct {
	next atomic.Uint64 // the first sequence number that it has not taken, or one of the three below
	held atomic.Uint32 // a bit for each slot that it has a view of
	pid  atomic.Uint32
	bell shm.Bell
	// signer equals pid if the importer sets slotState.taken, which an older one does not.
	signer atomic.Uint32
	_      [36]byte
}

const (
	seatEmpty   = 0
	seatJoining = math.MaxUint64     // it has not yet chosen where to start, so it needs every slot
	seatLeaving = math.MaxUint64 - 1 // it takes no more, and still has views
)

// slotState is a sequence lock: the exporter clears sequence before it touches the slot, and sets it afterwards.
type slotState struct {
	sequence atomic.Uint64
	before   uint64 // frames published before this slot's
	count    uint64
	note     note
	taken    atomic.Uint64 // the last sequence number that an importer took from the slot
}

type side struct {
	*control
	segment *shm.Segment
	spec    Spec
}

func sideName(name string, session uint64) string {
	return fmt.Sprintf("%s%s.%d", name, suffix, session)
}

func wholePages(n int) int { return (n + pageSize - 1) / pageSize * pageSize }

func (s Spec) numbersEnd() int { return int(unsafe.Sizeof(control{})) + 8*s.Slots*s.Stack }

// pixelsAt is where a slot in host memory starts.
func (s Spec) pixelsAt(slot int) int {
	return wholePages(s.numbersEnd()) + slot*wholePages(s.slotBytes())
}

func (s Spec) sideBytes(onHost bool) int {
	if onHost {
		return s.pixelsAt(s.Slots)
	}
	return s.numbersEnd()
}

func controlOf(data []byte) *control { return (*control)(unsafe.Pointer(&data[0])) }

// parseSide checks a side segment against the format in the cuda-link segment, and completes that.
func parseSide(data []byte, spec Spec, onHost bool) (Spec, error) {
	if len(data) < int(unsafe.Sizeof(control{})) {
		return spec, damaged("the side segment has only %d bytes", len(data))
	}
	c := controlOf(data)
	if magic := c.magic.Load(); magic != sideMagic {
		return spec, damaged("the side segment's magic number is %#08x; the exporter may be a newer photonflow", magic)
	}
	stack := int(c.stack)
	if stack < 1 || stack > MaxStack || spec.Height%stack != 0 || c.mode > Lossless {
		return spec, damaged("mode %d, with stacks of %d frames in slots of %d rows", c.mode, stack, spec.Height)
	}
	spec.Stack, spec.Height, spec.Detector = stack, spec.Height/stack, text(c.detector[:])
	if need := spec.sideBytes(onHost); len(data) < need {
		return spec, damaged("the side segment has %d bytes, and needs %d", len(data), need)
	}
	return spec, nil
}

func text(field []byte) string { return string(bytes.TrimRight(field, "\x00")) }

func (s side) numbers(slot int) []uint64 {
	return raw.As[uint64](s.segment.Data[unsafe.Sizeof(control{}):])[slot*s.spec.Stack:][:s.spec.Stack]
}

func (s side) pixels(slot int) []byte {
	return s.segment.Data[s.spec.pixelsAt(slot):][:s.spec.slotBytes()]
}

// taken yields the seats that may have an importer.
func (s side) taken(yield func(int, *seat) bool) {
	for i, used := 0, s.seatsUsed.Load(); used != 0; i, used = i+1, used>>1 {
		if used&1 != 0 && !yield(i, &s.seats[i]) {
			return
		}
	}
}

// evict empties a seat whose lock the caller has just got. If it is in use, its importer has died.
func (s side) evict(i int) {
	if next := s.seats[i].next.Load(); next != seatEmpty && next != seatLeaving {
		s.lost.Add(1)
	}
	s.vacate(i)
}

// vacate empties a seat whose lock the caller has.
func (s side) vacate(i int) {
	s.seats[i].signer.Store(0)
	s.seatsUsed.And(^(1 << i))
	s.seats[i].held.Store(0)
	s.seats[i].next.Store(seatEmpty)
	s.ringExporter()
}

func (s side) ringExporter() { s.segment.Ring(exporterBell, &s.bell) }

func (s side) ringImporters() {
	for i, seat := range s.taken {
		s.segment.Ring(i, &seat.bell)
	}
}

// importers counts those that are taking frames.
func (s side) importers() (n int) {
	for _, seat := range s.taken {
		if next := seat.next.Load(); next != seatEmpty && next < seatLeaving {
			n++
		}
	}
	return n
}

// holds reports whether a slot still has that sequence number. A plain load could be done ahead of the caller's
// reads of the slot, on processors that reorder them.
func (s side) holds(slot int, sequence uint64) bool { return s.slots[slot].sequence.Add(0) == sequence }
