package photon

import "testing"

// knownOffsets are the examples in docs/positions.md.
var knownOffsets = []struct {
	values core
	x, y   int32
}{
	{core{{1, 2, 3}, {40, 100, 60}, {7, 30, 20}}, 54471, 42819},
	{core{{-12, 30, 8}, {25, 1010, 41}, {5, 77, -20}}, 33147, 34052},
	{core{{0, 0, 0}, {0, 600, 610}, {0, 0, 0}}, 65806, 32767},
}

func TestRawOffsetsOfKnownClusters(t *testing.T) {
	for _, c := range knownOffsets {
		if x, y := rawOffsets(&c.values); x != c.x || y != c.y {
			t.Errorf("%v gives %d, %d, want %d, %d", c.values, x, y, c.x, c.y)
		}
	}
}
