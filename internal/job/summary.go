package job

import (
	"maps"
	"slices"
	"time"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
)

// A Summary tells of one run. Its JSON has the keys below, and those that the analyses and the results add. All are stable.
type Summary struct {
	Finished      bool `json:"finished"`
	Frames        int  `json:"frames"`
	SkippedFrames int  `json:"skipped_frames"`

	StartupSeconds  float64 `json:"startup_seconds"`
	FinishSeconds   float64 `json:"finish_seconds"`
	FramesPerSecond float64 `json:"frames_per_second"`

	Device     string `json:"device"`
	DeviceName string `json:"device_name"`
	Fallback   string `json:"fallback,omitempty"`
	Backend    string `json:"backend"`
	Threads    int    `json:"threads"`
	Batch      int    `json:"batch"`

	Inputs     map[string]string  `json:"inputs"`
	Outputs    []string           `json:"outputs"`
	Source     frame.SourceStats  `json:"source"`
	DarkSource *frame.SourceStats `json:"dark_source,omitempty"`
	Warnings   []frame.Warning    `json:"warnings"`

	// Clusters is how many passed the cuts. The JSON has it only for a job that has clusters.
	Clusters int `json:"-"`
	// Seconds is the time from the first frame to the last. The JSON has it as search_seconds,
	// convert_seconds or fill_seconds.
	Seconds float64 `json:"-"`
	// Stop is what cut the run short: the end of its context, or the loss of its source.
	Stop error `json:"-"`
	// Keys are those that the analyses and the results add.
	Keys map[string]any `json:"-"`

	searched, stored, converted bool
	lines                       report.Lines
}

func (run *Run) newSummary() *Summary {
	r := run.runner
	counts, dev := run.frames.Stats(), r.dev.Info()
	s := &Summary{
		Finished: run.stop == nil, Stop: run.stop, SkippedFrames: report.Skipped(counts),
		Device: dev.ID, DeviceName: dev.Name, Batch: r.pipe.Batch(),
		Inputs: run.known.Inputs, Outputs: []string{}, Source: counts, DarkSource: r.darks.runs.stats(), Warnings: run.known.Warnings,
		Keys: map[string]any{}, searched: r.spec.Search != nil, stored: r.spec.stored, converted: r.spec.Correction != nil,
	}
	if err := r.dev.Fallback(); err != nil {
		s.Fallback = err.Error()
	}
	return s
}

func (s *Summary) add(told analysis.Report) {
	if s.Backend == "" {
		s.Frames, s.Backend, s.Threads = told.Frames, told.Backend, told.Threads
	}
	if told.Clusters != nil {
		s.Clusters = *told.Clusters
		s.Keys["clusters"] = s.Clusters
	}
	for key, value := range told.Keys {
		if _, taken := s.Keys[key]; !taken {
			s.Keys[key] = value
		}
	}
	s.lines = append(s.lines, told.Lines...)
	s.Warnings = report.JoinWarnings(s.Warnings, told.Warnings)
}

// addResult takes a result that has been written.
func (s *Summary) addResult(r *result.Result) {
	// Two analyses may check the same frames, and one warning of each code is enough.
	s.Warnings = monitor.AddNew(slices.Clip(s.Warnings), r.Warnings)
	if r.Kind.Describe != nil {
		keys, lines := r.Kind.Describe(r)
		maps.Copy(s.Keys, keys)
		s.lines = append(s.lines, lines...)
	}
}

func (s *Summary) setTimes(run *Run) {
	worked := run.ended.Sub(run.started)
	s.StartupSeconds = run.started.Sub(run.begun).Seconds()
	s.Seconds = worked.Seconds()
	s.FinishSeconds = time.Since(run.ended).Seconds()
	s.FramesPerSecond = report.PerSecond(s.Frames, worked)
	switch {
	case s.searched:
		s.Keys["search_seconds"] = s.Seconds
	case s.converted:
		s.Keys["convert_seconds"] = s.Seconds
	default:
		s.Keys["fill_seconds"] = s.Seconds
	}
}

// Stats returns those of the search, if there was one.
func (s *Summary) Stats() cluster.Stats {
	stats, _ := s.Keys["stats"].(cluster.Stats)
	return stats
}

// MarshalJSON implements json.Marshaler.
func (s *Summary) MarshalJSON() ([]byte, error) {
	type fields Summary // which has no MarshalJSON
	return report.JoinJSON((*fields)(s), s.Keys)
}

// Lines returns the summary for people.
func (s *Summary) Lines() (lines report.Lines) {
	verb := "counted"
	switch {
	case s.stored:
		verb = "read"
	case s.searched:
		verb = "searched"
	case s.converted:
		verb = "converted"
	}
	lines.Add("frames", "%d %s, %d skipped", s.Frames, verb, s.SkippedFrames)
	lines.AddIf(s.searched, "clusters", "%d, %.1f a frame", s.Clusters, float64(s.Clusters)/float64(s.Frames))
	lines = append(lines, s.lines...)
	lines.AddIf(s.Source.Dropped > 0, "dropped", "%d frames", s.Source.Dropped)
	lines.Add("rate", "%.0f frames/s: %.2f s, after %.2f s of start-up", s.FramesPerSecond, s.Seconds, s.StartupSeconds)
	lines.Add("back end", "%s on %s (%s)", s.Backend, s.Device, s.DeviceName)
	lines.AddOutputs(s.Outputs)
	return lines
}
