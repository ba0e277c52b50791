package imaging

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/photon"
	"github.com/photonflow/photonflow/internal/plot"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
)

const (
	offsetSide = 512
	offsetBins = offsetSide * offsetSide
)

// Eta is the counts of a flat field's raw offsets, of shape (windows, 512, 512), from which the tables are made.
var Eta = &result.Kind{
	Name: "eta", Noun: "eta table", ScanFile: "eta.npz", ScanSwitch: "write_eta",
	Setting: "write_eta", Form: "ETA.npz",
	Help:    "take this run for a flat field, and write its eta tables",
	Formats: map[string]result.WriteFunc{".npz": result.WriteArchive}, Archive: etaArchive,
	Read: readEta, MustAgree: selection, Compare: compare, Describe: describeEta,
}

func etaAxes(windows int) []result.Axis {
	return []result.Axis{
		{Name: "window", Label: "Window", Bins: windows, Hi: float64(windows)},
		{Name: "offset_x", Label: "Raw offset in x", Bins: offsetSide, Hi: 1},
		{Name: "offset_y", Label: "Raw offset in y", Bins: offsetSide, Hi: 1},
	}
}

// etaArchive has the tables too, for other programs. We make them again from the counts, which can be added.
func etaArchive(r *result.Result) (map[string]frame.Array, error) {
	arrays, errDescribed := result.Described(r)
	counts, errCounts := result.Data[uint64](r)
	if err := errors.Join(errDescribed, errCounts); err != nil {
		return nil, err
	}
	var x, y []uint16
	for offsets := range slices.Chunk(counts, offsetBins) {
		made, err := photon.NewTable(offsets)
		if err != nil { // an empty window may fill when tables are added
			made = new(photon.Table)
		}
		x = append(x, made.X[:]...)
		for i := range made.Y {
			y = append(y, made.Y[i][:]...)
		}
	}
	var errs [4]error
	windows := r.Axes[0].Bins
	arrays["counts"], errs[0] = frame.Of(counts, r.Shape()...)
	arrays["windows"], errs[1] = frame.Of(windowLimits(r), windows, 2)
	arrays["x"], errs[2] = frame.Of(x, windows, offsetSide+1)
	arrays["y"], errs[3] = frame.Of(y, windows, len(y)/windows/(offsetSide+1), offsetSide+1)
	return arrays, errors.Join(errs[:]...)
}

func readEta(f *result.File) (*result.Result, error) {
	if f.Extension != ".npz" {
		return nil, nil
	}
	arrays, err := npy.ReadZip(f.Path, "description", "counts", "windows")
	if err != nil {
		return nil, err
	}
	r, err := parseEta(f.Path, arrays["description"], arrays["counts"])
	// The description decides, so an edit of this array would have no effect.
	if limits, found := npy.Floats(arrays["windows"]); r != nil && found && !slices.Equal(limits, windowLimits(r)) {
		return nil, fmt.Errorf("%s: its windows are %v, and its counts were made with %v; make the tables again", f.Path, limits, windowLimits(r))
	}
	return r, err
}

// windowLimits returns the low and the high end of each table's window.
func windowLimits(r *result.Result) []float64 {
	if len(r.Windows) == 0 {
		return []float64{math.Inf(-1), math.Inf(1)}
	}
	return raw.As[float64](raw.Bytes(r.Windows))
}

// openEta takes the arrays that stand in for the file, if there are any.
func openEta(name string, inMemory map[string]frame.Array) (r *result.Result, err error) {
	if description, found := inMemory[name+"/description"]; found {
		r, err = parseEta(name, description, inMemory[name+"/counts"])
	} else {
		r, err = readEta(&result.File{Path: name, Extension: ".npz"})
	}
	if r == nil && err == nil {
		return nil, fmt.Errorf("%s holds no eta tables; make them from a flat field with eta", name)
	}
	return r, err
}

