// Package search is the analysis that finds clusters. It passes them on to the cluster analyses. The spectrum and the
// hit map are counted inside the finder's kernels, and are its results.
package search

import (
	"cmp"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/internal/table"
)

// Spec is the settings that decide which clusters are found, beside those of the pedestal. They are those of
// cluster.Options, so a zero is the default.
type Spec struct {
	Size          int
	DType         frame.DType
	NSigma        float64
	TrackNoise    bool
	Relock        bool
	SpectrumBins  int
	SpectrumRange [2]float64

	// KeepIncomplete has the source salvage incomplete frames.
	KeepIncomplete bool
}

// Default has the finder's defaults written out, so that the help can show them.
func Default() *Spec {
	return &Spec{Size: 3, DType: frame.Int32, NSigma: 5, SpectrumBins: 2048}
}

// Format returns the layout of the records.
func (s *Spec) Format() cluster.Format {
	return cluster.Format{Size: cmp.Or(s.Size, 3), DType: cmp.Or(s.DType, frame.Int32)}
}

// RecordType is a setting's value for the type of a record's values.
func RecordType(p *frame.DType) *setting.Value {
	return setting.Choice(p, frame.Int32, frame.Int16, frame.Float32, frame.Float64)
}

// Settings implements analysis.Spec.
func (s *Spec) Settings() setting.List {
	return setting.List{
		setting.New("size", setting.Choice(&s.Size, 3, 5, 7, 9), "side of a cluster, in pixels"),
		setting.New("n_sigma", setting.Positive(&s.NSigma),
			"threshold for a photon, in multiples of the pixel's noise"),
		setting.New("dtype", RecordType(&s.DType),
			"type in which a cluster's pixel values are stored"),
		setting.New("track_noise", setting.Switch(&s.TrackNoise),
			"track the noise as well as the pedestal, which helps if the dark run had photons"),
		setting.New("relock", setting.Switch(&s.Relock),
			"when a pixel's dark level jumps, take the new level as its pedestal"),
		setting.New("spectrum_bins", setting.Int(&s.SpectrumBins, 1, table.MaxSpectrumBins), "bins in the spectrum"),
		setting.New("spectrum_range", setting.Range(&s.SpectrumRange), "range of the spectrum (default 0:8192 ADU, or with --gain 0:40.96 keV)"),
		setting.New("keep_incomplete", setting.Switch(&s.KeepIncomplete),
			"do not skip a frame that lost packets, but search the rows that arrived"),
	}
}

// Kinds implements analysis.Spec.
func (*Spec) Kinds() []*result.Kind { return []*result.Kind{Spectrum, HitMap, Mask, Pedestal} }

// Check implements analysis.Spec. The finder checks the values.
func (*Spec) Check(analysis.Asked) error { return nil }

// Implies implements analysis.Spec.
func (*Spec) Implies(kind *result.Kind) bool { return kind != Pedestal }

// Takes implements analysis.Spec. The summary needs the search, whatever else is asked for.
func (*Spec) Takes(analysis.Asked) analysis.Input { return analysis.Frames }

// Open implements analysis.Spec.
func (s *Spec) Open(env *analysis.Env) (analysis.Analysis, error) {
	if s.TrackNoise && env.Epoch == cluster.NoTracking {
		env.Observer.Note("%v has no effect, since %v 0 turns tracking off", setting.Name("track_noise"), setting.Name("epoch"))
	}
	if s.KeepIncomplete && env.Cure.Block != [2]int{} {
		return nil, setting.Usagef("%v cannot go with %v, or a pedestal that was trained with that: lost rows would be taken for an offset",
			setting.On("keep_incomplete"), setting.Name("common_mode"))
	}
	placements := map[analysis.Input]cluster.Placement{
		analysis.Nothing:                              cluster.Nowhere,
		analysis.HostRecords:                          cluster.OnHost,
		analysis.DeviceRecords:                        cluster.OnDevice,
		analysis.HostRecords | analysis.DeviceRecords: cluster.OnBoth,
	}
	finder, err := cluster.NewFinder(env.Device, env.Info.Rows, env.Info.Cols, cluster.Options{
		Size: s.Size, DType: s.DType, NSigma: s.NSigma, TrackNoise: s.TrackNoise,
		PedestalWindow: env.Window, Epoch: env.Epoch, Mask: env.Info.Mask, GainBits: source.HasGainBits(env.Info),
		CommonMode: env.Cure.Block, Negative: env.Cure.Negative, Relock: s.Relock,
		Spectrum: env.Asked(Spectrum), SpectrumBins: s.SpectrumBins, SpectrumRange: s.SpectrumRange,
		Records: placements[env.Records], Threads: env.Pipeline.Threads(), InFlight: env.Pipeline.InFlight(),
	})
	if err != nil {
		return nil, err
	}
	a := &Search{env: env, finder: finder, salvages: s.KeepIncomplete, losses: losses{pixels: env.Info.Rows * env.Info.Cols}}
	if err := a.reserve(); err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}
