package aare

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
)

// The tests in tests/test_py_eta.py compare every size and type with aare itself.

func TestKnownEtas(t *testing.T) {
	record := []int32{10 | 20<<16, 1, 2, 3, 40, 100, 60, 7, 30, 20}
	format := cluster.Format{Size: 3, DType: frame.Int32}
	c := cluster.Clusters{Format: format, Records: raw.Bytes(record)}
	for kind, want := range map[Kind]Eta{
		Eta2:      {3.0 / 8, 3.0 / 13, 3, 210},
		FullEta2:  {80.0 / 210, 50.0 / 210, 3, 210},
		Eta3:      {35.0 / 263, 51.0 / 263, 0, 263},
		CrossEta3: {1.0 / 10, 28.0 / 132, 0, 263},
	} {
		measure, err := Measurer(c, kind)
		if err != nil {
			t.Fatal(err)
		}
		if got := measure(0); got != want {
			t.Errorf("%s: got %v, want %v", kind, got, want)
		}
	}
}

func TestLocateEqualsAScan(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		edges := axis{rng.NormFloat64()}
		for i := range 1 + rng.IntN(20) {
			edges = append(edges, edges[i]+math.Exp(rng.NormFloat64()))
		}
		first, last := edges[0], edges[edges.bins()]
		inside := first + rng.Float64()*(last-first)
		for _, v := range append(slices.Clone(edges), first-1, last+1, inside) {
			want := 0
			for want < edges.bins()-1 && v > edges[want+1] {
				want++
			}
			bin, share := edges.locate(v)
			back := edges[bin] + share*(edges[bin+1]-edges[bin])
			if bin != want || math.Abs(back-min(max(v, first), last)) > 1e-12 {
				t.Fatalf("%v in %v: bin %d and share %v, want bin %d", v, edges, bin, share, want)
			}
		}
	}
}

func TestPedestalAveragesAndThenFollows(t *testing.T) {
	p := Pedestal[float64]{Window: 2, Moments: make([]Moments, 2), Mean: make([]float64, 2)}
	if err := p.Push([]uint16{2, 10, 4, 20}, nil); err != nil {
		t.Fatal(err)
	}
	// The second pixel is exactly its threshold away, which is too far.
	if err := p.Push([]uint16{6, 19}, []float64{4, 4}); err != nil {
		t.Fatal(err)
	}
	if want := []float64{4.5, 15}; !slices.Equal(p.Mean, want) {
		t.Errorf("got %v, want %v", p.Mean, want)
	}
}
