package detector

import (
	"math"
	"slices"
	"testing"
)

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s is %g, want %g ± %g", what, got, want, tolerance)
	}
}

func TestNoiseIsGaussian(t *testing.T) {
	const frames, pixels = 512, 1 << 16
	var counts [14]float64 // bins of 1 sigma from -7 on
	var acrossFrames, acrossPixels float64
	now, before := make([]float32, pixels), make([]float32, pixels)
	for i := range frames {
		s := newStream(1, darkNoise, i)
		for part := range slices.Chunk(now, batchOfNormals) {
			s.normals(part)
		}
		for p, z := range now {
			counts[int(float64(z)+7)]++
			acrossFrames += float64(z * before[p])
			acrossPixels += float64(z * now[p^1])
		}
		now, before = before, now
	}
	const n = frames * pixels
	for i, got := range counts {
		want := n * (math.Erf(float64(i-6)/math.Sqrt2) - math.Erf(float64(i-7)/math.Sqrt2)) / 2
		near(t, "a bin's count", got, want, 4*math.Sqrt(want)+1)
	}
	if counts[1] == 0 || counts[12] == 0 {
		t.Errorf("a tail beyond 5 sigma is empty: %v", counts)
	}
	near(t, "the correlation of frames", acrossFrames/n, 0, 4/math.Sqrt(n))
	near(t, "the correlation of neighbours", acrossPixels/n, 0, 6/math.Sqrt(n))
}

func TestSimulatorFollowsItsModel(t *testing.T) {
	const rows, cols, pixels, frames, first = 31, 45, 31 * 45, 400, 4800
	sim := must(NewSimulator(Simulation{Rows: rows, Cols: cols, Occupancy: 0.02, Drift: 30, Seed: 3}))
	dark, data := make([]uint16, frames*pixels), make([]uint16, frames*pixels)
	must(0, sim.Dark(dark, 0))
	must(0, sim.Data(data, first))
	mean := make([]float64, pixels)
	for i, v := range dark {
		mean[i%pixels] += float64(v) / frames
	}
	var level, spread, variance, residual, square, photons, beta float64
	for i, v := range dark {
		m := mean[i%pixels]
		level, spread, variance = level+m, spread+(m-4655)*(m-4655), variance+(float64(v)-m)*(float64(v)-m)
	}
	share := func(pixel int, at float64) float64 {
		return (math.Erf((float64(pixel+1)-at)/0.35/math.Sqrt2) - math.Erf((float64(pixel)-at)/0.35/math.Sqrt2)) / 2
	}
	for f := range frames {
		want := slices.Clone(mean)
		for _, p := range sim.Photons(nil, first+f) {
			photons, beta = photons+1, beta+(p.ADU-1200)/128
			for y := max(int(p.Y)-1, 0); y < min(int(p.Y)+2, rows); y++ {
				for x := max(int(p.X)-1, 0); x < min(int(p.X)+2, cols); x++ {
					want[y*cols+x] += p.ADU * share(y, p.Y) * share(x, p.X)
				}
			}
		}
		for i, w := range want {
			d := float64(data[f*pixels+i]) - w - 30*math.Sin(2*math.Pi*float64(first+f)/20000)
			residual, square = residual+d, square+d*d
		}
	}
	const n = frames * pixels
	near(t, "the pedestal", level/n, 4655, 16)
	near(t, "its spread", math.Sqrt(spread/n), 150, 12)
	near(t, "the noise", math.Sqrt(variance/n), 45.2, 0.6)
	near(t, "the occupancy", photons/n, 0.02, 0.0008)
	near(t, "the share of Kβ", beta/photons, 0.12, 0.013)
	near(t, "the data less the true photons", residual/n, 0, 0.35)
	near(t, "its spread", math.Sqrt(square/n), math.Sqrt(variance/n), 0.4)
}

func TestSimulatorRepeats(t *testing.T) {
	set := Simulation{Rows: 7, Cols: 9, Occupancy: 0.1, Seed: 5, Threads: 1}
	want := make([]uint16, 10*63)
	must(0, must(NewSimulator(set)).Data(want, 0))
	set.Threads = 4
	numbers, got, err := drain[uint16](must(NewSimulator(set)).DataSource(10), 3)
	if err != nil || !slices.Equal(got, want) || !slices.Equal(numbers, upTo(0, 9)) {
		t.Errorf("batches on four threads give other frames: %v, %v", numbers, err)
	}
	set.Seed++
	sim := must(NewSimulator(set))
	if must(0, sim.Data(got, 0)); slices.Equal(got, want) {
		t.Error("another seed gives the same frames")
	}
	expectError(t, sim.Dark(got[:64], 0), "whole frames")
	if set.Occupancy = 0; len(must(NewSimulator(set)).Photons(nil, 0)) != 0 {
		t.Error("photons at occupancy 0")
	}
	set.Occupancy = math.NaN()
	_, err = NewSimulator(set)
	expectError(t, err, "occupancy")
}

func BenchmarkSimulator(b *testing.B) {
	sim, dst := must(NewSimulator(DefaultSimulation())), make([]uint16, 400*400)
	for i := 0; b.Loop(); i++ {
		must(0, sim.Data(dst, i))
	}
}
