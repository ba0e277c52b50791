package photon

import (
	"encoding/binary"
	"slices"

	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/raw"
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
	words      []uint64 // row by row, with a margin of reach pixels all round
	rows, cols uint
	rowWords   uint
	reach      uint   // how far apart two centres can be and still overlap
	places     []uint // of the current frame's centres, in bits
}

func newCentreMap(c *config) centreMap {
	m := centreMap{rows: uint(c.Rows), cols: uint(c.Cols), reach: uint(c.Format.Size - 1)}
	m.rowWords = (m.cols+2*m.reach)/32 + 1
	// Strays are put in rows of their own, too far below the sensor to overlap anything.
	m.words = make([]uint64, (m.rows+3*m.reach+1)*m.rowWords+1)
	return m
}

func (m *centreMap) findCrowded(frame span) {
	m.places = slices.Grow(m.places[:0], len(frame.crowded))[:len(frame.crowded)]
	m.mark(frame.records, frame.recordSize)
	m.check(frame.crowded)
	for _, place := range m.places {
		m.words[place/64] = 0
	}
}

func (m *centreMap) mark(records []byte, recordSize int) {
	words, places := m.words, m.places
	for i := range places {
		xy := uint(binary.LittleEndian.Uint32(records[i*recordSize:]))
		x, y := xy&0xffff, xy>>16
		if x >= m.cols || y >= m.rows {
			x, y = 0, m.rows+m.reach
		}
		places[i] = (y+m.reach)*m.rowWords*64 + 2*(x+m.reach)
	}
	for _, place := range places {
		word, one := &words[place/64], uint64(1)<<(place%64)
		*word |= one | (*word&one)<<1
	}
}

func (m *centreMap) check(crowded []bool) {
	// A row of the square around a centre is read as the eight bytes in which it starts.
	bytes, rowBytes, reach := raw.Bytes(m.words), 8*m.rowWords, m.reach
	read := func(at uint) uint64 { return binary.LittleEndian.Uint64(bytes[at : at+8 : at+8]) }
	own, width := uint64(1)<<(2*reach), uint64(1)<<(2*(2*reach+1))-1
	for i, place := range m.places {
		left := place - 2*reach
		var otherRows uint64
		for step := reach * rowBytes; step > 0; step -= rowBytes {
			otherRows |= read(left/8-step) | read(left/8+step)
		}
		others := otherRows>>(left%8) | read(left/8)>>(left%8)&^own
		crowded[i] = others&width != 0
	}
}
