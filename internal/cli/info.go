package cli

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/source"
)

func newInfoCommand() *cobra.Command {
	var reading job.Reading
	var format cluster.Format
	cmd := newCommand("info FILE", "Describe a run or a .clust file", []string{"FILE"},
		func(cmd *cobra.Command, c *console, args []string) error {
			if format != (cluster.Format{}) || source.HoldsClusters(args[0]) {
				return describeClusters(cmd.Context(), c, args[0], format)
			}
			return describeRun(c, args[0], reading)
		})
	fs := cmd.Flags()
	addSettings(cmd, reading.Settings().Only("shape"))
	fs.Var(setting.Choice(&format.Size, 2, 3, 5, 7, 9), "size", "side of a cluster, in a .clust file with no sidecar (default 3)")
	fs.Var(search.RecordType(&format.DType), "dtype", "type of its values (default int32)")
	return cmd
}

func describeRun(c *console, path string, reading job.Reading) error {
	m, err := detector.Describe(path, detector.Options{Rows: reading.Rows, Cols: reading.Cols})
	if err != nil {
		return err
	}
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
	l.Add("data files", "%d, with %d bytes", m.DataFiles, m.DataBytes)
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
	return c.report(struct {
		detector.Metadata
		Warnings []frame.Warning `json:"warnings"`
	}{m, warnings}, l, warnings)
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
func describeClusters(ctx context.Context, c *console, path string, format cluster.Format) error {
	r, err := cluster.Open(output.Described(path), format)
	if err != nil {
		return err
	}
	defer r.Close()
	s := clustersSummary{Path: path, Kind: "clust", Format: r.Format(), Warnings: report.JoinWarnings(r.Warnings())}
	for ; ; s.Frames++ {
		found, err := r.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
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
	return c.report(s, l, s.Warnings)
}
