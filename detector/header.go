package detector

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// An slsReceiver record is a header and then one port's image. A .dat record has only a frame number and a bunch id
// before its image.
//
//	 0 u64 frame number       32 u16 module, row, column   47 u8 header version
//	 8 u32 exposure, 0.1 µs   40 u32 JUNGFRAU's state      48 64 bytes, a bit for each packet received
//	12 u32 packets received   46 u8  detector type
//	24 u64 time, 0.1 µs
const (
	headerBytes    = 112
	datHeaderBytes = 16
	headerVersion  = 2
	maxPackets     = 512     // the bits of the mask
	farAhead       = 1 << 24 // a step in the frame number that is pixels, and no header
)

const typeChipTestBoard, typeJungfrau, typeMoench = 4, 3, 5

var typeNames = [...]string{1: "Eiger", 2: "Gotthard", typeJungfrau: Jungfrau, typeChipTestBoard: "ChipTestBoard",
	typeMoench: Moench, 6: "Mythen3", 7: "Gotthard2", 8: "Xilinx_ChipTestBoard"}

// header is what we use of a frame's header.
type header struct {
	number        uint64
	time          uint64 // in 0.1 µs
	packets       uint32
	state         uint32
	row, column   uint16 // in the grid of ports
	kind, version uint8
	mask          packetMask
}

// parseHeader reads a header of either length.
func parseHeader(b []byte) header {
	le := binary.LittleEndian
	if len(b) < headerBytes {
		return header{number: le.Uint64(b), version: headerVersion}
	}
	h := header{number: le.Uint64(b), time: le.Uint64(b[24:]), packets: le.Uint32(b[12:]), row: le.Uint16(b[34:]), column: le.Uint16(b[36:]),
		state: le.Uint32(b[40:]), kind: b[46], version: b[47]}
	for i := range h.mask {
		h.mask[i] = le.Uint64(b[48+8*i:])
	}
	return h
}

// put writes the header of a frame that has its first h.packets packets. The times are in tenths of a microsecond.
func (h header) put(b []byte, module int, exposure uint32, time uint64) {
	le := binary.LittleEndian
	clear(b[:headerBytes])
	le.PutUint64(b, h.number)
	le.PutUint32(b[8:], exposure)
	le.PutUint32(b[12:], h.packets)
	le.PutUint64(b[24:], time)
	le.PutUint16(b[32:], uint16(module))
	le.PutUint16(b[34:], h.row)
	le.PutUint16(b[36:], h.column)
	le.PutUint32(b[40:], h.state)
	b[46], b[47] = h.kind, h.version
	for p := range h.packets {
		b[48+p/8] |= 1 << (p % 8)
	}
}

func (h header) detector() string {
	if int(h.kind) < len(typeNames) {
		return typeNames[h.kind]
	}
	return ""
}

// valid tells a header of this detector from the pixels that stand in its place in a file that is out of step.
func (h header) valid(detector string) bool {
	if h.packets == 0 && h.version == 0 {
		// No packet came to copy the header from, so the receiver set only the number and the place.
		return h.number != 0 && h.kind == 0 && h.state == 0
	}
	// Real files have type 0 too, and the old MOENCH is read out by a chip test board.
	kind := h.kind == 0 || h.detector() == detector || h.kind == typeChipTestBoard && detector == Moench
	return kind && h.version == headerVersion && h.packets <= maxPackets
}

// beginsHeader reports whether part could be the start of the header after last, as it is in a file that was
// only cut short.
func beginsHeader(part, last []byte, detector string) bool {
	whole := slices.Clone(last)
	copy(whole, part)
	h := parseHeader(whole)
	if len(part) >= 48 {
		return h.valid(detector)
	}
	step := h.number - parseHeader(last).number
	return step&(1<<(8*min(len(part), 8))-1) < farAhead
}

func (h header) String() string {
	return fmt.Sprintf("version %d, type %d, %d packets", h.version, h.kind, h.packets)
}

// These are JUNGFRAU's.
func (h header) storageCell() int { return int(h.state >> 8 & 15) }
func (h header) forcedGain() bool { return h.state>>12&3 != 0 }

// force records forced G1 or G2, by the code that the pixels have in that gain.
func (h *header) force(gain int) {
	switch gain {
	case 1:
		h.state |= 1 << 12
	case 2:
		h.state |= 3 << 12
	}
}

// gainSetting is "" for a frame that says nothing of it: one of another detector, with no packet, or in forced gain.
func (h header) gainSetting(detector string) string {
	switch {
	case detector != Jungfrau || h.packets == 0 || h.forcedGain():
		return ""
	case h.state&1 != 0:
		return HighGain
	}
	return NormalGain
}
