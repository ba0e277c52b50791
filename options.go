package photonflow

import (
	"errors"
	"image"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/analysis/imaging"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/internal/steady"
	"github.com/photonflow/photonflow/pedestal"
)

// An Input is a run: see Path and Frames. The zero Input is none.
type Input struct {
	path   string
	source frame.Source
}

// Path is an slsReceiver master or data file, a JUNGFRAU .dat file, a .npy file, a .clust file, or ring://NAME.
func Path(path string) Input { return Input{path: path} }

// Frames is the uint16 frames that src has yet to give. Find does not close it.
func Frames(src frame.Source) Input { return Input{source: src} }

// Options are the settings of Find, Calibrate and Eta. For frames, exactly one of Dark, DarkFrames and Pedestal must be
// set, and for a .clust file none. Any other field that is left at zero takes its default.
type Options struct {
	Dark       Input              // a run to train the pedestal on
	DarkFrames int                // or the complete frames at the start of the data to train on, which are not searched
	Pedestal   *pedestal.Pedestal // or one that is trained, such as an earlier Result's

	// Mask has a byte for each pixel, of shape (rows, cols); those that are not 0 are ignored.
	Mask frame.Array
	// Detector is detector.Moench or detector.Jungfrau, for frames that do not name theirs.
	Detector string
	// HighGain says that JUNGFRAU was set to highgain0, for frames that do not say so.
	HighGain bool
	// Rows and Cols are the shape of a frame, for a run with no master.
	Rows, Cols int
	// From and To are the half-open positions in the data to search. A To of 0 is the end.
	From, To int
	// KeepIncomplete searches the rows that came of a frame that lost packets, which is otherwise skipped.
	KeepIncomplete bool

	// These are as in cluster.Options. The default window is that of Pedestal, if that is set.

	Size           int
	DType          frame.DType
	NSigma         float64
	PedestalWindow int
	Epoch          int
	TrackNoise     bool
	SpectrumBins   int
	SpectrumRange  [2]float64

	// These cure an unsteady detector, as the command's flags do. docs/unsteady.md has them.

	CommonMode string // "frame", "rows", "cols", "adc", or a block such as "200x25"
	Relock     bool
	Negative   bool
	LitDarks   bool // with none of Dark, DarkFrames and Pedestal, it trains on the first frames of a Path

	// These turn clusters into photons, as the command's flags do. docs/imaging.md has them.

	Gain      string          // the path of a gain map in ADU/keV; the spectrum and Energy are then in keV
	MoreGains []string        // those of further modules
	Energy    [][2]float64    // windows that select the clusters of all but the spectrum
	ROI       image.Rectangle // selects the clusters by their centre
	Isolated  bool            // selects the clusters whose window no other's overlaps
	Eta       string          // the path of the tables that place a photon within its pixel
	Zoom      int             // of the image; default 8 with Eta, and otherwise 1
	Photons   string          // if set, the .npy file that lists each photon's frame, x, y and energy

	// Results, if set, is the NeXus file (.h5) in which Find puts all its results: see docs/nexus.md.
	Results string
	// Output, if set, is the file to write: the .clust file of Find, or the .npz file of Calibrate or Eta.
	// Force lets it replace one.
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

// name returns the name by which the job opens the input. A source is put among the hooks, under its role.
func (in Input) name(role string, hooks job.Hooks) string {
	if in.source == nil {
		return in.path
	}
	name := "<" + role + ">"
	hooks.Sources[name] = source.Forward(in.source)
	return name
}

// fill puts the options, but for Output, into a spec as the job layer takes them.
func (opt Options) fill(spec *job.Spec) job.Hooks {
	*spec.Search = search.Spec{
		Size: opt.Size, DType: opt.DType, NSigma: opt.NSigma, TrackNoise: opt.TrackNoise, Relock: opt.Relock,
		SpectrumBins: opt.SpectrumBins, SpectrumRange: opt.SpectrumRange, KeepIncomplete: opt.KeepIncomplete,
	}
	*spec.Imaging = imaging.Spec{
		Gain: opt.Gain, MoreGains: opt.MoreGains, Windows: opt.Energy, ROI: opt.ROI,
		Isolated: opt.Isolated, Eta: opt.Eta, Zoom: opt.Zoom, Search: spec.Search,
	}
	return opt.fillShared(spec)
}

// fillShared is the part of fill that does not depend on the job's analyses.
func (opt Options) fillShared(spec *job.Spec) job.Hooks {
	hooks := job.Hooks{Sources: source.Opener{}, OnClusters: opt.OnClusters}
	if opt.OnClusters != nil {
		hooks.Records = analysis.HostRecords
	}
	if opt.Device != nil {
		hooks.OpenDevice = func(string) (*device.Device, error) { return opt.Device, nil }
	}
	spec.Force = opt.Force
	spec.Threads, spec.Batch = opt.Threads, opt.Batch
	spec.Reading = job.Reading{Rows: opt.Rows, Cols: opt.Cols, From: opt.From, To: opt.To, Detector: opt.Detector}
	spec.Training = job.Training{Dark: opt.Dark.name("dark", hooks), DarkFrames: opt.DarkFrames, Window: opt.PedestalWindow, Epoch: opt.Epoch}
	spec.HighGain = opt.HighGain
	spec.Cures = job.Cures{CommonMode: steady.Shape(opt.CommonMode), Negative: opt.Negative, LitDarks: opt.LitDarks}
	if opt.Pedestal != nil {
		spec.Pedestal = "<pedestal>"
		hooks.Pedestals = map[string]*pedestal.Pedestal{spec.Pedestal: opt.Pedestal}
	}
	if opt.Mask.DType() != 0 {
		spec.Mask = "<mask>"
		hooks.Arrays = map[string]frame.Array{spec.Mask: opt.Mask}
	}
	return hooks
}

// add asks for a file of one kind, unless its path is empty.
func add(outputs job.Outputs, kind *result.Kind, path string) {
	if path != "" {
		outputs[kind] = []string{path}
	}
}

// checkPedestal refuses, in the words of Options, a spec for frames that has no pedestal or several.
func checkPedestal(spec *job.Spec, names ...string) error {
	if err := spec.TakeData(names...); err != nil {
		return err
	}
	if !spec.Stored() && spec.Origins() != 1 {
		return errors.New("photonflow: set exactly one of Dark, DarkFrames and Pedestal")
	}
	return nil
}
