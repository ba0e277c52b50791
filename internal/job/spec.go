// Package job is the engine under every front end. A Spec says what to do, and a Runner does it for one source after
// another: it opens the frames, trains the pedestal, feeds the analyses, and writes their results.
package job

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/analysis/pixelhist"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/internal/track"
)

// A Spec is the settings of a job, as plain data. Flags, Python and Go fill it. A zero is the default.
type Spec struct {
	Reading
	Training
	Computing
	Analyses

	// Outputs are the files to write for a run. Their kinds decide which analyses work.
	Outputs Outputs
	// Keep asks for the small results that the settings imply, for Runner.Result. Wanted asks for others.
	Keep   bool
	Wanted []*result.Kind
	// Force lets outputs replace files.
	Force bool

	stored bool // the data are .clust files
}

func newSpec(analyses Analyses) *Spec {
	return &Spec{Analyses: analyses, Computing: Computing{Device: "auto"}, Outputs: Outputs{}}
}

// Name returns that of the job's command.
func (s *Spec) Name() string {
	switch {
	case s.Correction != nil:
		return "correct"
	case s.Search == nil:
		return "hist"
	}
	return "find"
}

// allGains reports whether the job has a use for the pedestals of JUNGFRAU's G1 and G2. The job with no analysis only
// trains them.
func (s *Spec) allGains() bool { return s.Search == nil && s.Histogram == nil }

// Reading says how to read a run.
type Reading struct {
	Rows, Cols int // of a frame, for a run with no master
	From, To   int // half-open positions; a To of 0 is the end
	// Detector is detector.Moench or detector.Jungfrau, for frames that do not name theirs.
	Detector string
}

// Settings describes them for the front ends.
func (r *Reading) Settings() setting.List {
	return setting.List{
		setting.New("shape", setting.Shape(&r.Rows, &r.Cols),
			"shape of a frame, for a run with no master file"),
		setting.New("frames", setting.Positions(&r.From, &r.To),
			"read only the first N frames, or A up to but not including B; they count from 0, "+
				"skipped ones too"),
		setting.New("detector", setting.Choice(&r.Detector, detector.Jungfrau, detector.Moench),
			"the detector, for frames that do not name it (default that of the dark run or the pedestal)"),
	}
}

// Options returns the settings as a source takes them.
func (r Reading) Options(threads int) source.Options {
	return source.Options{Rows: r.Rows, Cols: r.Cols, From: r.From, To: r.To, Threads: threads}
}

// Training says where the pedestal comes from, how it is tracked, and which pixels to ignore.
type Training struct {
	Dark       string   // a run to train on
	MoreDarks  []string // and those after it, for JUNGFRAU's other gains
	DarkFrames int      // or the frames at the start of the data to train on
	Pedestal   string   // or a saved pedestal
	Mask       string
	// Window and Epoch are as in cluster.Options.
	Window, Epoch int
	// Carry starts each run from the pedestal that the one before it has reached.
	Carry bool
	// HighGain says that JUNGFRAU's frames are of that setting, if they do not say themselves.
	HighGain bool
	Cures
}

// Settings describes them for the front ends.
func (t *Training) Settings() setting.List {
	return append(setting.List{
		setting.New("dark", setting.File(&t.Dark, "DARK"),
			"measure the pedestal and the noise on this dark run"),
		setting.New("dark_frames", setting.Int(&t.DarkFrames, 2, math.MaxInt),
			"take the first N complete frames of DATA as the dark run, and leave them out of the "+
				"result"),
		setting.New("pedestal", setting.File(&t.Pedestal, "P.npz"),
			"use a pedestal that was saved; it brings its own --pedestal-window"),
		setting.New("pedestal_window", setting.Int(&t.Window, 2, track.MaxWindow),
			"length, in frames, of the moving average that tracks the pedestal (default 1000)"),
		setting.New("epoch", epochValue(&t.Epoch),
			"update the pedestal every N frames; 0 keeps it fixed (default 64, or an eighth of "+
				"--pedestal-window if less)"),
		setting.New("mask", setting.File(&t.Mask, "M.npy"), "ignore the pixels that are not 0 in this image"),
		setting.New("high_gain", setting.Switch(&t.HighGain), "JUNGFRAU was set to highgain0, for frames that do not say so"),
	}, t.Cures.Settings()...)
}

