// Package geometry places the pixels of JUNGFRAU modules in an image of equal squares.
//
// A module is 2×4 chips of 256×256 pixels. The pixels along the seams between chips are twice as large, and those at
// the crossings four times. Each gets as many squares as it covers, so a module becomes 514×1030.
package geometry

import (
	"cmp"
	"fmt"
	"image"
	"slices"

	"github.com/photonflow/photonflow/frame"
)

// The shape of a module, in a raw frame and in an image.
const (
	ModuleRows, ModuleCols = 512, 1024
	PlacedRows, PlacedCols = 514, 1030
)

const (
	chip = 256
	// The usual gaps between modules, in pixels.
	gapRows, gapCols = 36, 8
	// MaxPixels bounds an image. That of the largest JUNGFRAU has 19 million.
	MaxPixels = 1 << 27
)

// Modules returns where each module lies in a raw frame, or nil if the frame is not of whole modules. They are
// numbered down the columns, as slsReceiver numbers them.
func Modules(rows, cols int) (modules []image.Rectangle) {
	if rows%ModuleRows != 0 || cols%ModuleCols != 0 {
		return nil
	}
	for x := 0; x < cols; x += ModuleCols {
		for y := 0; y < rows; y += ModuleRows {
			modules = append(modules, image.Rect(x, y, x+ModuleCols, y+ModuleRows))
		}
	}
	return modules
}

// WholeModules reports whether frames are made of whole modules. An ROI may have their size, and
// yet lie across them.
func WholeModules(info frame.Info) bool {
	aligned := info.Crop.Row%ModuleRows == 0 && info.Crop.Col%ModuleCols == 0
	return aligned && Modules(info.Rows, info.Cols) != nil
}

// IsDouble reports whether a pixel of a raw frame of whole modules is larger than the others.
func IsDouble(row, col int) bool {
	return len(squares(row%ModuleRows, ModuleRows))*len(squares(col%ModuleCols, ModuleCols)) > 1
}

// squares returns the places that a row or a column of a module covers. The first is next to the rest of its chip.
func squares(i, length int) []int {
	at := i + 2*(i/chip)
	switch {
	case i%chip == chip-1 && i != length-1:
		return []int{at, at + 1}
	case i%chip == 0 && i != 0:
		return []int{at, at - 1}
	}
	return []int{at}
}

// A Placement says where a module goes. The module is flipped first, and then turned.
type Placement struct {
	Origin image.Point // the least column and row that it covers
	Turns  int         // quarter turns, as numpy.rot90 makes them
	Flip   bool        // its rows are reversed
}

// Grid returns the placements that keep the modules as they lie in a raw frame, with the usual gaps between them.
func Grid(rows, cols int) (placements []Placement) {
	for _, m := range Modules(rows, cols) {
		across, down := m.Min.X/ModuleCols, m.Min.Y/ModuleRows
		origin := image.Pt(across*(PlacedCols+gapCols), down*(PlacedRows+gapRows))
		placements = append(placements, Placement{Origin: origin})
	}
	return placements
}

func (p Placement) bounds() image.Rectangle {
	size := image.Pt(PlacedCols, PlacedRows)
	if p.Turns%2 == 1 {
		size = image.Pt(PlacedRows, PlacedCols)
	}
	return image.Rectangle{Min: p.Origin, Max: p.Origin.Add(size)}
}

// index returns that of a module's square in an image that has so many columns.
func (p Placement) index(row, col, imageCols int) int {
	rows, cols := PlacedRows, PlacedCols
	if p.Flip {
		row = rows - 1 - row
	}
	for range p.Turns {
		row, col = cols-1-col, row
		rows, cols = cols, rows
	}
	return (p.Origin.Y+row)*imageCols + p.Origin.X + col
}

// A Share says which part of its raw pixel a square gets. Its low four bits are the number of the part, and the
// others the base-2 logarithm of how many parts there are.
type Share uint8

// The shares that are no part of a split pixel.
const (
	Whole Share = 0
	Empty Share = 0xFF // the square is 0, since its pixel's value is kept in another
)

// Part returns the number of a split pixel's part, and the base-2 logarithm of how many there are.
func (s Share) Part() (number, log int) { return int(s & 15), int(s >> 4) }

