package detector

import (
	"image"
	"math"
	"slices"
	"testing"
)

// documentedShadow is the geometry of docs/commands.md, for bars whose area starts at that corner.
func documentedShadow(set Simulation, corner image.Point, unit int, p Photon) bool {
	edge := p.Y > 0.75*float64(set.Rows)+0.05240778*(p.X-0.5*float64(set.Cols))
	bars := false
	for i, period := range []float64{2, 1, 0.5, 0.25} {
		x, y := p.X-float64(corner.X+(1+6*i)*unit), p.Y-float64(corner.Y+unit)
		lowerY, side := y-float64(6*unit), float64(5*unit)
		if x >= 0 && x < side {
			bars = bars || y >= 0 && y < side && math.Mod(x, period) < period/2
			bars = bars || lowerY >= 0 && lowerY < side && math.Mod(lowerY, period) < period/2
		}
	}
	return map[Sample]bool{SampleEdge: edge, SampleBars: bars, SampleBoth: edge || bars}[set.Sample]
}

func TestASampleStopsThePhotonsInItsShadow(t *testing.T) {
	for _, c := range []struct {
		rows, cols, unit int
		area             image.Rectangle
	}{
		{32, 32, 1, image.Rect(3, 1, 28, 14)},
		{101, 150, 3, image.Rect(37, 5, 112, 44)},
		{400, 400, 12, image.Rect(50, 22, 350, 178)},
	} {
		set := Simulation{Rows: c.rows, Cols: c.cols, Occupancy: 15000 / float64(c.rows*c.cols), Seed: 2}
		if got := set.BarsArea(); got != c.area {
			t.Errorf("%dx%d: the bars are in %v, want %v", c.rows, c.cols, got, c.area)
		}
		all := must(NewSimulator(set)).Photons(nil, 3)
		for _, set.Sample = range []Sample{SampleEdge, SampleBars, SampleBoth} {
			stopped := func(p Photon) bool { return documentedShadow(set, c.area.Min, c.unit, p) }
			want := slices.DeleteFunc(slices.Clone(all), stopped)
			if got := must(NewSimulator(set)).Photons(nil, 3); !slices.Equal(got, want) || len(all)-len(want) < 500 {
				t.Errorf("%dx%d, %v: %d of %d photons pass, want %d", c.rows, c.cols, set.Sample, len(got), len(all), len(want))
			}
		}
	}
}

func TestFlatFramesShareOnlyThePixels(t *testing.T) {
	const side, pixels, frames = 32, 32 * 32, 200
	set := Simulation{Rows: side, Cols: side, Occupancy: 0.1, Seed: 4, Sample: SampleEdge}
	sim := must(NewSimulator(set))
	dark, data := make([]uint16, frames*pixels), make([]uint16, frames*pixels)
	must(0, sim.Dark(dark, 0))
	must(0, sim.Data(data, 0))
	_, flat, err := drain[uint16](sim.FlatSource(frames), 7)
	must(0, err)

	pedestal := make([]float64, pixels)
	for i, v := range dark {
		pedestal[i%pixels] += float64(v) / frames
	}
	// compare returns the mean signals of some rows, and the correlation of the two runs there.
	compare := func(fromRow, toRow int) (inData, inFlat, correlation float64) {
		var n, dd, ff, df float64
		for i := range data {
			if row := i % pixels / side; row >= fromRow && row < toRow {
				d, f := float64(data[i])-pedestal[i%pixels], float64(flat[i])-pedestal[i%pixels]
				n, inData, inFlat = n+1, inData+d, inFlat+f
				dd, ff, df = dd+d*d, ff+f*f, df+d*f
			}
		}
		covariance := df - inData*inFlat/n
		return inData / n, inFlat / n, covariance / math.Sqrt((dd-inData*inData/n)*(ff-inFlat*inFlat/n))
	}
	const lit = 0.1 * 1215
	inData, inFlat, correlation := compare(1, 21)
	near(t, "the data in the open", inData, lit, 6)
	near(t, "the flat field there", inFlat, lit, 6)
	near(t, "the correlation of their photons", correlation, 0, 0.02)
	inData, inFlat, correlation = compare(27, 31)
	near(t, "the data behind the edge", inData, 0, 2)
	near(t, "the flat field there", inFlat, lit, 10)
	near(t, "the correlation of their noise", correlation, 0, 0.03)

	// With no photons, only noise is left of a flat frame less the darks' pedestal.
	set.Occupancy = 0
	must(0, must(NewSimulator(set)).Flat(flat, 0))
	var square float64
	for i, v := range flat {
		residual := float64(v) - pedestal[i%pixels]
		square += residual * residual / float64(len(flat))
	}
	near(t, "the noise of unlit flat frames", math.Sqrt(square), 45.3, 0.7)
}
