//go:build !race

package pipeline_test

import (
	"errors"
	"slices"
	"syscall"
	"testing"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/histogram"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/pedestal"
)

// One batch has over 2³² bytes and 2³¹ pixels. On the host its pages of zeros take no memory.
func TestFramesOver4GiB(t *testing.T) {
	if testing.Short() {
		t.Skip("reads 4 GiB twice")
	}
	const side, n = 400, 13_430
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		memory, err := syscall.Mmap(-1, 0, 2*n*side*side, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_NORESERVE)
		ok(t, err)
		defer func() { ok(t, syscall.Munmap(memory)) }()
		memory[len(memory)-2] = 200 // the last pixel of the last frame
		all, err := frame.FromBuffer(device.Wrap(memory), 0, frame.Uint16, n, side, side)
		ok(t, err)
		if dev.IsGPU() {
			all, err = all.To(dev)
			ok(t, err)
			defer all.Release()
		}
		stack, err1 := frame.NewStack(all, 0)
		ped, err2 := pedestal.FromArrays(make([]float64, side*side), slices.Repeat([]float64{100}, side*side), side, side, 1000, pedestal.Options{})
		f, err3 := cluster.NewFinder(dev, side, side, cluster.Options{Batch: n})
		h, err4 := histogram.New(dev, side, side, histogram.Options{Bins: 2, Range: [2]float64{100, 300}})
		ok(t, errors.Join(err1, err2, err3, err4))
		defer f.Close()
		defer h.Close()

		ok(t, f.SetPedestal(ped))
		found, err := f.Find(t.Context(), stack)
		ok(t, err)
		if first := slices.IndexFunc(found, func(c cluster.Clusters) bool { return c.Len() > 0 }); first != n-1 || found[first].Len() != 1 {
			t.Fatalf("the first cluster is in frame %d, want one in frame %d", first, n-1)
		}
		if x, y := found[n-1].XY(0); x != side-1 || y != side-1 || found[n-1].Sum(0) != 200 {
			t.Errorf("the cluster is at (%d, %d), with sum %v", x, y, found[n-1].Sum(0))
		}

		ok(t, h.Fill(all))
		counts, err1 := h.Pixel(side-1, side-1)
		outside, err2 := h.Outside()
		ok(t, errors.Join(err1, err2))
		if !slices.Equal(counts, []uint64{0, 1}) || outside.Below != n*side*side-1 {
			t.Errorf("the last pixel has %v, and %d values are below the range", counts, outside.Below)
		}
	})
}

// There are over 2³² counts. Only a GPU can be expected to have the room.
func TestCountsOver4GiB(t *testing.T) {
	const side, bins = 400, 27_000
	dev := gputest.Open(t)
	h, err := histogram.New(dev, side, side, histogram.Options{Bins: bins, Range: [2]float64{0, bins}, CountType: frame.Uint8})
	ok(t, err)
	defer h.Close()
	pixels, want := make([]uint16, side*side), make([]uint64, bins)
	for i := range pixels {
		pixels[i] = uint16(i % bins)
		want[i%bins]++
	}
	one, err := frame.Of(pixels, side, side)
	ok(t, err)
	ok(t, h.Fill(one))
	sum, err1 := h.Sum()
	last, err2 := h.Pixel(side-1, side-1)
	ok(t, errors.Join(err1, err2))
	if !slices.Equal(sum, want) || total(last) != 1 || last[pixels[len(pixels)-1]] != 1 {
		t.Errorf("%d values in all and %d in the last pixel, or some are in the wrong bin", total(sum), total(last))
	}
}
