package imaging

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/plot"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/tiff"
	"github.com/photonflow/photonflow/internal/track"
)

// Image is the photons counted by their position, of shape (rows·zoom, cols·zoom). With several windows it has a
// leading axis for them.
var Image = &result.Kind{
	Name: "image", Noun: "image", Small: true, ScanFile: "image.npy", ScanSwitch: "image",
	Setting: "image", Form: "I.npy|I.tif|I.png",
	Help: "write an image of where the photons fell, one for each --energy window",
	Formats: map[string]result.WriteFunc{
		".npy": result.WatchingSums(result.WriteNpy), ".png": drawImage,
		".tif": result.WatchingSums(writeTIFF), ".tiff": result.WatchingSums(writeTIFF),
	},
	Sidecar: result.WriteDescription,
	Read:    readImage, MustAgree: slices.Concat(selection, []string{"zoom", "eta_hash"}), Compare: compare, Describe: describeImage,
}

// selection names the settings that decide which photons a result has, and their energies.
var selection = []string{"unit", "gain_hash", "energy", "roi", "isolated", "size", "earlier_cuts"}

// compare warns of two results whose clusters were found in different ways.
func compare(a, b *result.Result) []frame.Warning {
	warnings := append(analysis.CompareMasks(a, b), analysis.CompareCures(a, b)...)
	if a.Settings["n_sigma"] != nil && b.Settings["n_sigma"] != nil && !a.Agrees(b, "n_sigma") {
		warnings = append(warnings, report.Warningf("mixed_cuts",
			"%s was searched with an n-sigma of %v, and %s with %v, so they have different shares of the faint photons; check that both belong in the sum",
			a.Path, a.Settings["n_sigma"], b.Path, b.Settings["n_sigma"]))
	}
	return warnings
}

func imageAxes(windows, rows, cols, zoom int) []result.Axis {
	axes := result.PixelAxes(rows, cols)
	axes[0].Bins, axes[1].Bins = rows*zoom, cols*zoom
	if windows < 2 {
		return axes
	}
	return append([]result.Axis{{Name: "window", Label: "Window", Bins: windows, Hi: float64(windows)}}, axes...)
}

// plane returns the shape of each window's image, and its zoom.
func plane(r *result.Result) (rows, cols, zoom int) {
	y, x := r.Axes[len(r.Axes)-2], r.Axes[len(r.Axes)-1]
	return y.Bins, x.Bins, x.Bins / int(x.Hi)
}

func writeTIFF(w io.Writer, r *result.Result) error {
	counts, err := r.Array()
	if err != nil {
		return err
	}
	return tiff.Write(w, counts)
}

func drawImage(w io.Writer, r *result.Result) error {
	counts, err := result.Data[uint32](r)
	if err != nil {
		return err
	}
	rows, cols, zoom := plane(r)
	// A page has room for far fewer values, and a float64 for each count could take gigabytes.
	const mostValues = 64 << 20
	group := 1
	for group < zoom && (zoom%group != 0 || len(counts)/(group*group) > mostValues) {
		group++
	}
	var panels []plot.Panel
	for image := range slices.Chunk(counts, rows*cols) {
		title := fmt.Sprintf("Zoom %d%s", zoom, inWindow(r, len(panels)))
		panels = append(panels, plot.Panel{
			Title: title, Label: r.Label,
			Values: means(image, cols, group), Rows: rows / group, Cols: cols / group, Zoom: zoom / group,
		})
	}
	return plot.Panels(w, r.Title, panels...)
}

// means returns that of each square of group×group counts.
func means(counts []uint32, cols, group int) []float64 {
	values, weight := make([]float64, len(counts)/(group*group)), 1/float64(group*group)
	for y := range len(counts) / cols {
		row := values[y/group*(cols/group):]
		for x, n := range counts[y*cols:][:cols] {
			row[x/group] += weight * float64(n)
		}
	}
	return values
}

// readImage knows an image by its sidecar.
func readImage(f *result.File) (*result.Result, error) {
	if !slices.Contains([]string{".npy", ".tif", ".tiff"}, f.Extension) {
		return nil, nil
	}
	const mostBytes = 16 << 20
	sidecar := f.Path + output.SidecarSuffix
	text, err := input.ReadText(sidecar, mostBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	r, err := parseImageSidecar(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", sidecar, err)
	}
	if r == nil {
		return nil, nil
	}
	dtype, shape := f.Header.DType, f.Header.Shape
	if f.Extension == ".npy" {
		r.Values, err = f.Values()
	} else {
		var counts frame.Array
		counts, err = tiff.ReadFile(f.Path)
		dtype, shape, r.Values = counts.DType(), counts.Shape(), result.Memory(counts.Bytes())
	}
	if err == nil && (dtype != r.DType || !slices.Equal(shape, r.Shape())) {
		err = fmt.Errorf("%s is %v %v, and %s describes %v %v", f.Path, dtype, shape, sidecar, r.DType, r.Shape())
	}
	return r, err
}

// parseImageSidecar returns all but the counts, or nil for the sidecar of another kind.
func parseImageSidecar(text []byte) (*result.Result, error) {
	r, err := result.ParseDescription(text, "image")
	if r == nil {
		return nil, err
	}
	var rows, cols, zoom int
	if err := errors.Join(r.Setting("rows", &rows), r.Setting("cols", &cols), r.Setting("zoom", &zoom), readWindows(r)); err != nil {
		return nil, err
	}
	if err := track.CheckShape(rows, cols); err != nil {
		return nil, err
	}
	if zoom < 1 || zoom > maxZoom {
		return nil, fmt.Errorf("its zoom is %d: want 1 to %d", zoom, maxZoom)
	}
	r.Label, r.DType, r.Axes = "photons", frame.Uint32, imageAxes(len(r.Windows), rows, cols, zoom)
	return r, nil
}

func describeImage(r *result.Result) (map[string]any, report.Lines) {
	rows, cols, zoom := plane(r)
	var lines report.Lines
	text := fmt.Sprintf("%d×%d, at zoom %d", rows, cols, zoom)
	if len(r.Windows) > 1 {
		text += fmt.Sprintf(", for each of %d windows", len(r.Windows))
	}
	lines.Add("image", "%s", text)
	keys := map[string]any{"shape": r.Shape(), "zoom": zoom, "windows": r.Settings["energy"], "unit": r.Settings["unit"]}
	return map[string]any{"image": keys}, lines
}
