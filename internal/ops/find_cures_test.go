package ops

import (
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
)

// Each row shifts in each frame, one pixel jumps in the first epoch, and one photon goes down.
func TestFindTakesTheCures(t *testing.T) {
	const frames, rows, cols, epoch = 48, 6, 40, 16
	const jumper, photon = 2*cols + 5, 4*cols + 30
	pixels := make([]uint16, frames*rows*cols)
	for i := range pixels {
		f, y, x := i/(rows*cols), i/cols%rows, i%cols
		pixels[i] = uint16(5000 + 100*((3*f+y)%7) + 4*((f+x+y)%3-1))
		if y*cols+x == jumper {
			pixels[i] -= 700
		}
	}
	pixels[40*rows*cols+photon] -= 900
	hits := make([]uint32, rows*cols)
	hits[jumper], hits[photon] = epoch, 1

	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		got := fetched(local(t, dev, "find").Apply(t.Context(), tree{
			"frames": must(frame.Of(pixels, frames, rows, cols)),
			"mean":   filled(5000, rows, cols), "variance": filled(16, rows, cols), "epoch": epoch,
			"common_mode": "rows", "relock": true, "negative": true,
		}))
		same(t, "hitmap", got["hitmap"], hits)
	})
}
