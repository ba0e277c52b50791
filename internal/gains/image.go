package gains

import (
	"errors"
	"math"

	"github.com/photonflow/photonflow/internal/geometry"
)

// A cut is where the recent image starts. A mark cannot be subtracted, so Cut moves the marks out
// of the back end's image. The other pixels go on as they are, and Image keeps its bytes.
type cut struct {
	frames int       // raw ones before it
	base   []float64 // the back end's image just after it; nil if there was no cut
	marks  []float64 // those that were moved out, and else 0
}

// Image returns the sum of the frames so far, with NaN for a bad pixel or a gap, and +Inf for a
// saturated one.
func (c *Converter) Image() ([]float64, error) {
	c.mu.Lock()
	image, err := c.read()
	if err == nil {
		for i, mark := range c.cut.marks {
			if mark != 0 {
				image[i] += mark
			}
		}
	}
	c.mu.Unlock()
	return c.markGaps(image), err
}

// Recent is Image for the frames since the last Cut. It also returns how many raw ones those are.
func (c *Converter) Recent() (image []float64, frames int, err error) {
	c.mu.Lock()
	image, err = c.read()
	frames, base := c.frames-c.open-c.cut.frames, c.cut.base
	c.mu.Unlock()
	if err != nil {
		return nil, 0, err
	}
	for i, before := range base {
		image[i] -= before
	}
	return c.markGaps(image), frames, nil
}

// Cut has Recent start again, from the next frame of output. It does not change Image.
func (c *Converter) Cut() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	image, err := c.read()
	if err != nil {
		return err
	}
	if c.cut.marks == nil {
		c.cut.marks = make([]float64, len(image))
	}
	for i, x := range image {
		if math.IsNaN(x) || math.IsInf(x, 0) {
			c.cut.marks[i] += x
			image[i] = 0
		}
	}
	c.cut.frames, c.cut.base = c.frames-c.open, image
	return c.backend.write(image)
}

// read returns the back end's image. The caller holds mu.
func (c *Converter) read() ([]float64, error) {
	if !c.opt.Image {
		return nil, errors.New("gains: no image was asked for")
	}
	image := make([]float64, c.rows*c.cols)
	return image, c.backend.read(image)
}

func (c *Converter) markGaps(image []float64) []float64 {
	for i, x := range image {
		if math.IsNaN(x) || c.opt.Layout != nil && c.opt.Layout.Source[i] == geometry.Gap {
			image[i] = math.NaN() // the back ends' NaNs differ in their bits
		}
	}
	return image
}
