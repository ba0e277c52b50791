package cli

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/plot"
)

// writeSpectrum writes a picture or a table. The table is plain and rectangular, for any reader: its edges parse
// back to the same float64, and the totals outside the range have columns of their own, so every column of counts adds.
func writeSpectrum(w io.Writer, path, title string, s cluster.Spectrum) error {
	edges := s.Edges()
	if extension(path) == ".png" {
		return plot.Spectrum(w, title, edges, s.Counts)
	}
	_, err := io.WriteString(w, strings.Join(spectrumColumns, ",")+"\n")
	edge := func(i int) string { return strconv.FormatFloat(edges[i], 'f', -1, 64) }
	for i := 0; i < len(s.Counts) && err == nil; i++ {
		var below, above uint64
		if i == 0 {
			below = s.Below
		}
		if i == len(s.Counts)-1 {
			above = s.Above
		}
		_, err = fmt.Fprintf(w, "%s,%s,%d,%d,%d\n", edge(i), edge(i+1), s.Counts[i], below, above)
	}
	return err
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
