// Package analysis says what an analysis is: a step that takes frames or clusters, and gives results. It knows
// nothing of scheduling or front ends. Each analysis is a package below this one, and package job has their table.
package analysis

import (
	"context"
	"encoding/json"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/pedestal"
)

// A Spec is the settings of one analysis, as plain data.
type Spec interface {
	// Settings describes them for the front ends. The names of its outputs come from Kinds.
	Settings() setting.List
	// Kinds are the results that it can give.
	Kinds() []*result.Kind
	// Check refuses settings that are wrong whatever the files hold.
	Check(asked Asked) error
	// Implies reports whether the settings call for a result, where no file can be named for it, as in a scan.
	Implies(kind *result.Kind) bool
	// Takes returns what it needs for those results, and Nothing if it has no work.
	Takes(asked Asked) Input
	// Open makes the analysis for frames like env's. It refuses all that it can, since the long work comes after it.
	Open(env *Env) (Analysis, error)
}

// A Reader is a Spec whose settings can name files to read.
type Reader interface {
	// Reads returns their paths, by setting. One that is not set is "".
	Reads() map[setting.Name]string
}

// A Replacer is a Spec whose analysis, if it works at all, gives some results in place of an earlier one in the table.
type Replacer interface{ Replaces() []*result.Kind }

// A Chooser is a Spec whose analysis may choose a setting from the frames of its first run, such as an axis.
type Chooser interface {
	// Chooses reports whether these settings leave it that choice.
	Chooses() bool
	// Chosen returns the settings with which another run is like the one that has this summary.
	Chosen(summary json.RawMessage) setting.Values
}

// Asked reports whether a result is wanted, in a file or in memory.
type Asked func(*result.Kind) bool

// Input is what an analysis takes. The values can be joined with |.
type Input int

// The inputs.
const (
	Nothing       Input = 0
	Frames        Input = 1 // it is a FrameAnalysis
	HostRecords   Input = 2 // it is a ClusterAnalysis, and reads the records on the host
	DeviceRecords Input = 4 // it is a ClusterAnalysis, and reads them on the device
)

// Env is what an analysis may rely on from Open to Close.
type Env struct {
	Device   *device.Device
	Pipeline *pipeline.Pipeline
	// Info describes the frames. Its mask has the user's too.
	Info frame.Info
	// Window and Epoch say how a pedestal is tracked, as in cluster.Options. The window is 0 if there is no pedestal.
	Window, Epoch int
	Cure          Cure
	// Format is the layout of the records. Stored says that they come from a file, so that there are no frames.
	Format cluster.Format
	Stored bool
	// Arrays stand in for the files of those names. Those of an archive are named FILE/ARRAY.
	Arrays map[string]frame.Array
	// Asked is true only of the results that this analysis is to give.
	Asked    Asked
	Force    bool // outputs may replace files
	Observer report.Observer

	// Records says where the cluster analyses read the records, and Deliver gives them a batch.
	Records Input
	Deliver func(*cluster.Batch) error
	// OnFrames, if set, gets the frames that an analysis makes, on the host. It must not keep them.
	OnFrames func(frame.Stack) error
	// TapFrames is the same for a caller that can take them on the GPU too.
	TapFrames func(frame.Stack) error
}

// A Cure is what is done to each frame before it is compared with the pedestal, as in cluster.Options.
type Cure struct {
	Block    [2]int // of the common mode
	Negative bool
}

// An Analysis works on one run after another. One goroutine calls its methods, except that Result may be called from
// any other between Start and the next Start.
type Analysis interface {
	// Start clears the results, and gets ready for a run.
	Start(ctx context.Context, run *Run) error
	// Result returns one of its results so far, and copies no other.
	Result(kind *result.Kind) (*result.Result, error)
	// Finish waits for the run's last frames, and judges the run. The results stay until the next Start.
	Finish() (Report, error)
	Close()
}

// A FrameAnalysis takes stacks of frames on the device.
type FrameAnalysis interface {
	Analysis
	pipeline.Consumer
	// SetPedestal has it go on from another pedestal, in the middle of a run. Its results are kept.
	SetPedestal(*pedestal.Pedestal) error
}

// A ClusterAnalysis takes the clusters of one batch after another. It must not keep a batch.
type ClusterAnalysis interface {
	Analysis
	Take(*cluster.Batch) error
}

// A Selector takes batches as a ClusterAnalysis does, and decides which clusters the analyses after it get.
type Selector interface {
	Analysis
	// Select takes a batch. With pass it returns the clusters that it keeps, on the host: the same batch, or else one
	// that the caller releases.
	Select(batch *cluster.Batch, pass bool) (*cluster.Batch, error)
}

// A Describer is an analysis whose settings decide the clusters.
type Describer interface {
	// Describe adds those that are now in force to run.Search.
	Describe(run *Run) error
}

// A Flusher is an analysis that holds some of its input back. Flush comes after the last, and counts as work on the frames.
type Flusher interface{ Flush() error }

// A Streamer is an analysis that writes its files during the run, so that they need not fit in memory.
type Streamer interface {
	// Create comes before Start.
	Create(paths []string, run *Run) error
	// Update records what has changed in run, at once: a killed process leaves no more than that.
	Update(run *Run) error
	// Commit gives the files their final names, and returns those, with any warnings of its own.
	Commit(run *Run) (names []string, own []frame.Warning, err error)
	// Abort ends files that were not committed. After Commit it does nothing.
	Abort()
}

// A Report is an analysis's part of a run's summary. Where two analyses give the same thing, the first in the
// table has the say.
type Report struct {
	// These are a FrameAnalysis's.
	Frames  int
	Backend string
	Threads int

	// Clusters, if set, is how many the analysis passes on. Here the last in the table has the say.
	Clusters *int

	Keys     map[string]any // of the JSON
	Lines    report.Lines
	Warnings []frame.Warning
}
