package photonflow_test

import (
	"context"
	"io"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/photonflow/photonflow"
	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/output"
)

func saveArray[T frame.Element](t *testing.T, values []T, shape ...int) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "array.npy")
	array, err := frame.Of(values, shape...)
	if err == nil {
		err = output.WriteFile(path, false, func(w io.Writer) error { return npy.Write(w, array) })
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func TestCorrectGivesKnownPhotons(t *testing.T) {
	var darks []photonflow.Input
	for _, word := range []uint16{0xC000 | 15000, 3000, 0x4000 | 14000} {
		darks = append(darks, photonflow.Path(saveArray(t, slices.Repeat([]uint16{word}, 2*4), 2, 1, 4)))
	}
	gain := saveArray(t, []float64{40, 40, 40, 40, -2, -2, -2, -2, -0.1, -0.1, -0.1, -0.1}, 3, 1, 4)
	data := saveArray(t, []uint16{
		3400, 0x4000 | 13000, 0xC000 | 14000, 0xC000,
		3810, 3000, 2990, 3400,
	}, 2, 1, 4)
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		var frames []int32
		got, err := photonflow.Correct(context.Background(), photonflow.Path(data), photonflow.CorrectOptions{
			Darks: darks, Gain: []string{gain}, PhotonEnergy: 10, Detector: detector.Jungfrau, Device: dev,
			OnFrames: func(made frame.Stack) error {
				values, err := frame.Data[int32](made.Array)
				frames = append(frames, values...)
				return err
			},
		})
		if err != nil {
			t.Fatal(err)
		}
		if want := []int32{1, 50, 1000, math.MaxInt32, 2, 0, 0, 1}; !slices.Equal(frames, want) || got.Frames != 2 {
			t.Errorf("%d frames are %v, want %v", got.Frames, frames, want)
		}
		image, _ := frame.Data[int64](got.Image)
		if want := []int64{3, 50, 1000, math.MaxInt64}; !slices.Equal(image, want) {
			t.Errorf("the image is %v, want %v", image, want)
		}
		if len(got.Warnings) != 1 || got.Warnings[0].Code != "saturated_pixels" {
			t.Errorf("warnings: %v", got.Warnings)
		}
	})
}
