package scan

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/table"
)

// A row has the cells of one run, by column.
type row map[string]string

// The columns that come first, in their order. The others follow by their group and their name.
var leadingColumns = []string{"run", "frames", "clusters", "warnings", "error", "folder"}

const (
	scanPrefix   = "scan."
	headerPrefix = "extra_header."
	lastColumn   = "warning_messages"
)

// writeTable writes a row for each run.
func writeTable(w io.Writer, entries []Entry, outcomes []Outcome) error {
	rows := make([]row, len(outcomes))
	others := map[string]bool{}
	for i, o := range outcomes {
		rows[i] = newRow(o, entries[i].meta)
		for column := range rows[i] {
			others[column] = true
		}
	}
	maps.DeleteFunc(others, func(column string, _ bool) bool { return slices.Contains(leadingColumns, column) })
	byGroup := func(a, b string) int { return cmp.Or(cmp.Compare(group(a), group(b)), strings.Compare(a, b)) }
	columns := slices.Concat(leadingColumns, slices.SortedFunc(maps.Keys(others), byGroup))

	out := csv.NewWriter(w)
	_ = out.Write(columns) // the writer keeps its first error
	cells := make([]string, len(columns))
	for _, r := range rows {
		for i, column := range columns {
			cells[i] = r[column]
		}
		_ = out.Write(cells)
	}
	out.Flush()
	return out.Error()
}

// group puts what tells the runs apart before what was measured, and the long text last.
func group(column string) int {
	switch {
	case strings.HasPrefix(column, scanPrefix) || strings.HasPrefix(column, headerPrefix):
		return 0
	case column == lastColumn:
		return 3
	case strings.Contains(column, "."):
		return 2
	}
	return 1
}

func newRow(o Outcome, meta detector.Metadata) row {
	r := row{"run": table.Text(o.Run), "folder": table.Text(filepath.Base(o.Folder)), "error": table.Text(o.Error)}
	r.addNumbers("", o.Summary)
	var codes, messages []string
	for _, w := range o.read().Warnings {
		codes = append(codes, w.Code)
		messages = append(messages, w.Message)
	}
	r["warnings"] = table.Text(strings.Join(codes, " "))
	r[lastColumn] = table.Text(strings.Join(messages, " | "))
	if meta.Scan != nil {
		scan, _ := json.Marshal(meta.Scan) // it has only a string and finite numbers
		r.addNumbers(scanPrefix, scan)
		r[scanPrefix+"dac"] = table.Text(meta.Scan.DAC)
	}
	for key, value := range meta.ExtraHeader {
		r[headerPrefix+report.Printable(key)] = table.Text(value)
	}
	return r
}

// addNumbers adds a cell for each number in a JSON object, named by its path, as in stats.drift.
func (r row) addNumbers(prefix string, object json.RawMessage) {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(object, &members) // a run that failed has no summary
	for key, value := range members {
		switch first := value[0]; {
		case first == '{':
			r.addNumbers(prefix+key+".", value)
		case first == '-' || '0' <= first && first <= '9':
			r[prefix+key] = string(value)
		}
	}
}
