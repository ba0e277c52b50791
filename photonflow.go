// Package photonflow finds the photons in a run of X-ray detector frames, in one call. It does what the find command
// does, with the same results and the same warnings.
//
// The packages below it are the steps of that job, for programs that put them together in another way.
package photonflow

import (
	"context"
	"errors"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/analysis/clusterfile"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/pedestal"
)

// An Input is a run: see Path and Frames. The zero Input is none.
type Input struct {
	path   string
	source frame.Source
}

// Path is an slsReceiver master or data file, a JUNGFRAU .dat file, a .npy file, or ring://NAME.
func Path(path string) Input { return Input{path: path} }

// Frames is the uint16 frames that src has yet to give. Find does not close it.
func Frames(src frame.Source) Input { return Input{source: src} }

// Options are the settings of Find. Exactly one of Dark, DarkFrames and Pedestal must be set. Any other field that is
// left at zero takes its default.
type Options struct {
	Dark       Input              // a run to train the pedestal on
	DarkFrames int                // or the complete frames at the start of the data to train on, which are not searched
	Pedestal   *pedestal.Pedestal // or one that is trained, such as an earlier Result's

	// Mask has a byte for each pixel, of shape (rows, cols); those that are not 0 are ignored.
	Mask frame.Array
	// Detector is detector.Moench or detector.Jungfrau, for frames that do not name theirs.
	Detector string
	// Rows and Cols are the shape of a frame, for a run with no master.
	Rows, Cols int
	// From and To are the half-open positions in the data to search. A To of 0 is the end.
	From, To int

	// These are as in cluster.Options. The default window is that of Pedestal, if that is set.

	Size           int
	DType          frame.DType
	NSigma         float64
	PedestalWindow int
	Epoch          int
	TrackNoise     bool
	SpectrumBins   int
	SpectrumRange  [2]float64

	// Output, if set, is the .clust file to write. Force lets it replace one.
	Output string
	Force  bool
	// OnClusters, if set, gets the clusters in order, on the host. It must not keep a batch: Clone copies one. If
	// neither this nor Output is set, no records are made, which is fastest.
	OnClusters func(*cluster.Batch) error

	// The rest changes how fast the results come, never what they are.

	Device  *device.Device // which stays the caller's; by default the first GPU, or else the CPU
	Threads int            // on the host; default all cores
	Batch   int            // frames that are worked on together; default about 20 MB of them, or 40 MB on a GPU
}

// Result is what Find has found.
type Result struct {
	Rows, Cols int
	Spectrum   cluster.Spectrum
	HitMap     []uint64 // how often each pixel was a centre, row by row
	// Pedestal is the tracked one at the end, from which a next run can go on.
	Pedestal *pedestal.Pedestal
	// Stats has the counts of frames and clusters, and Source those of the frames that were skipped or lost.
	Stats  cluster.Stats
	Source frame.SourceStats
	// Warnings are all the signs that the result may be wrong. Clean data gives none.
	Warnings []frame.Warning
}

// Find trains a pedestal, searches the data, and checks both.
//
// If ctx ends, or a ring's writer is lost, after some frames were searched, it returns their result together with that
// error. Output then holds them, and is marked unfinished.
func Find(ctx context.Context, data Input, opt Options) (*Result, error) {
	spec, hooks, err := opt.job()
	if err != nil {
		return nil, err
	}
	name := data.name("data", hooks)
	if name == "" {
		return nil, errors.New("photonflow: no data is given")
	}
	runner, err := job.Open(ctx, spec, hooks)
	if err != nil {
		return nil, err
	}
	defer runner.Close()
	summary, err := runner.Run(ctx, name, spec.Outputs)
	if err != nil {
		return nil, err
	}
	finder, info := runner.Finder(), runner.Info()
	r := &Result{Rows: info.Rows, Cols: info.Cols, Stats: summary.Stats(), Source: summary.Source, Warnings: summary.Warnings}
	var errs [3]error
	r.Spectrum, errs[0] = finder.Spectrum()
	r.HitMap, errs[1] = finder.HitMap()
	r.Pedestal, errs[2] = finder.TrackedPedestal()
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return r, summary.Stop
}

// name returns the name by which the job opens the input. A source is put among the hooks, under its role.
func (in Input) name(role string, hooks job.Hooks) string {
	if in.source == nil {
		return in.path
	}
	name := "<" + role + ">"
	hooks.Sources[name] = source.Forward(in.source)
	return name
}

// job returns the options as the job layer takes them.
func (opt Options) job() (*job.Spec, job.Hooks, error) {
	hooks := job.Hooks{Sources: source.Opener{}, OnClusters: opt.OnClusters}
	if opt.OnClusters != nil {
		hooks.Records = analysis.HostRecords
	}
	if opt.Device != nil {
		hooks.OpenDevice = func(string) (*device.Device, error) { return opt.Device, nil }
	}
	spec := job.NewFind()
	spec.Keep, spec.Force = true, opt.Force
	spec.Threads, spec.Batch = opt.Threads, opt.Batch
	spec.Reading = job.Reading{Rows: opt.Rows, Cols: opt.Cols, From: opt.From, To: opt.To, Detector: opt.Detector}
	spec.Training = job.Training{Dark: opt.Dark.name("dark", hooks), DarkFrames: opt.DarkFrames, Window: opt.PedestalWindow, Epoch: opt.Epoch}
	spec.Search = &search.Spec{
		Size: opt.Size, DType: opt.DType, NSigma: opt.NSigma, TrackNoise: opt.TrackNoise,
		SpectrumBins: opt.SpectrumBins, SpectrumRange: opt.SpectrumRange,
	}
	if opt.Output != "" {
		spec.Outputs[clusterfile.Clusters] = []string{opt.Output}
	}
	if opt.Pedestal != nil {
		spec.Pedestal = "<pedestal>"
		hooks.Pedestals = map[string]*pedestal.Pedestal{spec.Pedestal: opt.Pedestal}
	}
	if opt.Mask.DType() != 0 {
		spec.Mask = "<mask>"
		hooks.Images = map[string]frame.Array{spec.Mask: opt.Mask}
	}
	if spec.Origins() != 1 {
		return nil, hooks, errors.New("photonflow: set exactly one of Dark, DarkFrames and Pedestal")
	}
	return spec, hooks, nil
}
