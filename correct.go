package photonflow

import (
	"context"
	"errors"
	"fmt"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis/correction"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/pedestal"
)

// CorrectOptions are the settings of Correct, which docs/conversion.md explains. Gain must be set,
// and exactly one of Darks and Pedestal. Any other field that is left at zero takes its default.
type CorrectOptions struct {
	Darks    []Input            // the runs to train on, with JUNGFRAU's three gains in any order
	Pedestal *pedestal.Pedestal // or one that is trained, with pedestal.Options.AllGains
	Gain     []string           // the path of a gain map, or of one for each module
	HighGain bool               // JUNGFRAU was set to highgain0, for frames that do not say so

	PhotonEnergy float64     // in keV; if set, the values are photons
	DType        frame.DType // Int16, Int32 or Float32; default Float32 for keV and Int32 for photons
	Sum          int         // frames that are added to give each one
	Layout       string      // "raw", "gaps", or the path of a layout file
	DoublePixels string      // "keep", "mask" or "split"

	// Output, if set, is the .h5 or .npy file for the frames. Force lets it replace one.
	Output string
	Force  bool
	// Results, if set, is the .h5 file for the sum, with the settings and the warnings.
	Results string
	// Distance, in mm, and BeamCenter, as column and row, are recorded in a .h5 file.
	Distance   float64
	BeamCenter *[2]float64
	// OnFrames, if set, gets the converted frames in order, on the host. It must not keep them.
	OnFrames func(frame.Stack) error

	// These are as in Options.

	Mask           frame.Array
	Detector       string
	Rows, Cols     int
	From, To       int
	Device         *device.Device
	Threads, Batch int
}

// Corrected is what Correct has made.
type Corrected struct {
	// Image is the sum of the converted frames: int64 if those are integers, and otherwise float64.
	// The least value or NaN marks a bad pixel, and the greatest or +Inf a saturated one.
	Image  frame.Array
	Frames int // that were made
	// Source counts the raw frames, also those that were skipped or lost.
	Source frame.SourceStats
	// Warnings are all the signs that the result may be wrong. Clean data gives none.
	Warnings []frame.Warning
}

// Correct converts raw frames to keV or photons. Like Find, it returns the result of a run that was
// cut short together with the cause.
func Correct(ctx context.Context, data Input, opt CorrectOptions) (*Corrected, error) {
	spec := job.NewCorrect()
	hooks := opt.fill(spec)
	add(spec.Outputs, result.All, opt.Results)
	name := data.name("data", hooks)
	switch {
	case name == "":
		return nil, errors.New("photonflow: no data is given")
	case spec.Origins() != 1:
		return nil, errors.New("photonflow: set exactly one of Darks and Pedestal")
	}
	summary, results, err := job.Do(ctx, spec, name, hooks)
	if err != nil {
		return nil, err
	}
	image, err := results[0].Array()
	if err != nil {
		return nil, err
	}
	made := summary.Keys["conversion"].(correction.Stats).Frames
	return &Corrected{Image: image, Frames: made, Source: summary.Source, Warnings: summary.Warnings}, summary.Stop
}

func (opt CorrectOptions) fill(spec *job.Spec) job.Hooks {
	hooks := Options{
		Pedestal: opt.Pedestal, HighGain: opt.HighGain, Force: opt.Force, Mask: opt.Mask, Detector: opt.Detector,
		Rows: opt.Rows, Cols: opt.Cols, From: opt.From, To: opt.To,
		Device: opt.Device, Threads: opt.Threads, Batch: opt.Batch,
	}.fillShared(spec)
	hooks.OnFrames = opt.OnFrames
	var darks []string
	for i, dark := range opt.Darks {
		darks = append(darks, dark.name(fmt.Sprint("dark ", i), hooks))
	}
	spec.Dark, spec.MoreDarks = firstAndRest(darks)
	*spec.Correction = correction.Spec{
		PhotonEnergy: opt.PhotonEnergy, DType: opt.DType, Sum: opt.Sum, Layout: opt.Layout, DoublePixels: opt.DoublePixels,
		Distance: opt.Distance, BeamCenter: opt.BeamCenter,
	}
	spec.Correction.Gain, spec.Correction.MoreGains = firstAndRest(opt.Gain)
	spec.Keep = true
	add(spec.Outputs, correction.Frames, opt.Output)
	return hooks
}

func firstAndRest(names []string) (string, []string) {
	if len(names) == 0 {
		return "", nil
	}
	return names[0], names[1:]
}
