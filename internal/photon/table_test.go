package photon

import (
	"math"
	"slices"
	"testing"

	"github.com/photonflow/photonflow/device"
)

func TestTableOfKnownCounts(t *testing.T) {
	for _, scale := range []uint64{1, math.MaxUint64 / 4} {
		counts := make([]uint64, OffsetBins*OffsetBins)
		counts[10*OffsetBins+100], counts[20*OffsetBins+200] = scale, 3*scale
		table := must(NewTable(counts))
		at := func(edges [OffsetBins + 1]uint16, a, b int) []uint16 {
			return []uint16{edges[0], edges[a], edges[a+1], edges[b], edges[b+1], edges[OffsetBins]}
		}
		const end = PixelSteps - 1
		equal(t, "x", at(table.X, 10, 20), []uint16{0, 0, 16383, 16383, end, end})
		equal(t, "the strip of bin 10", at(table.Y[3], 100, 200), []uint16{0, 0, end, end, end, end})
		equal(t, "the strip of bin 20", at(table.Y[19], 100, 200), []uint16{0, 0, 0, 0, end, end})
		equal(t, "an empty strip", at(table.Y[0], 100, 200), []uint16{0, 0, 16383, 16383, end, end})
	}
}

func TestBadCountsMakeNoTable(t *testing.T) {
	for text, counts := range map[string][]uint64{
		"3 counts":   {1, 2, 3},
		"no photons": make([]uint64, OffsetBins*OffsetBins),
		"2^64":       slices.Repeat([]uint64{1 << 46}, OffsetBins*OffsetBins),
	} {
		_, err := NewTable(counts)
		wantError(t, err, text)
	}
}

func TestTableMakesAFlatFieldEven(t *testing.T) {
	const side, zoom, photons = 16, 8, 100_000
	table := train(flatField(seeded(1), usual, side, side, 1, photons), side, side)
	e := form{dev: device.CPU()}.open(t, Options{Rows: side, Cols: side, Format: usual, Tables: []*Table{table}})
	var folded [zoom * zoom]float64
	for _, p := range photonsOf(t, e, flatField(seeded(2), usual, side, side, 1, photons)) {
		folded[int(uint16(p.Y))*zoom>>16*zoom+int(uint16(p.X))*zoom>>16]++
	}
	var variance float64
	for _, n := range folded {
		excess := n*zoom*zoom/photons - 1
		variance += excess * excess / (zoom * zoom)
	}
	// The table's photons add as much noise as the image's own.
	if ripple, chance := math.Sqrt(variance), zoom*math.Sqrt(2.0/photons); ripple > 1.3*chance {
		t.Errorf("the ripple is %.4f, and chance gives %.4f", ripple, chance)
	}
}
