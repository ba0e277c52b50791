package photon

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"math"
	"slices"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/axis"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/track"
)

// The limits of Options.
const (
	MaxWindows = 16
	MaxZoom    = 64
	MaxBins    = 65536 // of the spectrum, and the most slices
)

// Options are an engine's settings. Rows, Cols and Format are needed. New copies the slices and the tables.
type Options struct {
	Rows, Cols int
	Format     cluster.Format // 3×3 or larger

	// Factor is nil, or multiplies the values of each pixel. It is 0 outside the sensor.
	Factor []float32
	// Core takes the energy from the central 3×3, and not from the whole cluster.
	Core bool

	// The cuts, in the order in which they apply.

	Ignored  []uint8         // nil, or a byte for each pixel; a cluster centred where it is not 0 is removed
	ROI      image.Rectangle // holds the centres that are kept; the zero value is no cut
	Isolated bool            // remove a cluster that overlaps any other of its frame
	Windows  [][2]float32    // rising ranges [lo, hi) of energy; none is one window that takes all

	// Tables is empty, or has a table for each window. Without tables a photon lies in its pixel's middle.
	Tables []*Table

	// What is counted.

	SpectrumBins  int // 0 is no spectrum
	SpectrumRange [2]float64
	Slices        int // hit maps of equal parts of SpectrumRange, for SliceSum
	HitMap        bool
	Zoom          int  // image pixels along one sensor pixel; 0 is no image, and above 1 needs Tables
	Offsets       bool // for NewTable
	Moments       bool // for calibration

	// The rest changes how fast the results come, never what they are.

	Threads   int  // on the host; default all cores
	Reference bool // on the CPU, run the plain Go code that the fast paths are tested against
}

// config is checked Options with the defaults filled in. Its ROI lies within the sensor.
type config struct {
	Options
	spectrumAxis, sliceAxis axis.Axis[float64]
}

func newConfig(o Options) (*config, error) {
	if err := track.CheckShape(o.Rows, o.Cols); err != nil {
		return nil, err
	}
	c := &config{Options: o}
	err := cmp.Or(c.checkFormat(), c.checkMaps(), c.checkWindows(), c.checkImage(), c.makeAxes())
	if err != nil {
		return nil, err
	}
	c.Threads = parallel.Threads(o.Threads)
	c.ROI = cmp.Or(o.ROI, c.sensor()).Intersect(c.sensor())
	c.Factor = slices.Clone(o.Factor)
	c.Ignored = slices.Clone(o.Ignored)
	c.Windows = slices.Clone(o.Windows)
	c.Tables = nil
	for _, table := range o.Tables {
		c.Tables = append(c.Tables, new(*table))
	}
	return c, nil
}

func (c *config) checkFormat() error {
	if !slices.Contains([]int{3, 5, 7, 9}, c.Format.Size) {
		return fmt.Errorf("clusters of %[1]d×%[1]d pixels: the size must be 3, 5, 7 or 9", c.Format.Size)
	}
	switch c.Format.DType {
	case frame.Int16, frame.Int32, frame.Float32, frame.Float64:
		return nil
	}
	return fmt.Errorf("cluster values of type %v: want int32, int16, float32 or float64", c.Format.DType)
}

func (c *config) checkMaps() error {
	switch roi := c.ROI; {
	case c.Factor != nil && len(c.Factor) != c.pixels():
		return fmt.Errorf("%d factors for %d×%d pixels", len(c.Factor), c.Rows, c.Cols)
	case c.Ignored != nil && len(c.Ignored) != c.pixels():
		return fmt.Errorf("a mask of %d values for %d×%d pixels", len(c.Ignored), c.Rows, c.Cols)
	case roi != image.Rectangle{} && !roi.Overlaps(c.sensor()):
		return fmt.Errorf("the region of columns %d:%d and rows %d:%d has none of the %d×%d pixels",
			roi.Min.X, roi.Max.X, roi.Min.Y, roi.Max.Y, c.Rows, c.Cols)
	}
	for i, f := range c.Factor {
		if !finite(float64(f)) {
			return fmt.Errorf("the factor at x %d, y %d is %v: it must be finite", i%c.Cols, i/c.Cols, f)
		}
	}
	return nil
}

