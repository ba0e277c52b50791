package axis

import "github.com/photonflow/photonflow/internal/raw"

// Count is a type that the counts of bins can have.
type Count interface {
	uint8 | uint16 | uint32 | uint64
}

// SaturatingSum returns a+b, or the most that C holds.
func SaturatingSum[C Count](a, b C) C { return a + min(b, ^a) }

// AddCounts adds the counts in src to those in dst, which stop at their maximum.
func AddCounts[C Count](dst, src []byte) {
	sums := raw.As[C](dst)
	for i, n := range raw.As[C](src) {
		sums[i] = SaturatingSum(sums[i], n)
	}
}
