package photon

import (
	"fmt"
	"unsafe"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/raw"
)

// Counts says what became of the clusters. Each is charged to the first cut that removes it, so the fields from
// Ignored to Kept add up to Clusters.
type Counts struct {
	Clusters       uint64
	Ignored        uint64
	OutsideROI     uint64
	Overlapping    uint64
	OutsideWindows uint64
	Kept           uint64
	OffSensor      uint64 // kept, but placed beyond the sensor's edge, and so left out of the image
}

func (c *Counts) add(more Counts) {
	c.Clusters += more.Clusters
	c.Ignored += more.Ignored
	c.OutsideROI += more.OutsideROI
	c.Overlapping += more.Overlapping
	c.OutsideWindows += more.OutsideWindows
	c.Kept += more.Kept
	c.OffSensor += more.OffSensor
}

// Counts returns the counts since the last Reset.
func (e *Engine) Counts() (Counts, error) {
	counts, err := readSum[Counts](e, countsSum, "")
	if err != nil {
		return Counts{}, err
	}
	return counts[0], nil
}

// Spectrum returns the energies of the clusters that pass every cut but the windows. NaN counts as above.
func (e *Engine) Spectrum() (cluster.Spectrum, error) {
	counts, err := readSum[uint64](e, spectrumSum, "SpectrumBins")
	if err != nil {
		return cluster.Spectrum{}, err
	}
	a, n := e.cfg.spectrumAxis, e.cfg.SpectrumBins
	return cluster.Spectrum{Lo: a.Lo, Hi: a.Hi, Counts: counts[:n:n], Below: counts[n], Above: counts[n+1]}, nil
}

// HitMap returns how often each pixel was the centre of a kept cluster.
func (e *Engine) HitMap() ([]uint64, error) { return readSum[uint64](e, hitsSum, "HitMap") }

// Image returns the kept photons by their position, as [window][Rows·Zoom][Cols·Zoom].
func (e *Engine) Image() ([]uint32, error) { return readSum[uint32](e, imageSum, "Zoom") }

// Offsets returns the kept clusters by their raw offsets, as [window][OffsetBins of x][OffsetBins of y].
// NewTable takes one window's part.
func (e *Engine) Offsets() ([]uint64, error) { return readSum[uint64](e, offsetsSum, "Offsets") }

// Moments returns the sums of the kept clusters at each centre.
func (e *Engine) Moments() (*Moments, error) {
	pixels, err := readSum[PixelMoments](e, momentsSum, "Moments")
	if err != nil {
		return nil, err
	}
	return &Moments{Rows: e.cfg.Rows, Cols: e.cfg.Cols, Pixels: pixels}, nil
}

// SliceSum returns a hit map of the spectrum's clusters whose energy lies in slices from to to-1.
func (e *Engine) SliceSum(from, to int) ([]uint64, error) {
	if e.cfg.Slices == 0 {
		return nil, errMadeWithout("Slices")
	}
	if from < 0 || from > to || to > e.cfg.Slices {
		return nil, fmt.Errorf("photon: slices %d:%d are not within 0:%d", from, to, e.cfg.Slices)
	}
	return read(e, 8*e.cfg.pixels(), func(dst []uint64) (finishRead, error) {
		return e.backend.sumSlices(from, to, dst)
	})
}

func errMadeWithout(option string) error {
	return fmt.Errorf("photon: the engine was made without Options.%s", option)
}

// readSum copies a sum, which is there only if that option is set.
func readSum[T any](e *Engine, s sum, option string) ([]T, error) {
	if e.cfg.bytes(s) == 0 {
		return nil, errMadeWithout(option)
	}
	return read(e, e.cfg.bytes(s), func(dst []T) (finishRead, error) { return e.backend.read(s, raw.Bytes(dst)) })
}

// read returns new memory that the back end has filled. Only start holds up Add.
func read[T any](e *Engine, bytes int, start func(dst []T) (finishRead, error)) ([]T, error) {
	memory, err := mapped(bytes)
	if err != nil {
		return nil, err
	}
	dst := raw.As[T](memory)
	e.readers.Lock()
	defer e.readers.Unlock()
	var finish finishRead
	err = e.locked(func() (err error) {
		finish, err = start(dst)
		return err
	})
	if err == nil {
		err = finish()
	}
	if err != nil {
		return nil, err
	}
	return dst, nil
}

// mapped returns n bytes of zeros. The system maps new memory when it is first written, which takes longer than a
// copy, so that is done here, before any lock is taken.
func mapped(n int) ([]byte, error) {
	buf, err := device.CPU().Alloc(n)
	if err != nil {
		return nil, err
	}
	memory := buf.Bytes()
	clear(memory)
	return memory, nil
}

func sizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }
