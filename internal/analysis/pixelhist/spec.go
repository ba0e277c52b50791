// Package pixelhist is the analysis that fills a histogram for each pixel, alone or beside the search.
package pixelhist

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/histogram"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
)

// The kinds of result.
var (
	Histogram = &result.Kind{
		Name: "histogram", Noun: "histogram", ScanFile: "hist.npy",
		Setting: "hist", Form: "OUT.npy", Help: "write a histogram for each pixel, of shape (rows, cols, bins), and OUT.npy.json beside it",
		Formats: map[string]result.WriteFunc{".npy": result.WriteCounts}, Sidecar: writeSidecar,
		Read: read, Compare: compare, Describe: describe, Saturates: true,
	}
	PixelSum = &result.Kind{
		Name: "pixel_sum", Noun: "sum over the pixels",
		Setting: "plot", Form: "P.png", Help: "draw the sum over the pixels",
		Formats: map[string]result.WriteFunc{".png": drawSum},
	}
)

// Spec is the settings of the histogram. They are those of histogram.Options, so a zero is the default.
type Spec struct {
	// Alone says that there is no search. The histogram then has all its settings, under their short names.
	Alone bool

	Bins      int
	Range     [2]float64 // if it is not set, the first run chooses it for all
	RangeFrom string     // a histogram whose axis is taken
	CountType frame.DType
	NSigma    float64

	chosen bool // Range was taken from frames
}

// Default has the histogram's defaults written out, so that the help can show them.
func Default(alone bool) *Spec { return &Spec{Alone: alone, CountType: frame.Uint32, NSigma: 3} }

func (s *Spec) name(short setting.Name) setting.Name {
	if s.Alone {
		return short
	}
	return "hist_" + short
}

func (s *Spec) hasRange() bool { return s.Range != [2]float64{} }

// Settings implements analysis.Spec.
func (s *Spec) Settings() setting.List {
	list := setting.List{
		setting.New(s.name("bins"), setting.Int(&s.Bins, 1, histogram.MaxBins),
			"bins in each pixel's histogram"),
		setting.New(s.name("range"), setting.Range(&s.Range), "range of the bins, in ADU (default taken from the first frames)"),
	}
	if !s.Alone {
		return list
	}
	countType := setting.Choice(&s.CountType, frame.Uint8, frame.Uint16, frame.Uint32, frame.Uint64)
	return append(list,
		setting.New("range_from", setting.File(&s.RangeFrom, "OTHER.npy"), "take the range and the bins of this histogram, so that the two can be merged"),
		setting.New("count_type", countType, "type of the counts, which stop at its maximum"),
		setting.New("n_sigma", setting.Positive(&s.NSigma),
			"track the pedestal with the values that lie within this many times the pixel's noise"))
}

// Kinds implements analysis.Spec.
func (s *Spec) Kinds() []*result.Kind {
	if s.Alone {
		return []*result.Kind{Histogram, PixelSum}
	}
	return []*result.Kind{Histogram}
}

// Reads implements analysis.Reader.
func (s *Spec) Reads() map[setting.Name]string {
	return map[setting.Name]string{"range_from": s.RangeFrom}
}

// Check implements analysis.Spec.
func (s *Spec) Check(asked analysis.Asked) error {
	bins, bounds := s.name("bins"), s.name("range")
	switch {
	case s.Alone && !asked(Histogram):
		return setting.Usagef("there is nothing to write: give %v OUT.npy or %v R.h5",
			setting.Name("output"), result.All.Setting)
	case s.Alone && s.Bins == 0 && s.RangeFrom == "":
		return setting.Usagef("give %v", bins)
	case s.hasRange() && s.RangeFrom != "":
		return setting.Usagef("give %v or %v, and not both", bounds, setting.Name("range_from"))
	case !s.Alone && asked(Histogram) && s.Bins == 0:
		return setting.Usagef("%v needs %v", Histogram.Setting, bins)
	case !asked(Histogram) && s.Implies(Histogram):
		return setting.Usagef("%v and %v need %v OUT.npy", bins, bounds, Histogram.Setting)
	}
	return nil
}

// Implies implements analysis.Spec.
func (s *Spec) Implies(*result.Kind) bool { return s.Alone || s.Bins > 0 || s.hasRange() }

// Takes implements analysis.Spec.
func (*Spec) Takes(asked analysis.Asked) analysis.Input {
	if asked(Histogram) {
		return analysis.Frames
	}
	return analysis.Nothing
}

// Chooses implements analysis.Chooser.
func (s *Spec) Chooses() bool { return s.Bins > 0 && s.RangeFrom == "" && (s.chosen || !s.hasRange()) }

// Chosen implements analysis.Chooser.
func (s *Spec) Chosen(summary json.RawMessage) setting.Values {
	var first struct{ Histogram *contents }
	if !s.Chooses() || json.Unmarshal(summary, &first) != nil || first.Histogram == nil {
		return nil
	}
	a := first.Histogram.Axis
	return setting.Values{s.name("range"): fmt.Appendf(nil, "[%v,%v]", a.Lo, a.Hi)}
}

// Open implements analysis.Spec.
func (s *Spec) Open(env *analysis.Env) (analysis.Analysis, error) {
	info := env.Info
	if !slices.Contains([]frame.DType{frame.Uint16, frame.Float32, frame.Float64}, info.DType) {
		return nil, fmt.Errorf("%s: the frames are %v, and a histogram takes uint16, float32 or float64", info.Name, info.DType)
	}
	h := &Filler{spec: s, env: env, opt: histogram.Options{
		Bins: s.Bins, Range: s.Range, CountType: cmp.Or(s.CountType, frame.Uint32), NSigma: s.NSigma,
		Epoch: env.Epoch, PedestalWindow: env.Window, DType: info.DType, Mask: info.Mask, Threads: env.Pipeline.Threads(),
		CommonMode: env.Cure.Block, Negative: env.Cure.Negative,
	}}
	if s.RangeFrom != "" {
		if err := h.copyAxis(s.RangeFrom); err != nil {
			return nil, err
		}
	}
	if err := h.check(); err != nil {
		return nil, err
	}
	return h, nil
}
