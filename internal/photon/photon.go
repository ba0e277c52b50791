// Package photon turns cluster records into photons: it corrects their gain, cuts them, places each within its
// pixel, and counts them in spectra and images. It also has the arithmetic that makes gain maps and position tables.
//
// The results are the same on the CPU and on a GPU, however the frames are batched. docs/positions.md defines them.
package photon

import (
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/fault"
	"github.com/photonflow/photonflow/internal/stage"
)

// PixelSteps is the length of a pixel, in the unit of positions.
const PixelSteps = 1 << 16

// middle is the position of a photon that no table places.
const middle = PixelSteps / 2

// Photon is what the engine makes of one cluster.
type Photon struct {
	// X and Y are in 1/PixelSteps pixel from the low edge of the centre pixel. They may lie in a pixel next to it.
	// A cluster that a cut removed has the pixel's middle.
	X, Y   int32
	Energy float32
	Window int32 // -1 if a cut removed the cluster
}

// A CentreError is a record whose centre is not on the sensor.
type CentreError struct {
	Frame      int // within the batch
	X, Y       int
	Rows, Cols int
}

func (e *CentreError) Error() string {
	return fmt.Sprintf("a cluster has its centre at x %d, y %d, outside the sensor's %d rows and %d columns",
		e.X, e.Y, e.Rows, e.Cols)
}

var errClosed = fmt.Errorf("photon: engine %w", device.ErrReleased)

// Engine keeps the sums of a run, in the memory of one device. Add is for one goroutine at a time. The other methods
// may be called from any, also during a run: they see the sums as they are between two calls of Add.
type Engine struct {
	cfg     *config
	dev     *device.Device
	backend backend
	name    string

	// readers is held through a whole read, so that mu can be let go before a GPU's copy is downloaded.
	// Whoever needs both takes readers first.
	readers sync.Mutex
	mu      sync.Mutex
	err     error // once set, every call returns it
}

// New returns an engine with empty sums. It does not take over dev: close both.
func New(dev *device.Device, opt Options) (*Engine, error) {
	cfg, err := newConfig(opt)
	if err != nil {
		return nil, err
	}
	if err := checkMemory(cfg, dev); err != nil {
		return nil, err
	}
	b, err := newBackend(cfg, dev)
	if err != nil {
		return nil, err
	}
	return &Engine{cfg: cfg, dev: dev, backend: b, name: b.name()}, nil
}

// Add counts the clusters of some frames. Records is uint8 of shape (n, RecordSize), on the host or on the engine's
// GPU, and may be reused when Add returns. Counts has the number of clusters in each frame. Photons is nil, or has
// n entries to fill.
//
// Records whose centre is outside the sensor take no part in anything. Add counts the others, and returns a
// *CentreError for the first.
func (e *Engine) Add(records frame.Array, counts []int, photons []Photon) error {
	if err := e.checkBatch(records, counts, photons); err != nil {
		return err
	}
	var strays bool
	err := e.locked(func() (err error) {
		if records.Size() > 0 {
			strays, err = e.backend.add(records, counts, photons)
		}
		return err
	})
	if err == nil && strays {
		return e.firstStray(records, counts)
	}
	return err
}

func (e *Engine) checkBatch(records frame.Array, counts []int, photons []Photon) error {
	if err := records.Err(); err != nil {
		return err
	}
	shape, size := records.Shape(), e.cfg.Format.RecordSize()
	switch {
	case records.DType() != frame.Uint8 || len(shape) != 2 || shape[1] != size:
		return fmt.Errorf("photon: the records are %v, want uint8 [n %d]", records, size)
	case shape[0] > math.MaxInt32:
		return fmt.Errorf("photon: %d records in one batch: must be fewer than 2^31", shape[0])
	case records.OnGPU() && !stage.Resident(e.dev, records):
		return fmt.Errorf("photon: the records are on %v, and the engine is on %v", records.Buffer().GPU(), e.dev)
	case photons != nil && len(photons) != shape[0]:
		return fmt.Errorf("photon: room for %d photons, and there are %d records", len(photons), shape[0])
	}
	total := 0
	for i, n := range counts {
		if n < 0 || n > shape[0] {
			return fmt.Errorf("photon: frame %d has %d clusters, and there are %d records", i, n, shape[0])
		}
		total += n
	}
	if total != shape[0] {
		return fmt.Errorf("photon: the frames have %d clusters, and there are %d records", total, shape[0])
	}
	return nil
}

// firstStray finds the record for a CentreError. The back ends only tell that there is one, which costs them nothing.
func (e *Engine) firstStray(records frame.Array, counts []int) error {
	host, err := records.To(device.CPU())
	if err != nil {
		return err
	}
	defer host.Release()
	all := cluster.Clusters{Format: e.cfg.Format, Records: host.Bytes()}
	first := 0
	for f, n := range counts {
		for i := first; i < first+n; i++ {
			if x, y := all.XY(i); x >= e.cfg.Cols || y >= e.cfg.Rows {
				return &CentreError{Frame: f, X: x, Y: y, Rows: e.cfg.Rows, Cols: e.cfg.Cols}
			}
		}
		first += n
	}
	return errors.New("photon: the records changed while they were counted")
}

// Reset clears all the sums but the slices.
func (e *Engine) Reset() error {
	return e.clear(countsSum, spectrumSum, hitsSum, imageSum, offsetsSum, momentsSum)
}

// ResetSlices clears the slices.
func (e *Engine) ResetSlices() error { return e.clear(slicesSum) }

func (e *Engine) clear(sums ...sum) error {
	return e.locked(func() error {
		for _, s := range sums {
			if err := e.backend.clear(s); err != nil {
				return err
			}
		}
		return nil
	})
}

// Backend names the code that does the work: "reference", "go", "avx2" or "cuda".
func (e *Engine) Backend() string { return e.name }

// Close frees the engine's memory. A second call does nothing.
func (e *Engine) Close() error {
	e.readers.Lock()
	defer e.readers.Unlock()
	e.mu.Lock()
	defer e.mu.Unlock()
	if !errors.Is(e.err, errClosed) {
		e.err = errClosed
		e.backend.close()
	}
	return nil
}

// locked calls the back end. A failure or a panic there leaves the sums in doubt, so it ends the engine's use.
func (e *Engine) locked(do func() error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.err != nil {
		return e.err
	}
	if err := fault.Catch(do); err != nil {
		e.err = fmt.Errorf("photon: %w", err)
	}
	return e.err
}
