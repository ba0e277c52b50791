package cluster

import "math"

// The narrow search finds 3×3 clusters in 16-bit lanes, with the same results as in 32 bits.
//
// Split each value as v = 256·d + g, with g from 0 to 255. Then d = raw − ceil(level/256), and g
// is fixed through an epoch. An ignored pixel has d = g = 0. Let G be the sum of g over a window,
//
//	peakCut = floor(T/256)    totalCut = floor((U − G)/256)    far = max(the window's d, −d − 1)
//
// Since d = floor(v/256), the window's largest d is floor(peak/256), and −d − 1 is
// floor((−v − 1)/256). So far = floor(max(peak, −v − 1)/256), and there are three cases:
//
//   - far < peakCut: peak < T and v ≥ −T. The pixel is lit if total > U, which in integers is
//     Σd > totalCut. Otherwise it is quiet.
//   - far > peakCut: peak > T or v < −T, so the pixel is not quiet.
//   - far = peakCut: the fractions decide.
//
// T and U are not negative, so a centre has v = peak > 0, and therefore d = far. Sift sums the quiet
// samples of the first case. It marks each pixel of the third case, and each other that has d = far
// and is not quiet. Confirm gives the marked pixels the exact test. No centre is lost, and no
// sample is summed twice.
//
// The lanes saturate. That changes nothing, whatever the frame, if each peakCut ≤ narrowLimit:
//
//   - A saturated d keeps its order with the others, though it may now tie, which only marks more.
//     It makes its own far 32767, which is above peakCut, as the true one is.
//   - Σd counts only if far < peakCut, where each d < narrowLimit. No partial sum then exceeds
//     9·narrowLimit ≤ 32767. If a d or a partial sum is held at −32768, the result is no less than
//     the true one, and at most −32768 + 8·narrowLimit = −3648. U ≥ 0 gives totalCut ≥ −9, so both
//     say "not lit". A totalCut that is held at 32767 is above every such sum, as the true one is.
//   - A quiet sample has |d| ≤ peakCut + 1, so a lane holds the sum of narrowFrames of them.
//
// A band that has a larger peakCut in an unmasked pixel is searched in 32 bits for that epoch.
const narrowLimit = math.MaxInt16 / 9

// narrowFrames is how many frames a band may search between drains, if that is its largest peakCut.
func narrowFrames(largest int) int { return math.MaxInt16 / (largest + 1) }

const (
	// blockPixels is the number of pixels in a block, which are neighbours in a row.
	blockPixels = 32
	// windowWords is the size of a saved window: the centre's x and y as in a record, and 9 values.
	windowWords = 10
)

// A baseBlock turns raw words into d.
type baseBlock struct {
	base [blockPixels]int16 // ceil(level/256) − 32768
	live [blockPixels]int16 // 0 for an ignored pixel, and otherwise −1
}

// A cutBlock has the cuts, and the quiet samples since the last drain. An ignored pixel has cuts of
// 32767, and its sums are meaningless.
type cutBlock struct {
	peak, total [blockPixels]int16
	sum         [blockPixels]int16 // of d
	count       [blockPixels]int16 // negated, since a vector's "true" is −1
}

// narrowKernels are the inner loops of the narrow search. The tests have twins in plain Go.
type narrowKernels struct {
	name string
	// prepare makes the bases and the cuts, and returns the largest peakCut of an unmasked pixel.
	prepare func(*narrowArgs) (largest int)
	// sift sums the samples that are surely quiet, and writes the marks.
	sift func(*narrowArgs)
	// confirm takes the listed pixels, of which there is at least one. It sums those that are quiet,
	// and unmarks all but the centres. For each centre it adds a hit, a total and a window.
	confirm func(*narrowArgs) (centres int)
	// switched counts the unmasked pixels that have gain bits.
	switched func(*narrowArgs) int
	// drain empties the cutBlocks' sums into the wider ones.
	drain func(*narrowArgs)
	// convert makes the records of at least one window.
	convert func(dst []byte, windows []int32) (saturated int)
}

// narrowArgs is one band of one frame. A pixel's index is y·stride + x within the band.
type narrowArgs struct {
	rows, cols, stride int
	top                int // the band's first row
	inverse            int // 2⁴⁰/stride, rounded up

	// These two start at the corner of the first pixel's window. Raw's rows are cols apart.
	raw   []uint16
	level []int32
	// Sift prefetches from ahead words beyond raw, and moves on by pace bytes at each block.
	ahead, pace int

	t, u       []int32
	count, sum []int32
	quiet      []uint64
	hits       []uint64

	bases []baseBlock // in raster order, with a row of halo on each side
	cuts  []cutBlock  // down the first strip of blocks, then down the second, and so on
	whole []int16     // scratch for d: rows like those of bases, between two blocks of zeros
	marks []uint64    // a bit for each pixel

	listed  []uint32 // the marked pixels
	totals  []int32
	windows []int32 // with room for each listed pixel, and a word more
	step    int     // bytes from a window to the next; 0 needs room for only one, and keeps none
}

// saturatedIn counts the values of some windows that do not fit an int16 record.
func saturatedIn(windows []int32) (n int) {
	for i, v := range windows {
		if whole := roundADU(v); i%windowWords != 0 && whole != int32(int16(whole)) {
			n++
		}
	}
	return n
}
