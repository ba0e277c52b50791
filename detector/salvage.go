package detector

import (
	"bytes"
	"image"
)

// worthKeeping reports whether a frame has anything left beside these parts.
func (l *layout) worthKeeping(lost []image.Rectangle) bool {
	left := -area(lost)
	for _, t := range l.tiles {
		left += t.read.Dx() * t.read.Dy()
	}
	return left > 0
}

func area(parts []image.Rectangle) (pixels int) {
	for _, r := range parts {
		pixels += r.Dx() * r.Dy()
	}
	return pixels
}

// clearLost zeroes the parts of a frame that hold padding, or what an earlier frame left there.
func (l *layout) clearLost(frame []byte, lost []image.Rectangle) {
	for _, r := range lost {
		for y := r.Min.Y; y < r.Max.Y; y++ {
			clear(l.row(frame, r, y))
		}
	}
}

// appendPadded adds the rows that a port's image lacks, where there is no packet mask to tell. The receiver has filled
// them with 0xFF. If fewer are filled than were lost, its padding is off, and no row can be trusted.
func (l *layout) appendPadded(lost []image.Rectangle, t tile, frame []byte, packets int) []image.Rectangle {
	if l.packetBytes == 0 || l.packetBytes%l.portRowBytes != 0 {
		return append(lost, t.Rectangle)
	}
	padded, rows := 0, l.packetBytes/l.portRowBytes
	more := l.appendRows(lost, t, func(packet int) bool {
		for y := t.top + packet*rows; y < min(t.top+(packet+1)*rows, t.Max.Y); y++ {
			if row := l.row(frame, t.Rectangle, y); bytes.Count(row, []byte{0xff}) < len(row) {
				return true
			}
		}
		padded++
		return false
	})
	if padded < max(l.packets-packets, 1) {
		return append(lost, t.Rectangle)
	}
	return more
}

// lostParts are those of a batch's frames, as frame.Stack has them.
type lostParts [][]image.Rectangle

// set keeps the parts of frame i.
func (p *lostParts) set(i int, lost []image.Rectangle) {
	*p = append(p.upTo(i), lost)
}

// upTo returns an entry for each of so many frames.
func (p lostParts) upTo(frames int) lostParts { return append(p, make(lostParts, frames-len(p))...) }

// take returns them for a stack of so many frames, or nil if all those are whole.
func (p *lostParts) take(frames int) (lost [][]image.Rectangle) {
	if *p != nil {
		lost, *p = p.upTo(frames), nil
	}
	return lost
}
