package ops

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/tesseract"
)

func filled(value float32, rows, cols int) frame.Array {
	return must(frame.Of(slices.Repeat([]float32{value}, rows*cols), rows, cols))
}

// checkPlanted plants lone photons in flat frames, and wants exactly those back.
func checkPlanted(t *testing.T, client *tesseract.Client, seed uint64, n, rows, cols, size, room int) {
	r, level := rand.New(rand.NewPCG(seed, 0)), 1000+100*int(seed)
	pixels, area := slices.Repeat([]uint16{uint16(level)}, n*rows*cols), size*size
	counts, hits, spectrum := make([]uint32, n), make([]uint32, rows*cols), make([]uint32, 2048)
	frames, xs, ys, values := slices.Repeat([]int32{-1}, room), make([]uint16, room), make([]uint16, room), make([]float32, room*area)
	total, above := 0, uint32(0)
	for i := range n {
		for y := 0; y < rows && i%3 != 1; y += 10 {
			for x := r.IntN(10); x < cols; x += 10 + r.IntN(cols) {
				charge, p := 100+r.IntN(9000), y*cols+x
				pixels[i*rows*cols+p] += uint16(charge)
				counts[i]++
				hits[p]++
				if charge < 8192 {
					spectrum[charge/4]++
				} else {
					above++
				}
				if total < room {
					frames[total], xs[total], ys[total], values[total*area+area/2] = int32(i), uint16(x), uint16(y), float32(charge)
				}
				total++
			}
		}
	}
	got := fetched(client.Apply(t.Context(), tree{"frames": must(frame.Of(pixels, n, rows, cols)),
		"mean": filled(float32(level), rows, cols), "variance": filled(4, rows, cols), "size": size, "max_clusters": room}))
	same(t, "n_clusters", got["n_clusters"], []uint32{uint32(total)})
	same(t, "counts", got["counts"], counts)
	same(t, "hitmap", got["hitmap"], hits)
	same(t, "spectrum", got["spectrum"], spectrum)
	same(t, "below", got["below"], []uint32{0})
	same(t, "above", got["above"], []uint32{above})
	same(t, "frame", got["clusters.frame"], frames)
	same(t, "x", got["clusters.x"], xs)
	same(t, "y", got["clusters.y"], ys)
	same(t, "values", got["clusters.values"], values)
}

func TestFindKernels(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		client := local(t, dev, "find")
		for i, c := range []struct{ frames, size, room int }{{70, 3, 1000}, {70, 3, 17}, {5, 3, 1000}, {0, 3, 5}, {5, 3, 0}, {9, 9, 300}} {
			checkPlanted(t, client, uint64(i), c.frames, 23, 37, c.size, c.room)
		}
	})
}

func TestFindOverSeveralBatches(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		frames := 70 // a batch has 64, or 512 on a GPU
		if dev.IsGPU() {
			frames = 520
		}
		checkPlanted(t, local(t, dev, "find"), 1, frames, 400, 400, 3, 100*frames)
	})
}

func TestFindsAtOnce(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		client := local(t, dev, "find")
		var calls sync.WaitGroup
		for i := range 8 {
			calls.Go(func() {
				for range 3 {
					checkPlanted(t, client, uint64(i), 10, 23, 37, 3+i/6*2, 100)
				}
			})
		}
		calls.Wait()
	})
}

func TestHistogramKernel(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		const rows, cols, bins = 5, 7, 16
		client, r := local(t, dev, "histogram"), rand.New(rand.NewPCG(1, 0))
		for _, c := range []struct{ frames, mean int }{{300, 0}, {1, 0}, {0, 0}, {40, 20}, {40, 7}} {
			pixels, counts, below, above := make([]uint16, c.frames*rows*cols), make([]uint32, rows*cols*bins), uint32(0), uint32(0)
			for i := range pixels {
				pixels[i] = uint16(r.IntN(100))
				switch x := int(pixels[i]) - c.mean - 10; {
				case x < 0:
					below++
				case x >= 4*bins:
					above++
				default:
					counts[i%(rows*cols)*bins+x/4]++
				}
			}
			in := tree{"frames": must(frame.Of(pixels, c.frames, rows, cols)), "bins": bins, "lo": 10, "hi": 10 + 4*bins}
			if c.mean != 0 {
				in["mean"] = filled(float32(c.mean), rows, cols)
			}
			got := fetched(client.Apply(t.Context(), in))
			same(t, "counts", got["counts"], counts)
			same(t, "below", got["below"], []uint32{below})
			same(t, "above", got["above"], []uint32{above})
		}
	})
}
