package table

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/internal/axis"
	"github.com/photonflow/photonflow/internal/input"
)

// MaxSpectrumBins is the most bins that a finder makes.
const MaxSpectrumBins = 1 << 20

// ReadSpectrum reads what WriteSpectrum wrote, also after a spreadsheet has saved it.
func ReadSpectrum(path string) (s cluster.Spectrum, unit string, err error) {
	const mostBytes = 256 << 20
	text, err := input.ReadText(path, mostBytes)
	if err != nil {
		return s, "", err
	}
	if s, unit, err = parseSpectrum(text); err != nil {
		return s, "", fmt.Errorf("%s: %w", path, err)
	}
	return s, unit, nil
}

func parseSpectrum(text []byte) (s cluster.Spectrum, unit string, err error) {
	for _, unit := range []string{ADU, KeV} {
		columns := spectrumColumns(unit)
		if r, places := spectrumTable(text, columns); r != nil {
			s, err = parseRows(r, columns, places)
			return s, unit, err
		}
	}
	return s, "", fmt.Errorf("not a spectrum: none of its first %d lines has the columns %s, or those with kev for adu",
		mostTitleLines, strings.Join(spectrumColumns(ADU), ","))
}

const mostTitleLines = 20

// spectrumTable returns a reader that is past the header, and the place of each column, or else nil. It forgives
// what a spreadsheet does: another separator or line ending, quotes, lines above the header, and moved columns.
func spectrumTable(text []byte, columns []string) (r *csv.Reader, places []int) {
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	for _, comma := range ",;\t|" {
		r = csv.NewReader(bytes.NewReader(text))
		r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = comma, -1, comma != '\t'
		for range mostTitleLines {
			names, _ := r.Read() // a line that does not parse is not the header
			places = places[:0]
			for _, column := range columns {
				places = append(places, slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(strings.TrimSpace(name), column) }))
			}
			if !slices.Contains(places, -1) {
				r.FieldsPerRecord, r.ReuseRecord = len(names), true
				return r, places
			}
		}
	}
	return nil, nil
}

// A spectrumRow has the edges of one bin.
type spectrumRow struct {
	line   int
	lo, hi float64
}

func parseRows(r *csv.Reader, columns []string, places []int) (s cluster.Spectrum, err error) {
	var rows []spectrumRow
	for {
		cells, err := r.Read()
		switch {
		case errors.Is(err, io.EOF):
			return s, setSpectrumAxis(&s, rows)
		case (err == nil || errors.Is(err, csv.ErrFieldCount)) && !slices.ContainsFunc(cells, hasText):
			continue
		case err != nil:
			return s, err
		case len(rows) == MaxSpectrumBins:
			return s, fmt.Errorf("more than %d bins", MaxSpectrumBins)
		}
		line, _ := r.FieldPos(0)
		var edges [2]float64
		var counts [3]uint64
		for i, place := range places {
			cell := strings.TrimSpace(cells[place])
			if i < len(edges) {
				edges[i], err = parseEdge(cell, r.Comma)
			} else {
				counts[i-len(edges)], err = parseCount(cell)
			}
			if err != nil {
				return s, fmt.Errorf("line %d: %s is %.40q: %w", line, columns[i], cell, err)
			}
		}
		rows, s.Counts = append(rows, spectrumRow{line, edges[0], edges[1]}), append(s.Counts, counts[0])
		s.Below, s.Above = axis.SaturatingSum(s.Below, counts[1]), axis.SaturatingSum(s.Above, counts[2])
	}
}

func hasText(cell string) bool { return strings.TrimSpace(cell) != "" }

// parseEdge takes a decimal comma where the comma is not the separator. One that grouped thousands instead shows
// later, as bins that are not equal.
func parseEdge(cell string, separator rune) (float64, error) {
	if separator != ',' {
		cell = strings.Replace(cell, ",", ".", 1)
	}
	x, err := strconv.ParseFloat(cell, 64)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return 0, errors.New("want a finite number, with no separator of thousands")
	}
	return x, nil
}

// Three zeros may be a thousand, and an exponent has lost digits.
var zeroFraction = regexp.MustCompile(`[.,]00?$`)

func parseCount(cell string) (uint64, error) {
	if strings.ContainsAny(cell, ".,") {
		cell = zeroFraction.ReplaceAllString(cell, "")
	}
	n, err := strconv.ParseUint(cell, 10, 64)
	if err != nil {
		return 0, errors.New("want a whole number in plain digits, with no separator of thousands and no exponent")
	}
	return n, nil
}

// setSpectrumAxis checks that the rows are all the bins of one axis, in order.
func setSpectrumAxis(s *cluster.Spectrum, rows []spectrumRow) error {
	if len(rows) == 0 {
		return errors.New("the spectrum has no bins")
	}
	s.Lo, s.Hi = rows[0].lo, rows[len(rows)-1].hi
	for i, row := range rows[1:] {
		if row.lo != rows[i].hi {
			return fmt.Errorf("line %d: the bin starts at %v, and the one before ends at %v; rows are missing, moved or changed", row.line, row.lo, rows[i].hi)
		}
	}
	a, err := axis.New[float64](len(rows), s.Lo, s.Hi)
	if err != nil {
		return err
	}
	// A spreadsheet rounds the edges. The inner ones follow from the outer ones, so they need only be near.
	for i, edge := range a.Edges()[:len(rows)] {
		if !(math.Abs(rows[i].lo-edge)*a.Scale < 0.1) {
			return fmt.Errorf("line %d: the bin starts at %v, and of %d equal bins over %v:%v it would start at %v", rows[i].line, rows[i].lo, a.Bins, s.Lo, s.Hi, edge)
		}
	}
	return nil
}
