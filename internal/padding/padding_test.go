package padding

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func longestRun(frame []uint16, mask []uint8) (longest int) {
	run := 0
	for i, x := range frame {
		switch {
		case mask != nil && mask[i] != 0:
		case x == 0xFFFF:
			run++
		default:
			run = 0
		}
		longest = max(longest, run)
	}
	return longest
}

func TestRunsAtEveryPosition(t *testing.T) {
	const pixels = 1600
	d := New(pixels, nil)
	if !slices.Equal(d.Probes(), []int32{511, 1023, 1535}) {
		t.Errorf("probes %v", d.Probes())
	}
	for _, length := range []int{511, 512} {
		for start := 0; start+length <= pixels; start++ {
			frame := make([]uint16, pixels)
			copy(frame[start:], slices.Repeat([]uint16{0xFFFF}, length))
			if got := d.Padded(frame); got != (length == 512) {
				t.Fatalf("%d words from %d: padded is %v", length, start, got)
			}
		}
	}
}

func TestMasksMatchAFullScan(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	seen := map[bool]int{}
	for range 2000 {
		n, share := 1+rng.IntN(3000), rng.Float64()
		frame, mask := slices.Repeat([]uint16{0xFFFF}, n), make([]uint8, n)
		for i := range mask {
			if rng.Float64() < share*share {
				mask[i], frame[i] = 4, uint16(-rng.IntN(2))
			}
		}
		for range rng.IntN(6) {
			frame[rng.IntN(n)] = 0xFFFE
		}
		want := longestRun(frame, mask) >= 512
		if got := New(n, mask).Padded(frame); got != want {
			t.Fatalf("a run of %d in %d pixels: padded is %v", longestRun(frame, mask), n, got)
		}
		seen[want]++
	}
	if seen[true] < 200 || seen[false] < 200 {
		t.Errorf("the cases are lopsided: %v", seen)
	}
}