// parseEta returns nil for the arrays of another archive.
func parseEta(name string, description, counts frame.Array) (*result.Result, error) {
	if description.DType() != frame.Uint8 {
		return nil, nil
	}
	r, err := result.ParseDescription(description.Bytes(), "eta")
	if r != nil {
		err = readWindows(r)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if r == nil {
		return nil, nil
	}
	r.DType, r.Axes, r.Values = frame.Uint64, etaAxes(max(len(r.Windows), 1)), result.Memory(counts.Bytes())
	if counts.DType() != r.DType || !slices.Equal(counts.Shape(), r.Shape()) {
		return nil, fmt.Errorf("%s: its counts are %v, and should be %v %v", name, counts, r.DType, r.Shape())
	}
	return r, nil
}

// readWindows sets a stored result's windows from its settings.
func readWindows(r *result.Result) error {
	if err := r.Setting("energy", &r.Windows); err != nil {
		return err
	}
	if err := (&Spec{Windows: r.Windows}).Check(nil); err != nil {
		return fmt.Errorf("its windows are wrong: %s", err.Error()) // not wrapped: the file is at fault, and not the user's settings
	}
	return nil
}

// A table that was made of N photons leaves a ripple of about zoom/√N in an image. More than this shows as a grid.
const mostRipple = 0.05

const fewFlatPhotons = "few_flat_photons"

// FlatPhotons returns how many a result of the kind Eta has in each window.
func FlatPhotons(r *result.Result) (photons []uint64) {
	counts, _ := result.Data[uint64](r)
	for offsets := range slices.Chunk(counts, offsetBins) {
		photons = append(photons, sum(offsets))
	}
	return photons
}

// goodZoom returns the largest zoom that tables of so many photons serve.
func goodZoom(photons uint64) int { return min(int(mostRipple*math.Sqrt(float64(photons))), maxZoom) }

// WarnOfTables tells of tables that have too few photons for the usual zoom.
func WarnOfTables(r *result.Result) []frame.Warning {
	fewest := slices.Min(FlatPhotons(r))
	return warnOfRipple(fewest, defaultZoom, mostRipple)
}

// warnOfRipple tells of tables that leave more than the limit at that zoom.
func warnOfRipple(photons uint64, zoom int, limit float64) []frame.Warning {
	ripple := float64(zoom) / math.Sqrt(float64(photons))
	if zoom == 1 || ripple <= limit {
		return nil
	}
	return []frame.Warning{report.Warningf(fewFlatPhotons,
		"an eta table has only %d photons, which at zoom %d leaves a grid of about %.3g %% in the image; "+
			"make it from a flat field with %.0f or more, or lower --zoom", photons, zoom, math.Round(1000*min(ripple, 1))/10, math.Ceil(math.Pow(float64(zoom)/limit, 2)))}
}

func describeEta(r *result.Result) (map[string]any, report.Lines) {
	photons := FlatPhotons(r)
	zoom := goodZoom(slices.Min(photons))
	var lines report.Lines
	for i, n := range photons {
		lines.Add("eta table", "%d photons%s", n, inWindow(r, i))
	}
	lines.Add("good for", "a zoom of up to %d", max(zoom, 1))
	keys := map[string]any{"windows": r.Settings["energy"], "unit": r.Settings["unit"], "photons": photons, "good_zoom": max(zoom, 1)}
	return map[string]any{"eta": keys}, lines
}

// inWindow names a result's window i, as in " in 7:9 keV", unless it has none.
func inWindow(r *result.Result, i int) string {
	if len(r.Windows) == 0 {
		return ""
	}
	return fmt.Sprintf(" in %v:%v %v", r.Windows[i][0], r.Windows[i][1], r.Settings["unit"])
}

// drawEta shows where the raw offsets fall within a pixel.
func drawEta(w io.Writer, r *result.Result) error {
	counts, err := result.Data[uint64](r)
	if err != nil {
		return err
	}
	const group = 8 // 512 bins a side would show only the noise
	const side = offsetSide / group
	panels := make([]plot.Panel, r.Axes[0].Bins)
	for k := range panels {
		values := make([]float64, side*side)
		for i, n := range counts[k*offsetBins:][:offsetBins] {
			x, y := i/offsetSide, i%offsetSide
			values[y/group*side+x/group] += float64(n)
		}
		panels[k] = plot.Panel{Title: "Raw offsets" + inWindow(r, k), Label: "photons", Values: values, Rows: side, Cols: side, Zoom: side}
	}
	return plot.Panels(w, r.Title, panels...)
}

// EtaPicture is a picture of a result of the kind Eta.
var EtaPicture = &result.Kind{
	Name: "eta_picture", Noun: "picture", Setting: "plot", Form: "P.png",
	Help:    "draw the eta distribution: where photons seem to fall before the tables spread them",
	Formats: map[string]result.WriteFunc{".png": drawEta},
}
