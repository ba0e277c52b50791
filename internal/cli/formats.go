package cli

import (
	"io"
	"slices"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/plot"
	"github.com/photonflow/photonflow/internal/table"
)

// writeSpectrum writes a picture or a table.
func writeSpectrum(w io.Writer, path, title string, s cluster.Spectrum) error {
	if extension(path) == ".png" {
		return plot.Spectrum(w, title, s.Edges(), s.Counts)
	}
	return table.WriteSpectrum(w, s)
}

func writeHitMap(w io.Writer, path, title string, hits []uint64, info frame.Info) error {
	if extension(path) != ".png" {
		return writeImage(w, hits, info)
	}
	values := make([]float64, len(hits))
	for i, n := range hits {
		values[i] = float64(n)
	}
	return plot.Image(w, title, "clusters", values, info.Rows, info.Cols)
}

// alreadyMasked stands beside the flags of package pedestal, so that a written mask can take the place of the one given.
const alreadyMasked = 128

// writeMask takes nil for either image.
func writeMask(w io.Writer, bad, given []uint8, info frame.Info) error {
	mask := slices.Clone(bad)
	if mask == nil {
		mask = make([]uint8, info.Rows*info.Cols)
	}
	for i, m := range given {
		if m != 0 {
			mask[i] |= alreadyMasked
		}
	}
	return writeImage(w, mask, info)
}

func writeImage[T frame.Element](w io.Writer, values []T, info frame.Info) error {
	a, err := frame.Of(values, info.Rows, info.Cols)
	if err != nil {
		return err
	}
	return npy.Write(w, a)
}
