package photon

import (
	"errors"
	"fmt"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/memory"
)

// A backend keeps the sums and adds to them. The Engine checks all arguments, and makes one call at a time.
type backend interface {
	name() string
	// add counts one or more records. It reports whether any is a stray: one with its centre outside the sensor.
	add(records frame.Array, counts []int, photons []Photon) (strays bool, err error)
	// read starts to copy a sum.
	read(s sum, dst []byte) (finishRead, error)
	// sumSlices starts to add up slices from to to-1 in dst, which is all zeros.
	sumSlices(from, to int, dst []uint64) (finishRead, error)
	// clear zeroes a sum. The image and the hit map are always cleared together.
	clear(s sum) error
	close()
}

// finishRead returns when a read is complete. It may run beside add and clear, but not beside another read.
type finishRead func() error

func finished() error { return nil }

func newBackend(c *config, dev *device.Device) (backend, error) {
	switch {
	case dev.IsGPU() && c.Reference:
		return nil, errors.New("photon: the reference code runs on the CPU only")
	case dev.IsGPU():
		return newCUDA(c, dev)
	case c.Reference:
		return newReference(c)
	}
	return newCPU(c)
}

// A sum is one of the arrays that grow with each batch.
type sum int

const (
	countsSum   sum = iota // Counts
	spectrumSum            // uint64: the bins, then below, then above
	hitsSum                // uint64 [row][col]
	imageSum               // uint32 [window][row·zoom][col·zoom]
	offsetsSum             // uint64 [window][x bin][y bin]
	momentsSum             // PixelMoments [row][col]
	slicesSum              // uint32 [slice][row][col]
	sumCount
)

// bytes returns the size of a sum, which is 0 if the options do not ask for it.
func (c *config) bytes(s sum) int {
	switch {
	case s == countsSum:
		return sizeOf[Counts]()
	case s == spectrumSum && c.SpectrumBins > 0:
		return 8 * (c.SpectrumBins + 2)
	case s == hitsSum && c.HitMap:
		return 8 * c.pixels()
	case s == imageSum:
		return 4 * c.windows() * c.pixels() * c.Zoom * c.Zoom
	case s == offsetsSum && c.Offsets:
		return 8 * c.windows() * OffsetBins * OffsetBins
	case s == momentsSum && c.Moments:
		return sizeOf[PixelMoments]() * c.pixels()
	case s == slicesSum:
		return 4 * c.Slices * c.pixels()
	}
	return 0
}

// readBytes returns the size of the largest copy that a reader makes.
func (c *config) readBytes() int {
	most := 8 * c.pixels() * min(c.Slices, 1)
	for s := range slicesSum {
		most = max(most, c.bytes(s))
	}
	return most
}

// checkMemory makes sure that the sums fit, and a copy of the largest beside them.
func checkMemory(c *config, dev *device.Device) error {
	need := c.readBytes()
	for s := range sumCount {
		need += c.bytes(s)
	}
	if !dev.IsGPU() {
		need += cpuExtraBytes(c)
		err := memory.Check(need, "the images and sums of %d×%d pixels", c.Rows, c.Cols)
		if err != nil {
			return fmt.Errorf("%w; use a smaller zoom or fewer windows", err)
		}
		return nil
	}
	need += cudaExtraBytes(c)
	free, err := dev.FreeMemory()
	if err != nil || need <= free {
		return err
	}
	return fmt.Errorf("%w on %s: the images and sums of %d×%d pixels need %.2f GiB, and %.2f GiB are free; "+
		"use a smaller zoom or fewer windows", device.ErrOutOfMemory, dev.Info().ID, c.Rows, c.Cols, gib(need), gib(free))
}
