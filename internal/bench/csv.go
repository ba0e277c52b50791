package bench

import (
	"encoding/csv"
	"fmt"
	"io"
	"path/filepath"
	"strconv"

	"github.com/photonflow/photonflow/internal/output"
)

// A row is column names, each followed by its value.
type row []any

func (r row) cells(first int) (cells []string) {
	for i := first; i < len(r); i += 2 {
		if x, ok := r[i].(float64); ok {
			cells = append(cells, strconv.FormatFloat(x, 'g', 7, 64))
		} else {
			cells = append(cells, fmt.Sprint(r[i]))
		}
	}
	return cells
}

func table(rows []row) (records [][]string) {
	for i, r := range rows {
		if i == 0 {
			records = append(records, r.cells(0))
		}
		records = append(records, r.cells(1))
	}
	return records
}

func (s Setup) writeCSV(name string, records [][]string) error {
	path := filepath.Join(s.Dir, name)
	err := output.WriteFile(path, true, func(w io.Writer) error { return csv.NewWriter(w).WriteAll(records) })
	if err == nil {
		fmt.Fprintln(s.Out, "wrote", path)
	}
	return err
}
