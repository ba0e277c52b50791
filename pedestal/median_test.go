package pedestal

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestMedianEqualsThatOfASort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var values []float64
		distinct := rapid.IntRange(1, 300).Draw(t, "distinct")
		for _, n := range rapid.SliceOfN(rapid.IntRange(1, distinct), 1, 200).Draw(t, "values") {
			values = append(values, float64(n))
		}
		sorted := slices.Sorted(slices.Values(values))
		want := (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
		if got := medianOf(values); got != want {
			t.Fatalf("median %v, want %v", got, want)
		}
	})
}
