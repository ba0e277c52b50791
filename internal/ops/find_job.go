package ops

import (
	"cmp"
	"context"
	"errors"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/internal/steady"
	"github.com/photonflow/photonflow/internal/track"
	"github.com/photonflow/photonflow/pedestal"
	"github.com/photonflow/photonflow/tesseract"
)

// findKey is what a findJob cannot change once it is open.
type findKey struct {
	rows, cols, size, epoch, window, bins int
	lo, hi                                float64
	detector                              string
	cures                                 job.Cures
	relock                                bool
	mask                                  string // a byte for each pixel, or none
}

func (in *findIn) key() (findKey, error) {
	shape := in.Frames.Shape()
	key := findKey{
		rows: shape[1], cols: shape[2], size: in.Size, epoch: in.Epoch, window: in.Window,
		bins: in.SpectrumBins, lo: in.SpectrumLo, hi: in.SpectrumHi, detector: in.Detector,
		cures: job.Cures{CommonMode: steady.Shape(in.CommonMode), Negative: in.Negative}, relock: in.Relock,
	}
	if in.Mask.DType() == 0 {
		return key, nil
	}
	mask := make([]uint8, in.Mask.Size())
	if err := device.Copy(device.Wrap(mask), 0, in.Mask.Buffer(), in.Mask.Offset(), len(mask)); err != nil {
		return key, err
	}
	key.mask = string(mask)
	return key, invalid("mask", track.CheckMask(mask, key.rows, key.cols))
}

// A findJob is a runner that serves one call after another. The inputs' names stand in for its files.
type findJob struct {
	spec       *job.Spec
	runner     *job.Runner
	sources    source.Opener
	onClusters func(*cluster.Batch) error // of the call under way
}

func openFindJob(c *tesseract.Call, key findKey, p *pedestal.Pedestal) (_ *findJob, err error) {
	spec, dev := job.NewFind(), c.Device()
	spec.Pedestal, spec.Keep = "mean", true
	spec.Window, spec.Epoch = key.window, cmp.Or(key.epoch, cluster.NoTracking)
	spec.Search = &search.Spec{Size: key.size, DType: frame.Float32, SpectrumBins: key.bins, SpectrumRange: [2]float64{key.lo, key.hi}}
	spec.Cures, spec.Search.Relock = key.cures, key.relock
	if dev.IsGPU() { // nothing crosses the link, so longer batches pay
		spec.Batch = 8 * stage.BatchFrames(2*key.rows*key.cols)
	}
	if key.detector != "" {
		if err := spec.Settings().Lookup("detector").Value.Set(key.detector); err != nil {
			return nil, err
		}
	}
	j := &findJob{sources: source.Opener{}}
	hooks := job.Hooks{
		OpenDevice: func(string) (*device.Device, error) { return dev, nil },
		Sources:    j.sources, Pedestals: map[string]*pedestal.Pedestal{spec.Pedestal: p},
		OnClusters: func(batch *cluster.Batch) error { return j.onClusters(batch) }, Records: analysis.DeviceRecords,
	}
	if key.mask != "" {
		mask, err := frame.Of([]uint8(key.mask), key.rows, key.cols)
		if err != nil {
			return nil, err
		}
		spec.Mask, hooks.Arrays = "mask", map[string]frame.Array{"mask": mask}
	}
	if j.runner, err = job.Open(c.Context(), spec, hooks); err != nil {
		return nil, err
	}
	j.spec = spec
	return j, nil
}

// search does one call's frames, starting from p, and returns the warnings.
func (j *findJob) search(ctx context.Context, in *findIn, p *pedestal.Pedestal, onClusters func(*cluster.Batch) error) ([]frame.Warning, error) {
	j.sources["frames"], j.onClusters = source.OfArray("frames", in.Frames), onClusters
	defer func() { j.sources["frames"], j.onClusters = nil, nil }() // the call's memory must not outlive it
	j.spec.Search.NSigma = in.NSigma
	if finder := j.runner.Finder(); finder != nil {
		if err := finder.SetNSigma(in.NSigma); err != nil {
			return nil, err
		}
	}
	if err := j.runner.SetPedestal(p); err != nil {
		return nil, err
	}
	summary, err := j.runner.Run(ctx, "frames", nil)
	switch {
	case errors.Is(err, job.ErrNoFrames): // an empty stack has empty results
		return nil, ctx.Err()
	case err != nil:
		return nil, err
	}
	return summary.Warnings, summary.Stop
}

// Close implements io.Closer.
func (j *findJob) Close() error {
	j.runner.Close()
	return nil
}