// CarrySetting is for the front ends that have several runs.
func (t *Training) CarrySetting() setting.Setting {
	return setting.New("carry_pedestal", setting.Switch(&t.Carry),
		"start each run from the pedestal that was tracked to the end of the run before")
}

// epochValue turns 0 into NoTracking, which packages cluster and histogram spell alike.
func epochValue(p *int) *setting.Value {
	count := setting.Int(p, 0, track.MaxEpoch)
	return setting.Func("N", func(text string) error {
		err := count.Set(text)
		if *p == 0 {
			*p = cluster.NoTracking
		}
		return err
	}, setting.At(p))
}

// Origins counts the settings that name a pedestal.
func (t *Training) Origins() (n int) {
	for _, given := range []bool{t.Dark != "", t.DarkFrames > 0, t.Pedestal != "", t.TrainsOnData()} {
		if given {
			n++
		}
	}
	return n
}

// HasPedestal reports whether the job has one. If not, it works on raw values of any type.
func (t *Training) HasPedestal() bool { return t.Origins() > 0 }

// Computing says where the work is done, and never changes its results.
type Computing struct {
	Device         string
	Threads, Batch int
}

// Settings describes them for the front ends.
func (c *Computing) Settings() setting.List {
	const mostThreads = 4096
	c.Device = cmp.Or(c.Device, "auto")
	return setting.List{
		setting.New("device", setting.Text(&c.Device, "auto|cpu|cuda[:N]"),
			"work on the CPU or on a GPU; auto takes the first GPU, if there is one"),
		setting.New("threads", setting.Int(&c.Threads, 1, mostThreads),
			"CPU threads (default all cores)"),
		setting.New("batch", setting.Int(&c.Batch, 1, math.MaxInt),
			"frames that are worked on together; it changes no result (default about 20 MB, or 40"+
				" MB on a GPU)"),
	}
}

// ForceSetting is the setting that lets outputs replace files.
func ForceSetting(force *bool) setting.Setting {
	return setting.New("force", setting.Switch(force), "replace outputs that exist")
}

// Settings describes all but the outputs, for the front ends.
func (s *Spec) Settings() setting.List {
	list := s.Training.Settings()
	switch {
	case s.Correction != nil: // its pedestal is not tracked
		list = list.Without("epoch", "common_mode")
		*list.Lookup("dark") = setting.New("dark", setting.Files(&s.Dark, &s.MoreDarks, "DARK"),
			"measure the pedestals on these dark runs, which hold JUNGFRAU's three gains in any "+
				"order")
		list.Lookup("pedestal").Help = "take a saved pedestal, SwissFEL's .h5 file, or a .npy of shape (3, rows, cols)"
	case s.Search == nil:
		list = list.Without("high_gain")
	}
	for _, a := range s.table() {
		list = append(list, a.Settings()...)
	}
	return slices.Concat(list, s.Reading.Settings(), s.Computing.Settings(), setting.List{ForceSetting(&s.Force)})
}

// OutputSettings has a setting for the files of each kind of result.
func (s *Spec) OutputSettings() (list setting.List) {
	for _, kind := range s.Kinds() {
		name := kind.Setting
		if s.Search == nil && kind == pixelhist.Histogram { // it is the job's main output
			name = "output"
		}
		list = append(list, s.Outputs.Setting(name, kind, kind.Help))
	}
	return list
}

// Kinds returns the results that the job can give.
func (s *Spec) Kinds() (kinds []*result.Kind) {
	for _, a := range s.table() {
		kinds = append(kinds, a.Kinds()...)
	}
	return append(kinds, result.All)
}

