package cluster_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/pedestal"
)

// The answers in this file were worked out from the definition, for a pedestal of 1000 and a noise of 10.

type photon struct {
	X, Y   int
	Values []float64
}

func photons(c cluster.Clusters) (all []photon) {
	for i := range c.Len() {
		var p photon
		p.X, p.Y = c.XY(i)
		for k := range c.Size * c.Size {
			p.Values = append(p.Values, c.Value(i, k))
		}
		all = append(all, p)
	}
	return all
}

func TestKernelKnownClusters(t *testing.T) {
	type pixel struct{ x, y, adu int }
	ring := func(adu int) (p []pixel) {
		for i := range 9 {
			p = append(p, pixel{2 + i%3, 1 + i/3, adu})
		}
		return p
	}
	for _, c := range []struct {
		name   string
		pixels []pixel
		masked []int
		want   []photon
	}{
		{"at the cut", []pixel{{3, 2, 50}}, nil, nil},
		{"over the cut", []pixel{{3, 2, 51}, {4, 1, -7}}, nil, []photon{{3, 2, []float64{0, 0, -7, 0, 51, 0, 0, 0, 0}}}},
		{"sum at the cut", append(ring(16), pixel{3, 2, 22}), nil, nil},
		{"sum over the cut", append(ring(16), pixel{3, 2, 23}), nil, []photon{{3, 2, []float64{16, 16, 16, 16, 23, 16, 16, 16, 16}}}},
		{"corners", []pixel{{0, 0, 300}, {1, 1, 20}, {6, 4, 90}}, nil, []photon{
			{0, 0, []float64{0, 0, 0, 0, 300, 0, 0, 0, 20}}, {6, 4, []float64{0, 0, 0, 0, 90, 0, 0, 0, 0}}}},
		{"rows do not wrap", []pixel{{6, 1, 100}, {0, 2, 200}}, nil, []photon{
			{6, 1, []float64{0, 0, 0, 0, 100, 0, 0, 0, 0}}, {0, 2, []float64{0, 0, 0, 0, 200, 0, 0, 0, 0}}}},
		{"tie", []pixel{{3, 3, 80}, {4, 3, 80}}, nil, []photon{
			{3, 3, []float64{0, 0, 0, 0, 80, 80, 0, 0, 0}}, {4, 3, []float64{0, 0, 0, 80, 80, 0, 0, 0, 0}}}},
		{"masked neighbour", []pixel{{3, 3, 80}, {4, 3, 900}}, []int{3*7 + 4}, []photon{{3, 3, []float64{0, 0, 0, 0, 80, 0, 0, 0, 0}}}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := flatScene(5, 7, 1)
			for _, p := range c.pixels {
				*s.at(0, p.x, p.y) = uint16(1000 + p.adu)
			}
			eachBackend(t, func(t *testing.T, dev *device.Device, opt cluster.Options) {
				opt.Mask = make([]uint8, s.pixels())
				for _, i := range c.masked {
					opt.Mask[i] = 1
				}
				if diff := cmp.Diff(c.want, photons(s.run(t, dev, opt).Found[0])); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
			})
		})
	}
}

func TestKernelRoundsAndSaturates(t *testing.T) {
	mean := []float64{1000.5, 999.5, 1000.25, 60000, 0, 1000.75, 1002.5, 997.5, 1000}
	data := []uint16{1000, 1000, 1000, 0, 65535, 1000, 1000, 1000, 1000}
	exact := []float64{-0.5, 0.5, -0.25, -60000, 65535, -0.75, -2.5, 2.5, 0}
	for dtype, want := range map[frame.DType][]float64{
		frame.Int32:   {-1, 1, 0, -60000, 65535, -1, -3, 3, 0},
		frame.Int16:   {-1, 1, 0, -32768, 32767, -1, -3, 3, 0},
		frame.Float32: exact, frame.Float64: exact,
	} {
		t.Run(dtype.String(), func(t *testing.T) {
			eachBackend(t, func(t *testing.T, dev *device.Device, opt cluster.Options) {
				opt.DType, opt.Spectrum, opt.SpectrumBins = dtype, true, 8192
				f := flatScene(3, 3, 0).finder(t, dev, opt)
				ok(t, f.SetPedestal(must(pedestal.FromArrays(mean, slices.Repeat([]float64{100}, 9), 3, 3, 1000, pedestal.Options{}))))
				found := must(f.Find(t.Context(), must(frame.StackOf(data, 3, 3, 0))))
				if diff := cmp.Diff([]photon{{1, 1, want}}, photons(found[0])); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
				if n := must(f.Stats()).SaturatedValues; n != map[frame.DType]int{frame.Int16: 2}[dtype] {
					t.Errorf("%d saturated values", n)
				}
				if must(f.Spectrum()).Counts[5534] != 1 {
					t.Error("the spectrum does not have the unrounded total, 5534")
				}
			})
		})
	}
}

