package source

import (
	"context"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
)

// FillLost gives the lost pixels of salvaged frames another value than 0.
type FillLost struct {
	frame.Source
	Value uint16
}

// Read implements frame.Source.
func (f FillLost) Read(ctx context.Context, into frame.Array) (frame.Stack, error) {
	frames, err := f.Source.Read(ctx, into)
	if err == nil && !frames.OnGPU() {
		Fill(frames, f.Value)
	}
	return frames, err
}

// Fill sets the lost pixels of uint16 frames on the host.
func Fill(frames frame.Stack, value uint16) {
	for i, parts := range frames.Lost {
		pixels, rows, cols := raw.As[uint16](frames.Bytes()), frames.Shape()[1], frames.Shape()[2]
		for _, r := range parts {
			for y := r.Min.Y; y < r.Max.Y; y++ {
				for x := r.Min.X; x < r.Max.X; x++ {
					pixels[(i*rows+y)*cols+x] = value
				}
			}
		}
	}
}
