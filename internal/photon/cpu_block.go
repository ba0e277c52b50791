package photon

import (
	"slices"

	"github.com/photonflow/photonflow/internal/axis"
)

// blockSize is how many clusters each kernel takes at a time. All their planes fit the first-level cache.
const blockSize = 128

// A plane has one quantity for each cluster of a block.
type (
	floatPlane [blockSize]float32
	intPlane   [blockSize]int32
)

// A cluster's fate is its window, or one of these.
const (
	outsideWindows = -1 - iota
	overlapping
	outsideROI
	ignored
	stray
)

// An entry of a list is an element of a sum, or one of these.
const (
	noElement = -1
	offSensor = -2
)

// A block is the clusters that the kernels are working on. The vector code knows its fields by name.
type block struct {
	// Values has the corrected values, as [row][1 + column]. Four columns are loaded at a time, so there is a spare
	// plane before the first.
	values    [9][10]floatPlane
	energy    floatPlane
	low, high [2]floatPlane // the side shares along x and y

	x, y, pixel intPlane // of the centre; 0 for a stray
	corner      intPlane // where in factor the square starts that reaches factorMargin pixels from the centre
	fate        intPlane
	slot        intPlane    // on an axis
	position    [2]intPlane // the raw offsets along x and y, and then the positions
	hit, offset intPlane    // the elements of the hit map and of the offsets
	image       intPlane    // the element of the image

	// Edge is where the vector code reads the tables.
	edge intPlane //nolint:unused // only the assembly needs it

	blockSettings
	records []byte

	// The vector code prefetches as it goes, so that the waits for memory overlap its arithmetic. These are plain
	// numbers, since they may point anywhere.
	nextRecords, recordsStep uintptr
	lastImage                uintptr // the counter that the previous block's image plane indexes, if it should be fetched
}

// blockSettings are the options, in the form in which the kernels read them.
type blockSettings struct {
	recordSize  int
	rows, cols  int32
	roi         [4]int32  // the least x and y, and then their ends
	factor      []float32 // with a margin of zeros; or only ones, which all clusters share
	factorPitch int32
	cornerMask  int32 // 0 if the factors are all ones
	ranges      [][2]float32
	tables      []Table
	zoom        int32
}

// factorMargin is as wide as the largest cluster reaches, and one more for the spare plane.
const factorMargin = 5

func newBlockSettings(c *config) blockSettings {
	s := blockSettings{
		recordSize: c.Format.RecordSize(),
		rows:       int32(c.Rows),
		cols:       int32(c.Cols),
		roi:        [4]int32{int32(c.ROI.Min.X), int32(c.ROI.Min.Y), int32(c.ROI.Max.X), int32(c.ROI.Max.Y)},
		factor:     slices.Repeat([]float32{1}, 2*factorMargin+1),
		ranges:     c.Windows,
		zoom:       int32(c.Zoom),
	}
	for _, table := range c.Tables {
		s.tables = append(s.tables, *table)
	}
	if c.Factor != nil {
		pitch := c.Cols + 2*factorMargin
		s.factor = make([]float32, (c.Rows+2*factorMargin)*pitch)
		for y := range c.Rows {
			copy(s.factor[(y+factorMargin)*pitch+factorMargin:], c.Factor[y*c.Cols:][:c.Cols])
		}
		s.factorPitch, s.cornerMask = int32(pitch), -1
	}
	return s
}

// binning is an axis, as the kernels read it.
type binning struct {
	lo, hi, scale float64
	bins          int32
}

func newBinning(a axis.Axis[float64]) binning { return binning{a.Lo, a.Hi, a.Scale, int32(a.Bins)} }
