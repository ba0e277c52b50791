package result

import (
	"fmt"
	"math"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/axis"
	"github.com/photonflow/photonflow/internal/raw"
)

// countOps work on the bytes of counts of each type.
var countOps = map[frame.DType]struct {
	add  func(dst, src []byte)
	full func(counts []byte) int
}{
	frame.Uint8:   {axis.AddCounts[uint8], fullCounts[uint8]},
	frame.Uint16:  {axis.AddCounts[uint16], fullCounts[uint16]},
	frame.Uint32:  {axis.AddCounts[uint32], fullCounts[uint32]},
	frame.Uint64:  {axis.AddCounts[uint64], fullCounts[uint64]},
	frame.Int64:   {addMarked, noneFull},
	frame.Float64: {addFloats, noneFull},
}

// addMarked adds int64 sums, whose minimum marks a bad pixel and whose maximum a saturated one.
func addMarked(dst, src []byte) {
	sums := raw.As[int64](dst)
	for i, n := range raw.As[int64](src) {
		switch {
		case min(sums[i], n) == math.MinInt64:
			sums[i] = math.MinInt64
		case max(sums[i], n) == math.MaxInt64:
			sums[i] = math.MaxInt64
		default:
			sums[i] += n
		}
	}
}

func addFloats(dst, src []byte) {
	sums := raw.As[float64](dst)
	for i, x := range raw.As[float64](src) {
		sums[i] += x
	}
}

func noneFull([]byte) int { return 0 }

// fullCounts returns how many counts are at their maximum.
func fullCounts[C axis.Count](counts []byte) (full int) {
	for _, n := range raw.As[C](counts) {
		if ^n == 0 {
			full++
		}
	}
	return full
}

func mostCount(t frame.DType) uint64 { return math.MaxUint64 >> (64 - 8*t.Size()) }

// Combine returns a + factor·b, for two results of uint32 or uint64 counts in memory. The counts wrap around, so one
// below zero is right again once enough is added to it.
func Combine(a *Result, factor int, b *Result) *Result {
	combined := *a
	if a.DType == frame.Uint32 {
		combined.Values = combine(a, uint32(factor), b)
	} else {
		combined.Values = combine(a, uint64(factor), b)
	}
	combined.Below += uint64(factor) * b.Below
	combined.Above += uint64(factor) * b.Above
	return &combined
}

func combine[C uint32 | uint64](a *Result, factor C, b *Result) Memory {
	counts := slices.Clone(raw.As[C](a.Values.(Memory)))
	for i, n := range raw.As[C](b.Values.(Memory)) {
		counts[i] += factor * n
	}
	return raw.Bytes(counts)
}

// IsCount reports whether counts can have this type.
func IsCount(t frame.DType) bool { return t >= frame.Uint8 && t <= frame.Uint64 }

// A saturationCounter counts the full bins of the values that pass through it.
type saturationCounter struct {
	Values
	dtype frame.DType
	full  int
}

func (c *saturationCounter) Pieces(yield func([]byte) error) error {
	return c.Values.Pieces(func(piece []byte) error {
		c.full += countOps[c.dtype].full(piece)
		return yield(piece)
	})
}

func saturationWarning(bins int, t frame.DType, remedy string) []frame.Warning {
	if bins == 0 {
		return nil
	}
	message := fmt.Sprintf("%d counts stopped at %d, the most that %v holds, and may be too low", bins, mostCount(t), t)
	if remedy != "" {
		message += "; " + remedy
	}
	return []frame.Warning{{Code: "saturated_counts", Message: message}}
}

// largerType returns the remedy for a histogram whose counts are full, if there is one.
func largerType(t frame.DType) string {
	if t == frame.Uint64 {
		return ""
	}
	return "fill the histogram with a larger --count-type"
}
