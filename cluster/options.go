package cluster

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/axis"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/steady"
	"github.com/photonflow/photonflow/internal/track"
)

// NoTracking as Options.Epoch keeps the pedestal as it was trained. Flags, Python and sidecars write it as 0.
const NoTracking = -1

// Placement says where a finder puts its records.
type Placement int

// The placements.
const (
	OnHost   Placement = iota
	OnDevice           // they stay on the GPU, for View.Records
	Nowhere            // none are made: only the counts, the hit map and the spectrum
	OnBoth             // they come to the host, and stay on the GPU too, for Batch.DeviceRecords
)

const (
	maxSpectrumBins = 1 << 20
	maxInFlight     = 64
	maxStreams      = 4
)

// Options are a finder's settings. A field left at zero takes its default.
type Options struct {
	Size           int         // of a cluster's side: 3 (the default), 5, 7 or 9
	DType          frame.DType // of its values: Int32 (the default), Int16, Float32 or Float64
	NSigma         float64     // the cut, in units of a pixel's noise; default 5
	PedestalWindow int         // frames in the pedestal's moving average: 2 to 40 000, default 1000
	Epoch          int         // frames between updates of the pedestal: NoTracking or 1 to 1024, default min(64, window/8)
	TrackNoise     bool        // update the noise too. It can run away; its use is to heal a pedestal trained on lit frames
	Mask           []uint8     // a byte for each pixel; those that are not 0 are ignored
	GainBits       bool        // the frames are JUNGFRAU's: count the pixels that left gain G0

	// The cures of an unsteady detector. A finder that trains itself trains with them.

	// CommonMode is the rows and columns of the blocks whose offset is taken from each frame. One that is larger than
	// the frame is cut to it, and zeros mean none.
	CommonMode [2]int
	Relock     bool // re-seat a pixel whose pedestal has jumped; it needs an epoch of 16 or more
	Negative   bool // signals go down from the pedestal; records still have them as positive values
	LitDarks   bool // the frames that Finder.Train gets have photons

	Spectrum      bool       // bin the clusters' totals, for Finder.Spectrum
	SpectrumBins  int        // default 2048, at most 2²⁰
	SpectrumRange [2]float64 // in ADU; default 0 to 8192

	// The rest changes where the results are and how fast they come, never what they are.

	Records   Placement
	Threads   int  // on the host; default all cores
	Streams   int  // steps with CUDA streams of their own; default 4: upload, search, gather and download. More are not used
	InFlight  int  // batches submitted and not yet collected, or viewed and not yet released: 1 to 64, default 4
	Batch     int  // frames in each batch that Find and Views submit; by default see Finder.BatchFor
	Timing    bool // measure the work, for Finder.Timing
	Reference bool // on the CPU, run the plain Go code that the fast paths are tested against
}

// config is checked Options with the defaults filled in.
type config struct {
	Options
	rows, cols int
	format     Format
	spectrum   axis.Axis[float64]
	cure       steady.Config
	surveyor   *steady.Surveyor
	blocks     int // of the common mode, that have unmasked pixels
}

func newConfig(rows, cols int, o Options) (*config, error) {
	if err := track.CheckShape(rows, cols); err != nil {
		return nil, err
	}
	o.Size, o.DType = cmp.Or(o.Size, 3), cmp.Or(o.DType, frame.Int32)
	o.NSigma = cmp.Or(o.NSigma, 5)
	o.PedestalWindow = cmp.Or(o.PedestalWindow, track.DefaultWindow)
	o.Epoch = cmp.Or(o.Epoch, track.DefaultEpoch(o.PedestalWindow))
	o.Mask, o.CommonMode = slices.Clone(o.Mask), steady.Clip(o.CommonMode, rows, cols)
	o.SpectrumBins = cmp.Or(o.SpectrumBins, 2048)
	o.SpectrumRange = cmp.Or(o.SpectrumRange, [2]float64{0, 8192})
	o.Threads = parallel.Threads(o.Threads)
	o.Streams = min(cmp.Or(o.Streams, maxStreams), maxStreams)
	o.InFlight = cmp.Or(o.InFlight, 4)

	c := &config{Options: o, rows: rows, cols: cols, format: Format{o.Size, o.DType}}
	var axisErr error
	if c.spectrum, axisErr = axis.New[float64](o.SpectrumBins, o.SpectrumRange[0], o.SpectrumRange[1]); axisErr != nil {
		axisErr = fmt.Errorf("spectrum: %w", axisErr)
	}
	c.cure = c.steady()
	err := cmp.Or(c.format.check(), track.CheckNSigma(o.NSigma), track.CheckWindow(o.PedestalWindow),
		track.CheckEpoch(c.epoch(), o.PedestalWindow), axisErr, c.check(), c.cure.Check())
	if err != nil {
		return nil, err
	}
	c.surveyor, c.blocks = steady.NewSurveyor(c.cure), c.cure.Blocks()
	return c, nil
}

func (c *config) check() error {
	switch maskErr := track.CheckMask(c.Mask, c.rows, c.cols); {
	case c.Size%2 == 0:
		return fmt.Errorf("cluster size %d: the finder has 3, 5, 7 and 9", c.Size)
	case maskErr != nil:
		return maskErr
	case c.SpectrumBins > maxSpectrumBins:
		return fmt.Errorf("spectrum: %d bins, and the most is %d", c.SpectrumBins, maxSpectrumBins)
	case c.Records < OnHost || c.Records > OnBoth:
		return fmt.Errorf("records: placement %d is not known", c.Records)
	case c.Streams < 1:
		return fmt.Errorf("%d streams: at least 1 is needed", c.Streams)
	case c.InFlight < 1 || c.InFlight > maxInFlight:
		return fmt.Errorf("%d batches in flight: must be 1 to %d", c.InFlight, maxInFlight)
	}
	return checkBatch(c.Batch)
}

func (c *config) steady() steady.Config {
	return steady.Config{
		Rows: c.rows, Cols: c.cols, Mask: c.Mask, GainBits: c.GainBits, Block: c.CommonMode, Negative: c.Negative, Relock: c.Relock,
		Window: c.PedestalWindow, Epoch: c.epoch(), TrackNoise: c.TrackNoise, Threads: c.Threads, Reference: c.Reference,
	}
}

func checkBatch(frames int) error {
	if frames < 0 {
		return fmt.Errorf("batch of %d frames: at least 1 is needed", frames)
	}
	return nil
}

func (c *config) pixels() int { return c.rows * c.cols }

// toHost reports whether the records are wanted on the host.
func (c *config) toHost() bool { return c.Records == OnHost || c.Records == OnBoth }

func (c *config) masked(pixel int) bool { return c.Mask != nil && c.Mask[pixel] != 0 }

// epoch is 0 for no tracking.
func (c *config) epoch() int {
	if c.Epoch == NoTracking {
		return 0
	}
	return c.Epoch
}

// spectrumSlot returns where a cluster with this total, in fixed point, is counted in sums.spectrum.
func (c *config) spectrumSlot(total int32) int {
	bin := c.spectrum.Bin(float64(total) / track.Scale)
	if bin < 0 {
		return c.spectrum.Bins - 1 - bin
	}
	return bin
}
