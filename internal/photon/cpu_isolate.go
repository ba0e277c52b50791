package photon

import (
	"encoding/binary"
	"slices"

	"github.com/photonflow/photonflow/internal/parallel"
)

// findCrowded tells for each record of a batch whether its cluster overlaps another of its frame.
func (b *cpuBackend) findCrowded(all span, counts []int, threads int) []bool {
	b.crowded = slices.Grow(b.crowded[:0], all.len())[:all.len()]
	b.starts = frameStarts(b.starts[:0], counts)
	all.crowded = b.crowded
	parallel.For(threads, len(counts), func(worker, f int) {
		b.workers[worker].centres.findCrowded(all.part(int(b.starts[f]), counts[f]))
	})
	return b.crowded
}

// frameStarts appends the place of each frame's first record, and then the end of the last frame.
func frameStarts(dst []int32, counts []int) []int32 {
	total := 0
	for _, n := range counts {
		dst = append(dst, int32(total))
		total += n
	}
	return append(dst, int32(total))
}

// A centreMap finds the overlaps in a frame, whatever the order of its records. It has two bits for each pixel: the
// lower says that a cluster is centred there, and the higher that several are. Between frames it is all zeros.
type centreMap struct {
	bits       []byte // with a margin of reach pixels all round
	rows, cols int
	rowBytes   int
	reach      int // how far apart two centres can be and still overlap
}

func newCentreMap(c *config) centreMap {
	const wordBytes = 8 // the last row's pixels are read as a whole word, too
	m := centreMap{rows: c.Rows, cols: c.Cols, reach: c.Format.Size - 1}
	m.rowBytes = (c.Cols+2*m.reach)/4 + 1
	m.bits = make([]byte, (c.Rows+2*m.reach)*m.rowBytes+wordBytes)
	return m
}

// centre returns a record's centre, and whether that is on the sensor.
func (m *centreMap) centre(record []byte) (x, y uint, onSensor bool) {
	xy := uint(binary.LittleEndian.Uint32(record))
	x, y = xy&0xffff, xy>>16
	return x, y, x < uint(m.cols) && y < uint(m.rows)
}

func (m *centreMap) findCrowded(frame span) {
	bits, reach, rowBytes := m.bits, uint(m.reach), uint(m.rowBytes)
	for at := 0; at < len(frame.records); at += frame.recordSize {
		if x, y, onSensor := m.centre(frame.records[at:]); onSensor {
			cell, one := &bits[(y+reach)*rowBytes+(x+reach)/4], byte(1)<<((x+reach)%4*2)
			*cell |= one | (*cell&one)<<1
		}
	}
	own, width := uint64(1)<<(2*reach), uint64(1)<<(2*(2*reach+1))-1
	for i := range frame.crowded {
		x, y, onSensor := m.centre(frame.records[i*frame.recordSize:])
		if !onSensor {
			continue
		}
		// Thanks to the margin, x and y are also the corner of the square in which other centres would overlap.
		var otherRows uint64
		ownRow := (y+reach)*rowBytes + x/4
		for step := rowBytes; step <= reach*rowBytes; step += rowBytes {
			otherRows |= binary.LittleEndian.Uint64(bits[ownRow-step:])
			otherRows |= binary.LittleEndian.Uint64(bits[ownRow+step:])
		}
		shift := x % 4 * 2
		others := otherRows>>shift | binary.LittleEndian.Uint64(bits[ownRow:])>>shift&^own
		frame.crowded[i] = others&width != 0
	}
	m.erase(frame)
}

// erase takes a frame's centres out again. Clearing a cache line is as quick as erasing one centre.
func (m *centreMap) erase(frame span) {
	const line = 64
	if len(frame.crowded)*line > len(m.bits) {
		clear(m.bits)
		return
	}
	for at := 0; at < len(frame.records); at += frame.recordSize {
		if x, y, onSensor := m.centre(frame.records[at:]); onSensor {
			m.bits[(int(y)+m.reach)*m.rowBytes+(int(x)+m.reach)/4] = 0
		}
	}
}
