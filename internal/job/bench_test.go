package job

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/source"
)

// BenchmarkPinnedToSum does the job of correct on JUNGFRAU frames in pinned memory. Plain uploads
// of the same frames take turns with it, and give the ceiling.
func BenchmarkPinnedToSum(b *testing.B) {
	const frames, rows, cols = 4096, 512, 1024
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	dev, ctx := gputest.Open(b), context.Background()
	pinned, err := frame.NewHost(dev, frame.Uint16, frames, rows, cols)
	must(err)
	defer pinned.Release()
	words := raw.As[uint16](pinned.Bytes())
	for i := range rows * cols {
		words[i] = []uint16{0x4000 | 12000, 3000}[min(rand.IntN(10), 1)] + uint16(rand.IntN(20))
	}
	for done := rows * cols; done < len(words); done *= 2 {
		copy(words[done:], words[:done])
	}
	planes := func(values ...float32) frame.Array {
		var all []float32
		for _, value := range values {
			all = append(all, slices.Repeat([]float32{value}, rows*cols)...)
		}
		array, _ := frame.Of(all, len(values), rows, cols)
		return array
	}
	spec := NewCorrect()
	spec.Pedestal, spec.Correction.Gain, spec.Correction.PhotonEnergy = "<pedestal>", "<gain>", 12.4
	runner, err := Open(ctx, spec, Hooks{
		OpenDevice: func(string) (*device.Device, error) { return dev, nil },
		Sources:    source.Opener{"<data>": source.OfArray("<data>", pinned)},
		Arrays:     map[string]frame.Array{"<pedestal>": planes(3000, 14000, 15000), "<gain>": planes(41, -1.4, -0.11)},
	})
	must(err)
	defer runner.Close()
	resident, err := dev.Alloc(pinned.ByteSize())
	must(err)
	defer resident.Release()

	var rate, ceiling float64
	for b.Loop() {
		start := time.Now()
		must(device.Copy(resident, 0, pinned.Buffer(), 0, pinned.ByteSize()))
		ceiling = max(ceiling, frames/time.Since(start).Seconds())
		summary, err := runner.Run(ctx, "<data>", nil)
		must(err)
		rate = max(rate, summary.FramesPerSecond)
	}
	b.ReportMetric(rate, "frames/s")
	b.ReportMetric(ceiling, "ceiling-frames/s")
}
