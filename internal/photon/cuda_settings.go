package photon

import (
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/stage"
)

// measureArguments uploads the settings, and returns the arguments of the kernel measure. The first four are left for
// each batch to fill.
func (b *cudaBackend) measureArguments() []device.Arg {
	// Both axes have the same ends, and either may be missing.
	ends, roi := b.SpectrumRange, b.ROI
	arguments := []device.Arg{
		0, 0, 0, 0, b.strays.Arg(),
		pack(32, b.Format.Size, b.energySize()),
		pack(32, b.Rows, b.Cols),
		pack(16, roi.Min.X, roi.Min.Y, roi.Max.X, roi.Max.Y),
		upload(b.memory, factorColumns(b.config)),
		upload(b.memory, b.Ignored),
		upload(b.memory, b.Windows), device.Arg(len(b.Windows)),
		upload(b.memory, binEdges(b.Tables)),
		device.Arg(b.Zoom),
		device.Arg(b.SpectrumBins), device.Arg(b.Slices),
		device.Float64(ends[0]), device.Float64(ends[1]),
		device.Float64(b.spectrumAxis.Scale), device.Float64(b.sliceAxis.Scale),
	}
	for _, s := range b.sums {
		arguments = append(arguments, s.Arg())
	}
	return append(arguments, b.imageBytes.Arg())
}

// pack makes one of CUDA's small vectors, whose fields have that many bits.
func pack(bits int, fields ...int) (vector device.Arg) {
	for i, field := range fields {
		vector |= device.Arg(field) << (i * bits)
	}
	return vector
}

// upload returns a null pointer for no data.
func upload[T any](m *stage.Memory, data []T) device.Arg {
	if len(data) == 0 {
		return 0
	}
	return stage.Filled(m, data).Arg()
}

// cudaExtraBytes returns about how much the back end needs beside the sums.
func cudaExtraBytes(c *config) int {
	return sizeOf[factorColumn]()*len(c.Factor) + len(c.Ignored) + c.bytes(imageSum)/4
}

// A factorColumn is the factors above, at and below a pixel, padded to the size of one load.
type factorColumn [4]float32

// factorColumns returns a column for each pixel of the sensor, and of a margin as wide as any cluster reaches.
func factorColumns(c *config) []factorColumn {
	const margin = 4
	if c.Factor == nil {
		return nil
	}
	pitch := c.Cols + 2*margin
	columns := make([]factorColumn, (c.Rows+2*margin)*pitch)
	for i, factor := range c.Factor {
		at := (i/c.Cols+margin)*pitch + i%c.Cols + margin
		columns[at+pitch][0] = factor
		columns[at][1] = factor
		columns[at-pitch][2] = factor
	}
	return columns
}

// binEdges returns both edges of each bin of each table: first for x, and then for each strip.
func binEdges(tables []*Table) (pairs [][2]uint16) {
	add := func(edges *[OffsetBins + 1]uint16) {
		for bin := range OffsetBins {
			pairs = append(pairs, [2]uint16{edges[bin], edges[bin+1]})
		}
	}
	for _, t := range tables {
		add(&t.X)
		for strip := range t.Y {
			add(&t.Y[strip])
		}
	}
	return pairs
}