func (c *config) checkWindows() error {
	if len(c.Windows) > MaxWindows {
		return fmt.Errorf("%d energy windows: the most is %d", len(c.Windows), MaxWindows)
	}
	for i, w := range c.Windows {
		if !(w[0] < w[1]) {
			return fmt.Errorf("energy window %v:%v: the low end must be below the high end", w[0], w[1])
		}
		if i > 0 && w[0] < c.Windows[i-1][1] {
			return fmt.Errorf("energy window %v:%v follows one that ends at %v: windows must rise, and not overlap",
				w[0], w[1], c.Windows[i-1][1])
		}
	}
	return nil
}

func (c *config) checkImage() error {
	switch {
	case len(c.Tables) != 0 && len(c.Tables) != c.windows():
		return fmt.Errorf("%d tables for %d energy windows: each window needs one", len(c.Tables), c.windows())
	case slices.Contains(c.Tables, nil):
		return errors.New("a table is nil")
	case c.Zoom < 0 || c.Zoom > MaxZoom:
		return fmt.Errorf("zoom %d: must be 1 to %d", c.Zoom, MaxZoom)
	case c.Zoom > 1 && len(c.Tables) == 0:
		return fmt.Errorf("zoom %d needs tables, which place a photon within its pixel", c.Zoom)
	}
	err := checkElements(c.windows(), c.Rows*c.Zoom, c.Cols*c.Zoom)
	if err != nil {
		return fmt.Errorf("the image at zoom %d: %w; use a smaller zoom or fewer windows", c.Zoom, err)
	}
	return nil
}

// checkElements refuses an array of uint32 that the kernels cannot index with an int32.
func checkElements(planes, rows, cols int) error {
	n := planes * rows * cols
	if n <= math.MaxInt32 {
		return nil
	}
	return fmt.Errorf("%d×%d×%d elements need %.2f GiB, and must be fewer than 2^31", planes, rows, cols, gib(4*n))
}

func (c *config) makeAxes() (err error) {
	if c.spectrumAxis, err = c.newAxis(c.SpectrumBins); err != nil {
		return fmt.Errorf("the spectrum: %w", err)
	}
	if c.sliceAxis, err = c.newAxis(c.Slices); err == nil {
		err = checkElements(c.Slices, c.Rows, c.Cols)
	}
	if err != nil {
		return fmt.Errorf("the energy slices: %w", err)
	}
	return nil
}

func (c *config) newAxis(bins int) (axis.Axis[float64], error) {
	switch {
	case bins == 0:
		return axis.Axis[float64]{}, nil
	case bins > MaxBins:
		return axis.Axis[float64]{}, fmt.Errorf("%d bins: the most is %d", bins, MaxBins)
	}
	return axis.New[float64](bins, c.SpectrumRange[0], c.SpectrumRange[1])
}

func (c *config) pixels() int             { return c.Rows * c.Cols }
func (c *config) sensor() image.Rectangle { return image.Rect(0, 0, c.Cols, c.Rows) }

// windows counts the window that takes all, too.
func (c *config) windows() int { return max(len(c.Windows), 1) }

// energySize is the side of the square whose total is a cluster's energy.
func (c *config) energySize() int {
	if c.Core {
		return 3
	}
	return c.Format.Size
}

// valueOffset returns where in a record the value at dx, dy from the centre is, in bytes.
func (c *config) valueOffset(dx, dy int) int {
	f := c.Format
	toEnd := f.Size*f.Size - (f.Size/2+dy)*f.Size - (f.Size/2 + dx)
	return f.RecordSize() - toEnd*f.DType.Size()
}

func gib(bytes int) float64 { return float64(bytes) / (1 << 30) }

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }
