package search

import (
	"io"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/line"
	"github.com/photonflow/photonflow/internal/plot"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/table"
	"github.com/photonflow/photonflow/pedestal"
)

// The kinds of result.
var (
	Spectrum = &result.Kind{
		Name: "spectrum", Noun: "spectrum", Small: true, ScanFile: "spectrum.csv",
		Setting: "spectrum", Form: "S.csv|S.png",
		Help:    "write the energy spectrum: a histogram of the clusters' sums",
		Formats: map[string]result.WriteFunc{".csv": writeSpectrum, ".png": drawSpectrum},
		Read:    readSpectrum, Describe: describeSpectrum,
	}
	HitMap = &result.Kind{
		Name: "hitmap", Noun: "hit map", Small: true, ScanFile: "hitmap.npy",
		Setting: "hitmap", Form: "H.npy|H.png",
		Help:    "write the hit map: how often each pixel was the centre of a cluster",
		Formats: map[string]result.WriteFunc{".npy": result.WriteNpy, ".png": result.DrawImage},
		Read:    readHitMap,
	}
	Mask = &result.Kind{
		Name: "mask", Noun: "mask", Small: true,
		Setting: "write_mask", Form: "M.npy",
		Help:    "write a mask of the bad pixels, and of those already masked, for --mask",
		Formats: map[string]result.WriteFunc{".npy": result.WriteNpy},
	}
	Pedestal = &result.Kind{
		Name: "pedestal", Noun: "pedestal",
		Setting: "save_pedestal", Form: "P.npz",
		Help:    "write the pedestal as it was tracked to the end of the run, for --pedestal",
		Formats: map[string]result.WriteFunc{".npz": result.WriteArchive},
		Archive: pedestalArchive,
	}
)

// SpectrumResult returns a spectrum in that unit as a result.
func SpectrumResult(s cluster.Spectrum, unit string) *result.Result {
	r := spectrumValues(s, unit)
	r.Kind = Spectrum
	return r
}

func spectrumValues(s cluster.Spectrum, unit string) *result.Result {
	totals := result.Axis{
		Name: "total", Label: "Cluster total", Unit: unit,
		Bins: len(s.Counts), Lo: s.Lo, Hi: s.Hi, DType: frame.Float64,
	}
	r := result.Of(nil, s.Counts, totals)
	r.Label = "clusters"
	r.Below, r.Above = s.Below, s.Above
	return r
}

// HitMapResult returns a hit map of frames like those of info as a result.
func HitMapResult(hits []uint64, info frame.Info) *result.Result {
	r := result.Of(HitMap, hits, result.PixelAxes(info.Rows, info.Cols)...)
	r.Label, r.Mask = "clusters", info.Mask
	return r
}

// SpectrumOf returns a result of the kind Spectrum in the finder's form.
func SpectrumOf(r *result.Result) (cluster.Spectrum, error) {
	counts, err := result.Data[uint64](r)
	return cluster.Spectrum{Lo: r.Axes[0].Lo, Hi: r.Axes[0].Hi, Counts: counts, Below: r.Below, Above: r.Above}, err
}

func writeSpectrum(w io.Writer, r *result.Result) error {
	s, err := SpectrumOf(r)
	if err != nil {
		return err
	}
	return table.WriteSpectrum(w, s, r.Axes[0].Unit)
}

func drawSpectrum(w io.Writer, r *result.Result) error {
	s, err := SpectrumOf(r)
	if err != nil {
		return err
	}
	marks := plot.Marks{Line: MainLine(r), Windows: r.Windows}
	return plot.MarkedSpectrum(w, r.Title, r.Axes[0].Unit, s.Edges(), s.Counts, marks)
}

func readSpectrum(f *result.File) (*result.Result, error) {
	if f.Extension != ".csv" {
		return nil, nil
	}
	s, unit, err := table.ReadSpectrum(f.Path)
	if err != nil {
		return nil, err
	}
	return spectrumValues(s, unit), nil
}

// MainLine returns that of a spectrum, or nil if it has none.
func MainLine(r *result.Result) *line.Line {
	counts, err := result.Data[uint64](r)
	if main, found := line.Main(counts, r.Axes[0].Lo, r.Axes[0].Hi); err == nil && found {
		return &main
	}
	return nil
}

func describeSpectrum(r *result.Result) (map[string]any, report.Lines) {
	a := r.Axes[0]
	keys := map[string]any{
		"spectrum": map[string]any{"bins": a.Bins, "lo": a.Lo, "hi": a.Hi, "unit": a.Unit, "below": r.Below, "above": r.Above},
		"line":     nil,
	}
	var lines report.Lines
	if main := MainLine(r); main != nil {
		keys["line"] = map[string]any{"position": main.Position, "fwhm": main.FWHM, "unit": a.Unit}
		lines.Add("main line", "at %.4g %s, with a FWHM of %.3g %[2]s", main.Position, a.Unit, main.FWHM)
	}
	switch {
	case r.Merged != nil:
		lines.Add("spectrum", "%d bins over %v:%v %s, and %d clusters below and %d above", a.Bins, a.Lo, a.Hi, a.Unit, r.Below, r.Above)
	case r.Below+r.Above > 0:
		lines.Add("spectrum", "leaves out %d clusters below %v %s, and %d at %v or above", r.Below, a.Lo, a.Unit, r.Above, a.Hi)
	}
	return keys, lines
}

func readHitMap(f *result.File) (*result.Result, error) {
	shape := f.Header.Shape
	if len(shape) != 2 || f.Header.DType != frame.Uint64 {
		return nil, nil
	}
	values, err := f.Values()
	return &result.Result{Label: "clusters", DType: frame.Uint64, Axes: result.PixelAxes(shape[0], shape[1]), Values: values}, err
}

// AlreadyMasked stands beside the flags of package pedestal, so that a written mask can take the place of the one given.
const AlreadyMasked = 128

// MaskResult returns the flags of the bad pixels, which may be nil, joined with info's mask.
func MaskResult(bad []uint8, info frame.Info) *result.Result {
	mask := make([]uint8, info.Rows*info.Cols)
	copy(mask, bad)
	for i, m := range info.Mask {
		if m != 0 {
			mask[i] |= AlreadyMasked
		}
	}
	return result.Of(Mask, mask, result.PixelAxes(info.Rows, info.Cols)...)
}

// pedestalValues are the means of a pedestal, whose file holds more than those.
type pedestalValues struct{ *pedestal.Pedestal }

func (p pedestalValues) Pieces(yield func([]byte) error) error {
	mean, err := p.Mean()
	if err != nil {
		return err
	}
	return yield(raw.Bytes(mean))
}

// PedestalResult returns p as a result.
func PedestalResult(p *pedestal.Pedestal) *result.Result {
	return &result.Result{Kind: Pedestal, Label: "ADU", DType: frame.Float64, Axes: result.PixelAxes(p.Shape()), Values: pedestalValues{p}}
}

// PedestalOf returns the pedestal behind a result of that kind.
func PedestalOf(r *result.Result) *pedestal.Pedestal { return r.Values.(pedestalValues).Pedestal }

func pedestalArchive(r *result.Result) (map[string]frame.Array, error) {
	return PedestalOf(r).Archive()
}
