// Package table writes results as CSV.
package table

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/photonflow/photonflow/cluster"
)

// SpectrumColumns are the names in a spectrum's first line.
var SpectrumColumns = []string{"lo_adu", "hi_adu", "count", "below", "above"}

// WriteSpectrum writes a table that is plain and rectangular, for any reader: its edges parse back to the same
// float64, and the totals outside the range have columns of their own, so every column of counts adds.
func WriteSpectrum(w io.Writer, s cluster.Spectrum) error {
	edges := s.Edges()
	_, err := io.WriteString(w, strings.Join(SpectrumColumns, ",")+"\n")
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
