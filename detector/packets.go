package detector

import (
	"image"
	"math/bits"
)

// packetMask has a bit for each packet of a port's image that came.
type packetMask [maxPackets / 64]uint64

func (m *packetMask) has(packet int) bool { return m[packet/64]>>(packet%64)&1 != 0 }

func (m *packetMask) count() (n int) {
	for _, word := range m {
		n += bits.OnesCount64(word)
	}
	return n
}

// packetSize returns the bytes of an image that one packet carries.
func packetSize(detector string, adcOrder, tenGiga bool) int {
	switch {
	case adcOrder && tenGiga:
		return 8144
	case adcOrder:
		return 1344
	case detector == Jungfrau:
		return 8192
	}
	return 6400
}

// packetsPerImage returns how many packets carry a port's whole image.
func packetsPerImage(detector string, adcOrder, tenGiga bool, rows, cols int) int {
	size := packetSize(detector, adcOrder, tenGiga)
	return min((2*rows*cols+size-1)/size, maxPackets)
}

// appendLost adds the parts of a tile that a record lacks, and reports whether it lacks any. Packets outside the ROI,
// or outside the rows that are read out, do not matter.
func (l *layout) appendLost(lost []image.Rectangle, t tile, h *header) (_ []image.Rectangle, short bool) {
	// A packet that came twice counts twice, so the mask has the say. Other programs' files may leave it empty.
	counted, marked := int(h.packets), h.mask.count()
	switch masked := l.packetBytes > 0 && marked <= counted && 2*marked >= counted; {
	case masked && marked < l.packets:
		more := l.appendRows(lost, t, h.mask.has)
		return more, len(more) > len(lost)
	case counted < l.packets:
		return append(lost, t.Rectangle), true
	}
	return lost, false
}

// appendRows adds the rows of a tile whose packets did not come.
func (l *layout) appendRows(lost []image.Rectangle, t tile, came func(packet int) bool) []image.Rectangle {
	own, size := len(lost), l.packetBytes
	from, to := (t.read.Min.Y-t.top)*l.portRowBytes, (t.read.Max.Y-t.top)*l.portRowBytes
	for packet := from / size; !t.read.Empty() && packet*size < to; packet++ {
		if came(packet) {
			continue
		}
		rows := t.read
		rows.Min.Y = max(rows.Min.Y, t.top+packet*size/l.portRowBytes)
		rows.Max.Y = min(rows.Max.Y, t.top+((packet+1)*size-1)/l.portRowBytes+1)
		if last := len(lost) - 1; last >= own && lost[last].Max.Y >= rows.Min.Y {
			lost[last].Max.Y = rows.Max.Y
		} else {
			lost = append(lost, rows)
		}
	}
	return lost
}
