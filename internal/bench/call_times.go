package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/photonflow/photonflow/internal/plot"
)

// CallTimes are the results of Call, with the keys that Tesseract's own benchmark saves.
type CallTimes struct {
	Device    string                     `json:"gpu"`
	Versions  map[string]string          `json:"versions"`
	Processes int                        `json:"processes"`
	Medians   map[string]map[int]float64 `json:"medians"` // ms, by setup and size
}

// middle returns the median, which for an even count is the mean of two.
func middle(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func medianOfRuns(runs []map[string]map[int]float64) map[string]map[int]float64 {
	medians := map[string]map[int]float64{}
	for setup, sizes := range runs[0] {
		medians[setup] = map[int]float64{}
		for n := range sizes {
			var ms []float64
			for _, run := range runs {
				ms = append(ms, run[setup][n])
			}
			medians[setup][n] = middle(ms)
		}
	}
	return medians
}

// ParseCallTimes reads what Save wrote, or Tesseract's benchmark, whose name for base64 is "host".
func ParseCallTimes(text []byte) (*CallTimes, error) {
	t := new(CallTimes)
	if err := json.Unmarshal(text, t); err != nil {
		return nil, fmt.Errorf("not the times of bench call: %w", err)
	}
	if host, ok := t.Medians["host"]; ok && t.Medians["base64"] == nil {
		t.Medians["base64"] = host
		delete(t.Medians, "host")
	}
	if len(t.Medians) == 0 {
		return nil, errors.New("it has no medians")
	}
	for setup, sizes := range t.Medians {
		if !slices.Contains(CallSetups, setup) {
			return nil, fmt.Errorf("setup %q: want %s", setup, strings.Join(CallSetups, ", "))
		}
		if len(sizes) == 0 {
			return nil, fmt.Errorf("%s has no times", setup)
		}
		for n, ms := range sizes {
			if n <= 0 || ms <= 0 {
				return nil, fmt.Errorf("%s: %d elements in %v ms: both must be above 0", setup, n, ms)
			}
		}
	}
	return t, nil
}

// Save writes the times as JSON.
func (t *CallTimes) Save(w io.Writer) error {
	e := json.NewEncoder(w)
	e.SetIndent("", "  ")
	return e.Encode(t)
}

func (t *CallTimes) setups() []string {
	return slices.DeleteFunc(slices.Clone(CallSetups), func(setup string) bool { return t.Medians[setup] == nil })
}

// Title says what was measured on. Its words may be a file's.
func (t *CallTimes) Title() string {
	title := t.Device
	for _, name := range slices.Sorted(maps.Keys(t.Versions)) {
		title += ", " + name + " " + strings.TrimPrefix(t.Versions[name], name)
	}
	return title
}

// Print writes the table, with how many times slower than the last encoding each other one is.
func (t *CallTimes) Print(w io.Writer) error {
	setups := t.setups()
	base := setups[len(setups)-1]
	compared := slices.DeleteFunc(slices.Clone(setups), func(setup string) bool { return setup == inProcess || setup == base })
	fmt.Fprintf(w, "ms a call; processes for each setup: %d\n\n", t.Processes)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "elements\t%s\t", strings.Join(setups, "\t"))
	for _, setup := range compared {
		fmt.Fprintf(table, "%s/%s\t", setup, base)
	}
	sizes := map[int]float64{}
	for _, setup := range setups {
		maps.Copy(sizes, t.Medians[setup])
	}
	cell := func(format string, value float64, known bool) {
		if known {
			fmt.Fprintf(table, format, value)
		} else {
			fmt.Fprint(table, "-\t")
		}
	}
	for _, n := range slices.Sorted(maps.Keys(sizes)) {
		fmt.Fprintf(table, "\n%d\t", n)
		for _, setup := range setups {
			cell("%.3f\t", t.Medians[setup][n], t.Medians[setup][n] > 0)
		}
		for _, setup := range compared {
			ms, baseMS := t.Medians[setup][n], t.Medians[base][n]
			cell("%.1f\t", ms/baseMS, ms > 0 && baseMS > 0)
		}
	}
	fmt.Fprintln(table)
	return table.Flush()
}

// Plot draws the time against the size as a PNG figure.
func (t *CallTimes) Plot(w io.Writer) error {
	var lines []plot.Line
	for _, setup := range t.setups() {
		line := plot.Line{Name: setup}
		for _, n := range slices.Sorted(maps.Keys(t.Medians[setup])) {
			line.X, line.Y = append(line.X, float64(n)), append(line.Y, t.Medians[setup][n])
		}
		lines = append(lines, line)
	}
	return plot.LogLines(w, "One call of double on "+t.Device, "float32 elements", "Median time (ms)", lines)
}
