// Package table writes and reads CSV files.
package table

import (
	"io"
	"strconv"
	"strings"

	"github.com/photonflow/photonflow/cluster"
)

// The units of a spectrum.
const (
	ADU = "ADU"
	KeV = "keV"
)

// spectrumColumns returns the names in a spectrum's first line.
func spectrumColumns(unit string) []string {
	unit = strings.ToLower(unit)
	return []string{"lo_" + unit, "hi_" + unit, "count", "below", "above"}
}

// WriteSpectrum writes a table that is plain and rectangular, for any reader: its edges parse back to the same
// float64, and the totals outside the range have columns of their own, so every column of counts adds.
func WriteSpectrum(w io.Writer, s cluster.Spectrum, unit string) error {
	edges := s.Edges()
	_, err := io.WriteString(w, strings.Join(spectrumColumns(unit), ",")+"\n")
	var line []byte
	for i := 0; i < len(s.Counts) && err == nil; i++ {
		var below, above uint64
		if i == 0 {
			below = s.Below
		}
		if i == len(s.Counts)-1 {
			above = s.Above
		}
		line = append(strconv.AppendFloat(line[:0], edges[i], 'f', -1, 64), ',')
		line = append(strconv.AppendFloat(line, edges[i+1], 'f', -1, 64), ',')
		line = append(strconv.AppendUint(line, s.Counts[i], 10), ',')
		line = append(strconv.AppendUint(line, below, 10), ',')
		line = append(strconv.AppendUint(line, above, 10), '\n')
		_, err = w.Write(line)
	}
	return err
}
