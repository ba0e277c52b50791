package gains

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/geometry"
	"github.com/photonflow/photonflow/internal/stage"
)

// Options say what frames are converted to.
type Options struct {
	DType frame.DType // Int16, Int32 or Float32
	// Unit is the keV that a value of 1 stands for: the energy of a photon. 0 is 1.
	Unit float64
	// Sum is how many frames are added to give one. 0 is 1.
	Sum int
	// Layout is nil to leave the pixels as they were read.
	Layout *geometry.Layout
	// Frames asks for the converted frames on the host, and Resident for them on the device.
	Frames, Resident bool
	// Image asks for their sum.
	Image   bool
	Threads int
}

// The limits of Options.Unit, within which no result can leave the range of float32.
const (
	MinUnit = 1e-6
	MaxUnit = 1e6
)

// A Converter converts the frames of one run after another. Counts and the methods of the image may
// be called from any goroutine.
type Converter struct {
	opt              Options
	rawRows, rawCols int
	rows, cols       int // of the output
	codes            bool

	mu      sync.Mutex
	backend backend
	outputs *stage.Pool // nil if no frames are asked for

	made   int    // frames of output so far
	open   int    // raw frames in the sum that is under way
	number uint64 // of the first of those

	frames int // raw ones so far
	cut    cut
}

// A step is the work on some raw frames.
type step struct {
	raw frame.Array // the zero Array if there are none
	n   int
	// open raw frames are in the sum under way. With flush, the step ends that sum, however short it is.
	open  int
	flush bool
	// The step makes count frames of output, of which the first has that index. They go into out, unless that is nil.
	index, count int
	out          *device.Buffer
}

// A backend does steps in the order in which it gets them.
type backend interface {
	name() string
	setTable(*table) error
	// start begins a step, and returns a function that waits for its end.
	start(step) (wait func() error, err error)
	read(image []float64) error
	write(image []float64) error
	counts() (Counts, error)
	reset() error
	close()
}

// New returns a converter that works on dev. It does not keep cal.
func New(dev *device.Device, cal *Calibration, opt Options) (*Converter, error) {
	return newConverter(dev, cal, opt, true)
}

func newConverter(dev *device.Device, cal *Calibration, opt Options, vector bool) (_ *Converter, err error) {
	opt.Unit, opt.Sum = cmp.Or(opt.Unit, 1), max(opt.Sum, 1)
	if !(opt.Unit >= MinUnit && opt.Unit <= MaxUnit) {
		return nil, fmt.Errorf("gains: a photon of %v keV: want %v to %v", opt.Unit, MinUnit, MaxUnit)
	}
	if err := cal.check(); err != nil {
		return nil, err
	}
	c := &Converter{opt: opt, rawRows: cal.Rows, rawCols: cal.Cols, rows: cal.Rows, cols: cal.Cols, codes: cal.Codes}
	if opt.Layout != nil {
		c.rows, c.cols = opt.Layout.Rows, opt.Layout.Cols
	}
	switch pixels := cal.Rows * cal.Cols; {
	case opt.DType != frame.Int16 && opt.DType != frame.Int32 && opt.DType != frame.Float32:
		return nil, fmt.Errorf("gains: frames cannot be converted to %v", opt.DType)
	case dev.IsGPU():
		c.backend, err = newCUDA(dev, pixels, opt)
	case opt.DType == frame.Int16:
		c.backend = newCPU[int16, int32](pixels, opt, vector)
	case opt.DType == frame.Int32:
		c.backend = newCPU[int32, int32](pixels, opt, vector)
	default:
		c.backend = newCPU[float32, float32](pixels, opt, vector)
	}
	if err != nil {
		return nil, err
	}
	switch {
	case opt.Resident:
		c.outputs = stage.NewPool(dev.Alloc)
	case opt.Frames:
		c.outputs = stage.NewPool(dev.AllocHost)
	}
	if err := c.SetCalibration(cal); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Shape returns that of a converted frame.
func (c *Converter) Shape() (rows, cols int) { return c.rows, c.cols }

// Backend returns "cuda", "avx2" or "go".
func (c *Converter) Backend() string { return c.backend.name() }

// SetCalibration takes another for the frames to come.
func (c *Converter) SetCalibration(cal *Calibration) error {
	if cal.Rows != c.rawRows || cal.Cols != c.rawCols || cal.Codes != c.codes {
		return fmt.Errorf("gains: the calibration is for other frames than those of %d×%d pixels", c.rawRows, c.rawCols)
	}
	if err := cal.check(); err != nil {
		return err
	}
	t := cal.table(c.opt.Unit, c.opt.Threads)
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.backend.setTable(t)
}

// A Pending waits for converted frames, which the caller releases. A sum has the number of its first frame. If no
// frames were asked for, the stack has only their numbers. It must be called exactly once.
type Pending func() (frame.Stack, error)

// Submit starts on raw frames that are on the device. They must stay valid until the result has been waited for.
func (c *Converter) Submit(raw frame.Stack) (Pending, error) {
	if err := raw.Check(frame.Uint16, c.rawRows, c.rawCols); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s := step{raw: raw.Array, n: raw.Len(), open: c.open}
	c.frames += raw.Len()
	var numbers []uint64
	for _, number := range raw.Numbers {
		if c.open == 0 {
			c.number = number
		}
		c.open = (c.open + 1) % c.opt.Sum
		if c.open == 0 {
			numbers = append(numbers, c.number)
		}
	}
	return c.start(s, numbers)
}

// Flush ends the sum that is under way, and returns how many frames it has. With none, it gives no frame.
func (c *Converter) Flush() (_ Pending, frames int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open == 0 {
		return func() (frame.Stack, error) { return frame.Stack{}, nil }, 0, nil
	}
	s := step{open: c.open, flush: true}
	c.open = 0
	pending, err := c.start(s, []uint64{c.number})
	return pending, s.open, err
}

func (c *Converter) start(s step, numbers []uint64) (_ Pending, err error) {
	s.index, s.count = c.made, len(numbers)
	c.made += s.count
	made := frame.Stack{Numbers: numbers}
	if c.outputs != nil && s.count > 0 {
		if s.out, err = c.outputs.Get(s.count*c.rows*c.cols*c.opt.DType.Size(), nil); err != nil {
			return nil, err
		}
		if made.Array, err = frame.FromBuffer(s.out, 0, c.opt.DType, s.count, c.rows, c.cols); err != nil {
			s.out.Release()
			return nil, err
		}
	}
	wait, err := c.backend.start(s)
	if err != nil {
		made.Release()
		return nil, err
	}
	return func() (frame.Stack, error) {
		if err := wait(); err != nil {
			made.Release()
			return frame.Stack{}, err
		}
		return made, nil
	}, nil
}

// Counts returns those of the frames so far.
func (c *Converter) Counts() (Counts, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.backend.counts()
}

// Reset gets ready for another run.
func (c *Converter) Reset() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.made, c.open, c.frames, c.cut = 0, 0, 0, cut{}
	return c.backend.reset()
}

// Close frees the converter. Frames that it has given stay valid.
func (c *Converter) Close() {
	c.backend.close()
	c.outputs.Close()
}
