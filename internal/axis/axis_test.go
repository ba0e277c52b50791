package axis

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestKnownBins(t *testing.T) {
	a, err := New[float64](4, -2, 6)
	if err != nil || !slices.Equal(a.Edges(), []float64{-2, 0, 2, 4, 6}) {
		t.Fatalf("edges %v, error %v", a.Edges(), err)
	}
	for x, want := range map[float64]int{
		-2: 0, -0.001: 0, 0: 1, 3: 2, math.Nextafter(6, 0): 3, 6: Above, -2.001: Below,
		math.Inf(1): Above, math.Inf(-1): Below, math.NaN(): NaN,
	} {
		if got := a.Bin(x); got != want {
			t.Errorf("%v goes in %d, want %d", x, got, want)
		}
	}
}

func TestFloat32RoundsTheRange(t *testing.T) {
	a, err := New[float32](10, 0, 0.1)
	if err != nil || a.Bin(0.1) != Above || a.Bin(math.Nextafter32(0.1, 0)) != 9 {
		t.Errorf("%+v, error %v", a, err)
	}
}

func TestBadAxes(t *testing.T) {
	for _, c := range []struct {
		bins   int
		lo, hi float64
	}{{0, 0, 1}, {1, 1, 1}, {1, 2, 1}, {1, math.NaN(), 1}, {1, 0, math.Inf(1)}, {1, 1, 1 + 1e-9}, {1, -3e38, 3e38}, {100, 0, 1e-38}} {
		if _, err := New[float32](c.bins, c.lo, c.hi); err == nil {
			t.Errorf("%+v is accepted", c)
		}
	}
}

func valuesLieBetweenTheirEdges[F float32 | float64](t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		lo := 200*rng.Float64() - 100
		a, err := New[F](1+rng.IntN(300), lo, lo+10+1000*rng.Float64())
		if err != nil {
			t.Fatal(err)
		}
		edges := a.Edges()
		for i := range a.Bins {
			if x := F(edges[i] + (0.01+0.98*rng.Float64())*(edges[i+1]-edges[i])); a.Bin(x) != i {
				t.Fatalf("%+v: %v goes in %d, want %d", a, x, a.Bin(x), i)
			}
		}
	}
}

func TestValuesLieBetweenTheirEdges(t *testing.T) {
	t.Run("float32", valuesLieBetweenTheirEdges[float32])
	t.Run("float64", valuesLieBetweenTheirEdges[float64])
}
