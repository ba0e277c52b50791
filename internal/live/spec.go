// Package live does a job on one acquisition after another as the frames come, passes them on to a ring, and keeps
// what the web page shows.
package live

import (
	"cmp"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/ring"
)

// A Spec is the settings of a live run. The paths of its outputs are the ends of each acquisition's names.
type Spec struct {
	*job.Spec
	Source       string // tcp://HOST:PORT or ring://NAME
	Stream       detector.StreamOptions
	Export       Export
	Folder       string // for each acquisition's files; "" for none
	FrameFormat  string // of the converted frames in it: h5, which is the default, npy or none
	Acquisitions int    // to search before it ends; 0 is no limit
	// NoRetake, if set, is the reason to refuse every retake of the pedestal. No flag sets it.
	NoRetake string
}

// NewSpec returns the defaults for a job that searches or converts.
func NewSpec(each *job.Spec) *Spec {
	return &Spec{
		Spec: each, Stream: detector.StreamOptions{UDPPorts: 1},
		Export: Export{Slots: 3, Stack: 1, Protocol: ring.V05},
	}
}

// verb says what is done to a frame.
func (s *Spec) verb() string {
	if s.Correction != nil {
		return "converted"
	}
	return "searched"
}

// Settings describes it for the front ends.
func (s *Spec) Settings() setting.List {
	list := s.searchSettings()
	if s.Correction == nil {
		return list
	}
	list.Lookup("output").Help = "write the frames and the sum of each acquisition in this folder"
	list.Lookup("export").Help = "pass the converted frames on to this ring, which never waits"
	list.Lookup("acquisitions").Help = "exit after this many have been converted (default never)"
	format := setting.New("frame_format", setting.Choice(&s.FrameFormat, "h5", "npy", "none"),
		"of each acquisition's frames; none writes only their sum (default h5)")
	return append(list.Without("carry_pedestal", "export_subtracted"), format)
}

func (s *Spec) searchSettings() setting.List {
	shared := s.Spec.Settings().Without("frames", "force")
	shared.Lookup("dark_frames").Help = "train on the first N complete frames that come, and leave them out of the results"
	stream, export := &s.Stream, &s.Export
	return slices.Concat(
		setting.List{setting.New("output", setting.File(&s.Folder, "DIR"), "write the clusters of each acquisition in this folder")},
		s.OutputSettings().Without("output"), shared,
		setting.List{
			s.CarrySetting(),
			setting.New("udp_ports", setting.Int(&stream.UDPPorts, 1, 1024), "the detector's UDP ports, each of which has a socket from PORT on"),
			setting.New("rows_read", setting.Int(&stream.RowsRead, 1, 512), "the detector's readnrows, if it reads out only part; the stream does not say"),
			setting.New("adc_order", setting.Switch(&stream.ADCOrder), "the frames are an old MOENCH03's, in the order of its ADCs"),
			setting.New("acquisitions", setting.Int(&s.Acquisitions, 1, math.MaxInt), "exit after this many have been searched (default never)"),
			setting.New("export", setting.File(&export.Name, "RING"), "pass the frames on to this ring, which never waits for a reader"),
			setting.New("export_subtracted", setting.Switch(&export.Subtracted), "export float32 frames less the pedestal, and not the raw ones"),
			setting.New("export_stack", setting.Int(&export.Stack, 1, ring.MaxStack), "most frames in a slot; a stock peer sees them as one tall frame"),
			setting.New("export_slots", setting.Int(&export.Slots, 1, ring.MaxSlots), "slots in the ring"),
			setting.New("export_protocol", setting.Choice(&export.Protocol, ring.V05, ring.V06), "the wire format of cuda-link 1.x, or of 2.x"),
			setting.New("export_group", setting.Text(&export.Group, "GROUP"),
				"let this group of users read the ring too: a name or a number"),
		})
}

// Check refuses settings that are wrong whatever comes.
func (s *Spec) Check() error {
	isRing, exported := source.IsRing(s.Source), source.RingName(s.Export.Name)
	switch {
	case !isRing && !strings.HasPrefix(s.Source, source.StreamScheme):
		return setting.Usagef("SOURCE is %q: want tcp://HOST:PORT or ring://NAME; %s reads files",
			s.Source, s.Name())
	case isRing && (s.Stream.UDPPorts > 1 || s.Stream.ADCOrder || s.Stream.RowsRead > 0):
		return setting.Usagef("--udp-ports, --rows-read and --adc-order are for a tcp:// source")
	case isRing && source.RingName(s.Source) == exported:
		return setting.Usagef("--export names the ring that the frames come from")
	case s.FrameFormat != "" && s.Folder == "":
		return setting.Usagef("--frame-format needs -o DIR")
	case exported == "" && s.Correction != nil && s.Export.Stack > 1:
		return setting.Usagef("--export-stack needs --export RING")
	case exported == "" && (s.Export.Subtracted || s.Export.Stack > 1):
		return setting.Usagef("--export-subtracted and --export-stack need --export RING")
	case exported == "" && s.Export.Group != "":
		return setting.Usagef("--export-group needs --export RING")
	}
	if err := cmp.Or(s.Spec.Check(), s.CheckOnce(s.Source)); err != nil {
		return err
	}
	for _, name := range s.Outputs.Files() {
		switch {
		case s.Folder == "":
			return setting.Usagef("%s needs -o DIR, where each acquisition gets its own", name)
		case name != filepath.Base(name):
			own := filepath.Join(s.Folder, "acq_NNNNNN_"+filepath.Base(name))
			return setting.Usagef("%s: give a name with no folder; each acquisition gets %s", name, own)
		}
	}
	return output.CheckNames(s.newFolder().ends.Files(), nil)
}