// Implied returns the kinds that the settings call for, where no file can be named for them.
func (s *Spec) Implied() (kinds []*result.Kind) {
	for _, a := range s.table() {
		for _, kind := range a.Kinds() {
			if a.Implies(kind) {
				kinds = append(kinds, kind)
			}
		}
	}
	return kinds
}

// Chooses reports whether the first run will choose a setting from its frames.
func (s *Spec) Chooses() bool {
	return slices.ContainsFunc(s.table(), func(a analysis.Spec) bool {
		chooser, ok := a.(analysis.Chooser)
		return ok && chooser.Chooses()
	})
}

// Chosen returns the settings that a run with this summary has chosen from its frames. Runs that are to be added to
// it need them.
func (s *Spec) Chosen(summary json.RawMessage) setting.Values {
	chosen := setting.Values{}
	for _, a := range s.table() {
		if chooser, ok := a.(analysis.Chooser); ok {
			maps.Copy(chosen, chooser.Chosen(summary))
		}
	}
	return chosen
}

// Reads returns the paths that the settings name to be read, by setting.
func (s *Spec) Reads() map[setting.Name]string {
	paths := setting.Numbered("dark", s.Dark, s.MoreDarks)
	paths["pedestal"], paths["mask"] = s.Pedestal, s.Mask
	for _, a := range s.table() {
		if reader, ok := a.(analysis.Reader); ok {
			maps.Copy(paths, reader.Reads())
		}
	}
	maps.DeleteFunc(paths, func(_ setting.Name, path string) bool { return path == "" })
	return paths
}

// asked is an analysis.Asked. A search always has its spectrum, since each summary gives the main line.
func (s *Spec) asked(kind *result.Kind) bool {
	switch {
	case len(s.Outputs[kind]) > 0 || slices.Contains(s.Wanted, kind) || s.gathered(kind):
		return true
	case kind == search.Spectrum:
		return s.Search != nil
	}
	return s.Keep && kind.Small && slices.Contains(s.Implied(), kind) && !(s.stored && kind == search.Mask)
}

// Kept returns the small results that the job gives.
func (s *Spec) Kept() []*result.Kind {
	return slices.DeleteFunc(s.Kinds(), func(kind *result.Kind) bool { return !kind.Small || !s.asked(kind) })
}

// Check refuses settings that are wrong whatever the files hold.
func (s *Spec) Check() error {
	dark, darkFrames, saved := setting.Name("dark"), setting.Name("dark_frames"), setting.Name("pedestal")
	if s.stored {
		if err := s.checkStored(); err != nil {
			return err
		}
	}
	switch {
	case (s.Search != nil || s.Correction != nil) && !s.stored && s.Origins() != 1:
		return setting.Usagef("give exactly one of %v, %v and %v, or else %v", dark, darkFrames, saved, setting.On("lit_darks"))
	case s.Origins() > 1:
		return setting.Usagef("give at most one of %v, %v and %v", dark, darkFrames, saved)
	case s.DarkFrames < 0 || s.DarkFrames == 1:
		return setting.Usagef("%v is %d, and at least 2 are needed", darkFrames, s.DarkFrames)
	case s.From < 0 || s.To != 0 && s.To <= s.From:
		return setting.Usagef("the positions %d:%d hold no frames", s.From, s.To)
	case s.To > 0 && s.To <= s.DarkFrames:
		return setting.Usagef("%v ends at %d, within the %d dark frames; it counts from the start of the run", setting.Name("frames"), s.To, s.DarkFrames)
	case !slices.Contains([]string{"", detector.Moench, detector.Jungfrau}, s.Detector):
		return setting.Usagef("the detector is %q: want %s or %s", s.Detector, detector.Moench, detector.Jungfrau)
	}
	if err := s.checkCures(); err != nil {
		return err
	}
	for _, a := range s.table() {
		if err := a.Check(s.asked); err != nil {
			return err
		}
	}
	return s.checkGathering()
}