// Neighbours that differ by less than a float32 can tell at 4655 ADU must not give each device its own answer.
func TestKernelNearTies(t *testing.T) {
	play := func(t *testing.T, dev *device.Device, opt cluster.Options) (found [][]photon) {
		f := flatScene(1, 2, 0).finder(t, dev, opt)
		for step := range 400 {
			mean := []float64{4654.6170, 4654.6170 + 0.0002*float64(step-200)}
			ok(t, f.SetPedestal(must(pedestal.FromArrays(mean, []float64{100, 100}, 1, 2, 1000, pedestal.Options{}))))
			found = append(found, photons(must(f.Find(t.Context(), must(frame.StackOf([]uint16{5293, 5293}, 1, 2, 0))))[0]))
		}
		return found
	}
	want := play(t, device.CPU(), cluster.Options{Reference: true})
	if first, last := want[0], want[399]; len(first) != 1 || first[0].X != 1 || len(want[200]) != 2 || len(last) != 1 || last[0].X != 0 {
		t.Errorf("from %v through %v to %v, want the right pixel, both, and the left", first, want[200], last)
	}
	eachBackend(t, func(t *testing.T, dev *device.Device, opt cluster.Options) {
		if diff := cmp.Diff(want, play(t, dev, opt)); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
}

func TestNSigmaMayComeBeforeThePedestal(t *testing.T) {
	s := flatScene(40, 8, 1)
	for y := 0; y < s.rows; y += 4 {
		*s.at(0, 1, y), *s.at(0, 5, y) = 1031, 1030
	}
	eachBackend(t, func(t *testing.T, dev *device.Device, opt cluster.Options) {
		opt.Threads = 4
		f := must(cluster.NewFinder(dev, s.rows, s.cols, opt))
		defer f.Close()
		ok(t, f.SetNSigma(3))
		ok(t, f.Train(t.Context(), must(frame.StackOf(s.dark, s.rows, s.cols, 0))))
		if n := must(f.Find(t.Context(), s.stack()))[0].Len(); n != 10 {
			t.Errorf("%d clusters, want the 10 over 3 sigma", n)
		}
	})
}

func TestKernelFoldsAtTheEndOfAnEpoch(t *testing.T) {
	s := flatScene(1, 1, 0)
	s.data = []uint16{1008, 1008, 1500, 900, 1008} // two quiet, one lit, one too low; the last opens the next epoch
	eachBackend(t, func(t *testing.T, dev *device.Device, opt cluster.Options) {
		opt.PedestalWindow, opt.Epoch, opt.TrackNoise = 16, 4, true
		f := s.finder(t, dev, opt)
		for i, want := range []float64{1000, 1000, 1000, 1001, 1001} {
			must(f.Find(t.Context(), must(s.stack().Slice(i, i+1))))
			mean, noise, err := f.Tracked()
			ok(t, err)
			// The variance becomes 100 + (128 - 200)/16 - 1.
			if variance := noise[0] * noise[0]; mean[0] != want || want == 1001 && (variance < 94.4999 || variance > 94.5001) {
				t.Fatalf("after frame %d: mean %v and variance %v", i, mean[0], variance)
			}
		}
		if trained := must(f.Pedestal().Mean()); trained[0] != 1000 {
			t.Errorf("tracking changed the trained mean to %v", trained[0])
		}
	})
}

func TestKernelEveryPixelACentre(t *testing.T) {
	s := flatScene(37, 530, 3)
	for i := range s.data {
		s.data[i] = 1100
	}
	eachBackend(t, func(t *testing.T, dev *device.Device, opt cluster.Options) {
		for _, opt.Size = range []int{3, 9} {
			for _, c := range s.run(t, dev, opt).Found {
				if c.Len() != s.pixels() {
					t.Fatalf("size %d: %d clusters of %d pixels", opt.Size, c.Len(), s.pixels())
				}
				for i := range c.Len() {
					x, y := c.XY(i)
					inside := func(at, n int) int { return min(at+opt.Size/2, n-1) - max(at-opt.Size/2, 0) + 1 }
					if want := 100 * inside(x, s.cols) * inside(y, s.rows); y*s.cols+x != i || c.Sum(i) != float64(want) {
						t.Fatalf("size %d: cluster %d is at (%d, %d) with sum %v", opt.Size, i, x, y, c.Sum(i))
					}
				}
			}
		}
	})
}
