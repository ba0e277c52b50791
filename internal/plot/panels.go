package plot

import (
	"fmt"
	"io"
	"math"

	"gonum.org/v1/plot/vg"
)

// MaxPanels is the most images that one figure shows.
const MaxPanels = 16

// Panels draws images as Image does, each with colours of its own: up to three side by side, and more in a grid.
// An image with more values than the page has room for is averaged, and its colours span those averages.
func Panels(w io.Writer, title string, panels ...Panel) error {
	if len(panels) < 1 || len(panels) > MaxPanels {
		return fmt.Errorf("plot: %d images: want 1 to %d", len(panels), MaxPanels)
	}
	for _, p := range panels {
		if err := p.check(); err != nil {
			return err
		}
	}
	across, down, box := grid(len(panels))
	pictures := make([]picture, len(panels))
	var cell vg.Point
	for i, p := range panels {
		pictures[i] = newPicture(p, finest(p, panels).fit(box))
		outer := pictures[i].outerSize()
		cell.X = max(cell.X, roundUp(outer.X))
		cell.Y = max(cell.Y, roundUp(outer.Y))
	}
	const gap = 4 // between rows
	page, left := newPage(title, vg.Length(across)*cell.X, vg.Length(down)*(cell.Y+gap)-gap)
	for i, pic := range pictures {
		pic.draw(page, left+vg.Length(i%across)*cell.X, vg.Length(down-1-i/across)*(cell.Y+gap))
	}
	return encode(w, page)
}

// grid returns how many of n images go across and down, and the room for each.
func grid(n int) (across, down int, box vg.Point) {
	across = n
	if n > 3 {
		across = int(math.Ceil(math.Sqrt(float64(n))))
	}
	boxes := [...]vg.Point{1: {X: 700, Y: 420}, 2: {X: 420, Y: 420}, 3: {X: 320, Y: 320}, 4: {X: 240, Y: 240}}
	return across, (n + across - 1) / across, boxes[across]
}

// finest returns the panel with the most values among those that are as large on the detector as p. They all take its
// size on the page, so that they can be compared.
func finest(p Panel, panels []Panel) Panel {
	cols, rows := p.extent()
	for _, other := range panels {
		if c, r := other.extent(); c == cols && r == rows && other.Cols > p.Cols {
			p = other
		}
	}
	return p
}
