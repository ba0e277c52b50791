package job

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/source"
)

// An InfoSpec is the settings of Describe: what a file does not say of itself.
type InfoSpec struct {
	reading Reading
	format  cluster.Format
}

// Settings describes it for the front ends.
func (s *InfoSpec) Settings() setting.List {
	return append(s.reading.Settings().Only("shape"),
		setting.New("size", setting.Choice(&s.format.Size, 2, 3, 5, 7, 9),
			"side of a cluster, in a .clust file with no .json file beside it (default 3)"),
		setting.New("dtype", search.RecordType(&s.format.DType),
			"type of a cluster's values, in such a file (default int32)"))
}

// A Description tells of a run or a .clust file.
type Description struct {
	Summary  any // the keys of its JSON are stable
	Lines    report.Lines
	Warnings []frame.Warning
}

// arrayFormat is the format of frames that a program has in memory.
const arrayFormat = "array"

// Describe tells of a .clust file or a run, also one that the other jobs refuse.
func Describe(ctx context.Context, spec *InfoSpec, name string, hooks Hooks) (*Description, error) {
	if open := hooks.Sources[name]; open != nil {
		run, err := open(0, 0)
		if err != nil {
			return nil, err
		}
		defer run.Close()
		info := run.Info()
		return describeRun(detector.Metadata{
			Path: name, Format: arrayFormat,
			Frames: info.Frames, Rows: info.Rows, Cols: info.Cols, DType: info.DType,
		}), nil
	}
	if spec.format != (cluster.Format{}) || source.HoldsClusters(name) {
		return describeClusters(ctx, name, spec.format)
	}
	shape := detector.Options{Rows: spec.reading.Rows, Cols: spec.reading.Cols}
	m, err := detector.Describe(name, shape)
	if err != nil {
		return nil, err
	}
	return describeRun(m), nil
}

func describeRun(m detector.Metadata) *Description {
	warnings := report.JoinWarnings(m.Warnings)
	if m.Unreadable != "" {
		warnings = append(warnings, frame.Warning{Code: "unreadable", Message: m.Unreadable})
	}
	seconds := func(s float64) time.Duration { return time.Duration(s*float64(time.Second) + 0.5) }
	var l report.Lines
	l.Add("format", "%s", m.Format)
	l.AddIf(m.Dataset != "", "dataset", "%s", report.Printable(m.Dataset))
	l.AddIf(m.Detector != "", "detector", "%s", m.Detector)
	l.Add("frames", "%d", m.Frames)
	l.AddIf(m.FramesPlanned > 0, "planned", "%d", m.FramesPlanned)
	l.AddIf(m.Rows > 0, "shape", "%dx%d", m.Rows, m.Cols)
	l.AddIf(m.DType != 0, "dtype", "%v", m.DType)
	l.AddIf(m.Format != arrayFormat, "data files", "%d, with %d bytes", m.DataFiles, m.DataBytes)
	l.AddIf(m.Master != "", "master", "%s, version %s", m.Master, m.MasterVersion)
	l.AddIf(m.Timestamp != "", "written", "%s", m.Timestamp)
	l.AddIf(m.TimingMode != "", "timing", "%s, exposure %v, period %v", m.TimingMode, seconds(m.Exposure), seconds(m.Period))
	l.AddIf(m.PortsDown > 0, "ports", "%d down and %d across, each %dx%d", m.PortsDown, m.PortsAcross, m.PortRows, m.PortCols)
	l.AddIf(len(m.DisabledPorts) > 0, "disabled ports", "%v", m.DisabledPorts)
	for _, r := range m.ROIs {
		l.Add("region", "rows %d:%d, columns %d:%d", r.YMin, r.YMax, r.XMin, r.XMax)
	}
	l.AddIf(m.RowsRead > 0, "rows read", "%d", m.RowsRead)
	l.AddIf(m.DiscardPolicy != "", "lost packets", "%s", m.DiscardPolicy)
	if s := m.Scan; s != nil {
		l.Add("scan", "DAC %s from %d to %d in steps of %d, settling for %v", s.DAC, s.Start, s.Stop, s.Step, seconds(s.SettleSeconds))
	}
	for _, key := range slices.Sorted(maps.Keys(m.ExtraHeader)) {
		l.Add("extra header", "%s: %s", key, m.ExtraHeader[key])
	}
	l.AddIf(m.ADCOrder, "pixel order", "an old MOENCH03's, put right on reading")
	summary := struct {
		detector.Metadata
		Warnings []frame.Warning `json:"warnings"`
	}{m, warnings}
	return &Description{Summary: summary, Lines: l, Warnings: warnings}
}

type clustersSummary struct {
	Path string `json:"path"`
	Kind string `json:"format"`
	cluster.Format
	Frames      int              `json:"frames"`
	Clusters    int              `json:"clusters"`
	FirstNumber uint64           `json:"first_frame_number"`
	LastNumber  uint64           `json:"last_frame_number"`
	Finished    *bool            `json:"finished"` // nil if nothing says
	Sidecar     *cluster.Sidecar `json:"sidecar"`
	Warnings    []frame.Warning  `json:"warnings"`
}

// describeClusters reads the whole file: that is the only check of it there is.
func describeClusters(ctx context.Context, path string, format cluster.Format) (*Description, error) {
	r, err := cluster.Open(output.Described(path), format)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	s := clustersSummary{Path: path, Kind: "clust", Format: r.Format(), Warnings: report.JoinWarnings(r.Warnings())}
	for ; ; s.Frames++ {
		found, err := r.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		if s.LastNumber, s.Clusters = found.Number, s.Clusters+found.Len(); s.Frames == 0 {
			s.FirstNumber = found.Number
		}
	}
	sidecar, described := r.Sidecar()
	if finished := len(s.Warnings) == 0; described || !finished {
		s.Finished = &finished
	}
	var l report.Lines
	l.Add("format", "clust")
	l.Add("records", "%d×%d %v", s.Size, s.Size, s.DType)
	l.Add("frames", "%d", s.Frames)
	l.AddIf(s.Frames > 0, "numbers", "%d to %d", s.FirstNumber, s.LastNumber)
	l.Add("clusters", "%d", s.Clusters)
	if s.Finished != nil {
		l.Add("finished", "%t", *s.Finished)
	}
	l.AddIf(!described, "sidecar", "none, so the records' size and type are assumed; --size and --dtype set them")
	if described {
		s.Sidecar = &sidecar
		settings, _ := json.Marshal(sidecar.Settings) // it was read from JSON
		l.AddIf(sidecar.Settings != nil, "settings", "%s", settings)
		for _, role := range slices.Sorted(maps.Keys(sidecar.Inputs)) {
			l.Add("input", "%s: %s", role, sidecar.Inputs[role])
		}
		for _, w := range sidecar.Warnings {
			l.Add("warned of", "%s", w.Message)
		}
	}
	return &Description{Summary: s, Lines: l, Warnings: s.Warnings}, nil
}
