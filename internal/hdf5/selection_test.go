package hdf5

import (
	"maps"
	"testing"

	"pgregory.net/rapid"
)

func drawSpan(t *rapid.T, n int) span {
	if rapid.Bool().Draw(t, "listed") {
		s, place := span{}, -1
		for range n {
			place += rapid.IntRange(1, 3).Draw(t, "step")
			s.list = append(s.list, place)
		}
		return s
	}
	block := rapid.SampledFrom([]int{1, 2, 3, n}).Draw(t, "block")
	return span{start: rapid.IntRange(0, 5).Draw(t, "start"), count: n / block, block: block,
		stride: block + rapid.IntRange(0, 2).Draw(t, "gap")}
}

func TestRunsAgreeWithSinglePlaces(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b, c, d := drawSpan(t, 12), drawSpan(t, 12), drawSpan(t, 18), drawSpan(t, 18)
		want, got := map[int]int{}, map[int]int{}
		for k := range a.len() {
			if j, ok := c.index(b.at(k)); ok {
				want[a.at(k)] = d.at(j)
			}
		}
		for _, r := range compose(pair(a, b), pair(c, d)) {
			for i := range r.n {
				got[r.src+i] = r.dst + i
			}
		}
		if !maps.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
