package histogram

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/axis"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/internal/steady"
	"github.com/photonflow/photonflow/internal/track"
	"github.com/photonflow/photonflow/pedestal"
)

// NoTracking as Options.Epoch keeps the pedestal as it was trained. Flags, Python and sidecars write it as 0.
const NoTracking = -1

// MaxBins is the most bins that an axis may have.
const MaxBins = 65536

// Options are a histogram's settings. Bins and Range are needed; any other field left at zero takes its default.
type Options struct {
	Bins      int
	Range     [2]float64  // from the low edge of the first bin to the high edge of the last, which is outside it
	DType     frame.DType // of the frames: Uint16 (the default), Float32 or Float64
	CountType frame.DType // Uint8, Uint16, Uint32 (the default) or Uint64. Counts stop at their maximum
	Mask      []uint8     // a byte for each pixel; those that are not 0 are ignored

	// Pedestal, if set, is subtracted from the frames, which must be Uint16. The histogram tracks a copy of it.
	Pedestal       *pedestal.Pedestal
	NSigma         float64 // a sample within this many times the noise is quiet, and moves the pedestal; default 3
	PedestalWindow int     // frames in the pedestal's moving average: 2 to 40 000, default the pedestal's own
	Epoch          int     // frames between updates of the pedestal: NoTracking or 1 to 1024, default min(64, window/8)
	// CommonMode and Negative are as in cluster.Options, and need a pedestal. Offsets are measured from the trained one.
	CommonMode [2]int
	Negative   bool

	// The rest changes how fast the counts come, never what they are.

	Threads   int  // on the host; default all cores
	Batch     int  // frames that small fills collect before they are counted; default about 160 MB
	Timing    bool // measure the work, for Histogram.Timing
	Reference bool // on the CPU, run the plain Go code that the fast paths are tested against
}

// config is checked Options with the defaults filled in.
type config struct {
	Options
	rows, cols int
	subtract   bool // a pedestal
	cure       steady.Config
	axis32     axis.Axis[float32] // for Uint16 and Float32 frames
	axis64     axis.Axis[float64] // for Float64 frames
}

func newConfig(rows, cols int, o Options) (*config, error) {
	if err := track.CheckShape(rows, cols); err != nil {
		return nil, err
	}
	o.DType, o.CountType = cmp.Or(o.DType, frame.Uint16), cmp.Or(o.CountType, frame.Uint32)
	o.Mask = slices.Clone(o.Mask)
	o.NSigma, o.Threads = cmp.Or(o.NSigma, 3), parallel.Threads(o.Threads)
	c := &config{rows: rows, cols: cols, subtract: o.Pedestal != nil}
	if c.subtract {
		o.PedestalWindow, o.Pedestal = cmp.Or(o.PedestalWindow, o.Pedestal.Window()), nil
	}
	o.PedestalWindow = cmp.Or(o.PedestalWindow, track.DefaultWindow)
	o.Epoch = cmp.Or(o.Epoch, track.DefaultEpoch(o.PedestalWindow))
	c.Options = o
	c.cure = steady.Config{
		Rows: rows, Cols: cols, Mask: o.Mask, Block: o.CommonMode, Negative: o.Negative, Threads: o.Threads, Reference: o.Reference,
	}

	var axisErr error
	if o.DType == frame.Float64 {
		c.axis64, axisErr = axis.New[float64](o.Bins, o.Range[0], o.Range[1])
	} else {
		c.axis32, axisErr = axis.New[float32](o.Bins, o.Range[0], o.Range[1])
	}
	if err := cmp.Or(c.check(), axisErr, track.CheckNSigma(o.NSigma), track.CheckWindow(o.PedestalWindow)); err != nil {
		return nil, err
	}
	c.Batch = cmp.Or(c.Batch, 8*stage.BatchFrames(c.frameBytes()))
	if o.Epoch == NoTracking {
		return c, nil
	}
	return c, track.CheckEpoch(o.Epoch, o.PedestalWindow)
}

func (c *config) check() error {
	const mostBatch = 1 << 20
	switch maskErr := track.CheckMask(c.Mask, c.rows, c.cols); {
	case !slices.Contains([]frame.DType{frame.Uint16, frame.Float32, frame.Float64}, c.DType):
		return fmt.Errorf("frames of type %v: want uint16, float32 or float64", c.DType)
	case !isCountType(c.CountType):
		return fmt.Errorf("counts of type %v: want uint8, uint16, uint32 or uint64", c.CountType)
	case c.Bins < 1 || c.Bins > MaxBins:
		return fmt.Errorf("%d bins: must be 1 to %d", c.Bins, MaxBins)
	case maskErr != nil:
		return maskErr
	case c.subtract && c.DType != frame.Uint16:
		return fmt.Errorf("a pedestal is subtracted from uint16 frames only, and these are %v", c.DType)
	case c.cure.Rewrites() && !c.subtract:
		return errors.New("correcting the common mode or the sign needs a pedestal")
	case c.Batch < 0 || c.Batch > mostBatch:
		return fmt.Errorf("batch of %d frames: must be 1 to %d", c.Batch, mostBatch)
	}
	return c.cure.Check()
}

func isCountType(t frame.DType) bool { return t >= frame.Uint8 && t <= frame.Uint64 }

func (c *config) pixels() int     { return c.rows * c.cols }
func (c *config) frameBytes() int { return c.pixels() * c.DType.Size() }

// pixelBytes is the size of one pixel's counts.
func (c *config) pixelBytes() int { return c.Bins * c.CountType.Size() }

func (c *config) masked(pixel int) bool { return c.Mask != nil && c.Mask[pixel] != 0 }

// epoch is 0 unless a pedestal is tracked.
func (c *config) epoch() int {
	if !c.subtract || c.Epoch == NoTracking {
		return 0
	}
	return c.Epoch
}
