package cli

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/output"
)

func newInfoCommand() *cobra.Command {
	var source sourceFlags
	var format cluster.Format
	cmd := newCommand("info FILE", "Describe a run or a .clust file", []string{"FILE"},
		func(cmd *cobra.Command, c *console, args []string) error {
			if format != (cluster.Format{}) || holdsClusters(args[0]) {
				return describeClusters(cmd.Context(), c, args[0], format)
			}
			return describeRun(c, args[0], source)
		})
	fs := cmd.Flags()
	source.addShape(fs)
	fs.Var(choiceValue(&format.Size, 2, 3, 5, 7, 9), "size", "side of a cluster, in a .clust file with no sidecar (default 3)")
	fs.Var(recordTypeValue(&format.DType), "dtype", "type of its values (default int32)")
	return cmd
}

// holdsClusters goes by the name, or by a sidecar, since a .clust file has no magic number.
func holdsClusters(path string) bool {
	final, _ := strings.CutSuffix(path, output.Suffix)
	switch extension(final) {
	case ".clust", ".clust2":
		return true
	case ".npy", ".raw", ".dat", ".json":
		return false
	}
	_, err := os.Stat(final + ".json" + path[len(final):])
	return err == nil
}

func describeRun(c *console, path string, source sourceFlags) error {
	m, err := detector.Describe(path, detector.Options{Rows: source.rows, Cols: source.cols})
	if err != nil {
		return err
	}
	warnings := joinWarnings(m.Warnings)
	if m.Unreadable != "" {
		warnings = append(warnings, frame.Warning{Code: "unreadable", Message: m.Unreadable})
	}
	seconds := func(s float64) time.Duration { return time.Duration(s*float64(time.Second) + 0.5) }
	var l lines
	l.add("format", "%s", m.Format)
	l.addIf(m.Detector != "", "detector", "%s", m.Detector)
	l.add("frames", "%d", m.Frames)
	l.addIf(m.FramesPlanned > 0, "planned", "%d", m.FramesPlanned)
	l.addIf(m.Rows > 0, "shape", "%dx%d", m.Rows, m.Cols)
	l.addIf(m.DType != 0, "dtype", "%v", m.DType)
	l.add("data files", "%d, with %d bytes", m.DataFiles, m.DataBytes)
	l.addIf(m.Master != "", "master", "%s, version %s", m.Master, m.MasterVersion)
	l.addIf(m.Timestamp != "", "written", "%s", m.Timestamp)
	l.addIf(m.TimingMode != "", "timing", "%s, exposure %v, period %v", m.TimingMode, seconds(m.Exposure), seconds(m.Period))
	l.addIf(m.PortsDown > 0, "ports", "%d down and %d across, each %dx%d", m.PortsDown, m.PortsAcross, m.PortRows, m.PortCols)
	l.addIf(len(m.DisabledPorts) > 0, "disabled ports", "%v", m.DisabledPorts)
	for _, r := range m.ROIs {
		l.add("region", "rows %d:%d, columns %d:%d", r.YMin, r.YMax, r.XMin, r.XMax)
	}
	l.addIf(m.RowsRead > 0, "rows read", "%d", m.RowsRead)
	l.addIf(m.DiscardPolicy != "", "lost packets", "%s", m.DiscardPolicy)
	l.addIf(m.ADCOrder, "pixel order", "an old MOENCH03's, put right on reading")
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
	r, err := cluster.Open(path, format)
	if err != nil {
		return err
	}
	defer r.Close()
	s := clustersSummary{Path: path, Kind: "clust", Format: r.Format(), Warnings: joinWarnings(r.Warnings())}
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
	var l lines
	l.add("format", "clust")
	l.add("records", "%d×%d %v", s.Size, s.Size, s.DType)
	l.add("frames", "%d", s.Frames)
	l.addIf(s.Frames > 0, "numbers", "%d to %d", s.FirstNumber, s.LastNumber)
	l.add("clusters", "%d", s.Clusters)
	if s.Finished != nil {
		l.add("finished", "%t", *s.Finished)
	}
	l.addIf(!described, "sidecar", "none, so the records' size and type are assumed; --size and --dtype set them")
	if described {
		s.Sidecar = &sidecar
		settings, _ := json.Marshal(sidecar.Settings) // it was read from JSON
		l.addIf(sidecar.Settings != nil, "settings", "%s", settings)
		for _, role := range slices.Sorted(maps.Keys(sidecar.Inputs)) {
			l.add("input", "%s: %s", role, sidecar.Inputs[role])
		}
		for _, w := range sidecar.Warnings {
			l.add("warned of", "%s", w.Message)
		}
	}
	return c.report(s, l, s.Warnings)
}