// A Run is consecutive pixels of one module's row, whose squares lie at equal steps.
type Run struct {
	From, To, Step, Len int32
	Share               Share
}

// Gap is the source of a square that no pixel covers.
const Gap = -1

// A Layout says, in two forms, which raw pixel each square of an image comes from.
type Layout struct {
	Rows, Cols int
	// Source and Shares have an element for each square.
	Source []int32
	Shares []Share
	// Runs are in the order of their raw pixels.
	Runs []Run
}

// New returns the layout for raw frames of that shape, with a placement for each module. With split, the squares of a
// double pixel share its value. Otherwise the first has it all.
func New(rows, cols int, placements []Placement, split bool) (*Layout, error) {
	modules := Modules(rows, cols)
	switch {
	case modules == nil:
		return nil, fmt.Errorf("frames of %d×%d pixels are not whole modules of %d×%d",
			rows, cols, ModuleRows, ModuleCols)
	case len(modules) != len(placements):
		return nil, fmt.Errorf("it places %d modules, and frames of %d×%d pixels have %d",
			len(placements), rows, cols, len(modules))
	}
	l := new(Layout)
	if err := l.measure(placements); err != nil {
		return nil, err
	}
	for i, module := range modules {
		l.addRuns(module.Min.Y*cols+module.Min.X, cols, placements[i], split)
	}
	slices.SortStableFunc(l.Runs, func(a, b Run) int { return cmp.Compare(a.From, b.From) })

	l.Source = slices.Repeat([]int32{Gap}, l.Rows*l.Cols)
	l.Shares = make([]Share, l.Rows*l.Cols)
	for _, run := range l.Runs {
		for i := range run.Len {
			l.Source[run.To+i*run.Step] = run.From + i
			l.Shares[run.To+i*run.Step] = run.Share
		}
	}
	return l, nil
}

// measure sets the shape of the image, and refuses modules that overlap.
func (l *Layout) measure(placements []Placement) error {
	for i, p := range placements {
		if min(p.Origin.X, p.Origin.Y) < 0 || max(p.Origin.X, p.Origin.Y) > MaxPixels {
			return fmt.Errorf("module %d has the origin [%d, %d]: want 0 to %d",
				i, p.Origin.X, p.Origin.Y, MaxPixels)
		}
		bounds := p.bounds()
		overlaps := func(other Placement) bool { return other.bounds().Overlaps(bounds) }
		if j := slices.IndexFunc(placements[:i], overlaps); j >= 0 {
			return fmt.Errorf("modules %d and %d overlap; each covers %d×%d pixels before it is turned",
				j, i, PlacedRows, PlacedCols)
		}
		l.Rows, l.Cols = max(l.Rows, bounds.Max.Y), max(l.Cols, bounds.Max.X)
	}
	if l.Rows > MaxPixels/l.Cols {
		return fmt.Errorf("the image would have %d×%d pixels, and the most is %d", l.Rows, l.Cols, MaxPixels)
	}
	return nil
}

// addRuns adds those of the module whose first raw pixel has that index.
func (l *Layout) addRuns(first, rawCols int, p Placement, split bool) {
	step := p.index(0, 1, l.Cols) - p.index(0, 0, l.Cols)
	for row := range ModuleRows {
		down := squares(row, ModuleRows)
		for col := 0; col < ModuleCols; {
			across := squares(col, ModuleCols)
			length := alike(col)
			parts := len(down) * len(across)
			for part := range parts {
				to := p.index(down[part/len(across)], across[part%len(across)], l.Cols)
				l.Runs = append(l.Runs, Run{
					From: int32(first + row*rawCols + col), To: int32(to), Step: int32(step),
					Len: int32(length), Share: shareOf(part, parts, split),
				})
			}
			col += length
		}
	}
}

// alike returns how many columns of a module, from this one on, can be in one run.
func alike(col int) int {
	switch {
	case len(squares(col, ModuleCols)) > 1:
		return 1
	case col >= ModuleCols-chip:
		return ModuleCols - col
	}
	return chip - 1 - col%chip
}

func shareOf(part, parts int, split bool) Share {
	switch {
	case split:
		return Share(parts/2<<4 | part) // half of 1, 2 or 4 is its logarithm
	case part == 0:
		return Whole
	}
	return Empty
}
