package histogram_test

import (
	"fmt"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/histogram"
)

func Example() {
	h, err := histogram.New(device.CPU(), 1, 2, histogram.Options{Bins: 4, Range: [2]float64{0, 40}})
	if err != nil {
		panic(err)
	}
	defer h.Close()

	frames, _ := frame.Of([]uint16{5, 25, 8, 31, 12, 99}, 3, 1, 2) // three frames of 1×2 pixels
	if err := h.Fill(frames); err != nil {
		panic(err)
	}
	left, _ := h.Pixel(0, 0)
	right, _ := h.Pixel(1, 0)
	outside, _ := h.Outside()
	fmt.Println(left, right, outside.Above)
	// Output: [2 1 0 0] [0 0 1 1] 1
}
