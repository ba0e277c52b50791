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
// A band that has a larger peakCut in an unmasked pixel is searched in 32 bits. So is one with many
// pixels of the third case, but only for speed.
const narrowLimit = math.MaxInt16 / 9

// narrowFrames is how many frames a band may search between drains, if that is its largest peakCut.
func narrowFrames(largest int) int { return math.MaxInt16 / (largest + 1) }

const (
	// blockPixels is the number of pixels in a block, which are neighbours in a row.
	blockPixels = 32
	// siftFrames is the most frames that are sifted at once.
	siftFrames = 4
	// windowWords is the size of a saved window: the centre's x and y as in a record, and 9 values.
	windowWords = 10
	// leastValue is under every value. A saved window has a lower one for an ignored pixel's 0.
	leastValue = -1 << 25
)

// A baseBlock turns raw words into d. An ignored pixel has 0 in both fields.
type baseBlock struct {
	base [blockPixels]int16 // ceil(level/256) − 32768
	live [blockPixels]int16 // −1
}

// A cutBlock has the cuts, and the quiet samples since the last drain. An ignored pixel has cuts of
// 32767, and its sums are meaningless.
type cutBlock struct {
	peak, total [blockPixels]int16
	sum         [blockPixels]int16 // of d
	count       [blockPixels]int16 // negated, since a vector's "true" is −1
}

// A narrowBand is what the narrow search keeps of a band. Blocks are listed down the first strip,
// then down the second, and so on.
type narrowBand struct {
	cuts []cutBlock
	// Bases have a row of halo above and below, and lie one pixel to the right of the cuts. An extra
	// strip comes first, whose lanes are columns −1 and 0 by turns.
	bases []baseBlock
	// Each pixel's hits and drained quiet samples. They are widened at the end of each lap, so they
	// count to lapFrames at most.
	newHits, newQuiet []uint16
	live              []uint32 // a bit for each pixel that is not ignored
}

func (e *cpuEngine) newNarrowBand(mem *cpuMemory, b *cpuBand) narrowBand {
	strips := e.stride / blockPixels
	n := narrowBand{
		cuts:     zeroed[cutBlock](mem, strips*b.rows),
		bases:    zeroed[baseBlock](mem, (strips+1)*(b.rows+2)),
		newHits:  zeroed[uint16](mem, b.rows*e.stride),
		newQuiet: zeroed[uint16](mem, b.rows*e.stride),
		live:     zeroed[uint32](mem, strips*b.rows),
	}
	for y := 0; mem.err == nil && y < b.rows; y++ {
		for x := range e.cols {
			if !e.masked((b.top+y)*e.cols + x) {
				n.live[y*strips+x/blockPixels] |= 1 << (x % blockPixels)
			}
		}
	}
	return n
}

// narrowKernels are the inner loops of the narrow search. The tests have twins in plain Go.
type narrowKernels struct {
	name string
	// prepare makes the bases and the cuts, and returns the largest peakCut of an unmasked pixel.
	prepare func(*narrowArgs) (largest int)
	// prefetch asks for words, since sift reads in an order that the processor does not foresee.
	prefetch func(words []uint16)
	// sift takes several frames. It sums the samples that are surely quiet, and writes the marks.
	sift func(*narrowArgs)
	// confirm takes the listed pixels, of which there is at least one. It sums those that are quiet,
	// and unmarks all but the centres. For each centre it adds a hit, a total and a window.
	confirm func(*narrowArgs) (centres int)
	// switched counts the unmasked pixels that have gain bits.
	switched func(*narrowArgs) int
	// drain empties the cutBlocks' sums into count, sum and newQuiet.
	drain func(*narrowArgs)
	// widen empties src into dst.
	widen func(dst []uint64, src []uint16)
	// convert makes the records of at least one window. It prefetches from ahead bytes beyond dst.
	convert func(dst []byte, windows []int32, ahead int) (saturated int)
}

// narrowArgs is one band of one frame. A pixel's index is y·stride + x within the band.
type narrowArgs struct {
	rows, cols, stride int
	strips             int // of blocks, side by side

	// These two start at the corner of the first pixel's window. Raw's rows are cols apart.
	raw   []uint16
	level []int32

	t, u       []int32
	count, sum []int32
	marks      []uint64 // a bit for each pixel
	narrowBand

	// For sift: the frames are pixels apart in raw, and words apart in marks.
	frames, pixels, words int
	ahead                 int                  // how far beyond raw to prefetch
	carry                 [][blockPixels]int16 // scratch for each row of each frame, with the halo
	middle                [blockPixels]int16   // scratch

	// For confirm. A pixel is at index + y·rawSkip in raw, and a record names it as
	// place + index + y·placeSkip.
	inverse                   int // 2⁴⁰/stride, rounded up
	rawSkip, place, placeSkip int

	listed  []uint32 // the marked pixels
	totals  []int32  // empty if they are not wanted
	windows []int32  // with room for each listed pixel, and a word more
	step    int      // bytes from a window to the next; 0 needs room for only one, and keeps none
}

// saturatedIn counts the values of some windows that do not fit an int16 record.
func saturatedIn(windows []int32) (n int) {
	for i, v := range windows {
		if whole := roundADU(v); i%windowWords != 0 && v > leastValue && whole != int32(int16(whole)) {
			n++
		}
	}
	return n
}
