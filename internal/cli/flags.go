package cli

import (
	"math"
	"runtime"
	"runtime/debug"

	"github.com/spf13/pflag"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/track"
)

// sourceFlags say how to read a run.
type sourceFlags struct{ rows, cols, from, to int }

func (f *sourceFlags) addShape(fs *pflag.FlagSet) {
	fs.Var(shapeValue(&f.rows, &f.cols), "shape", "shape of a frame, for a run with no master")
}

func (f *sourceFlags) add(fs *pflag.FlagSet) {
	f.addShape(fs)
	fs.Var(framesValue(&f.from, &f.to), "frames", "the first N positions in the run, or A up to but not including B")
}

func (f sourceFlags) open(path string, threads int) (*detector.Run, error) {
	return detector.Open(path, detector.Options{Rows: f.rows, Cols: f.cols, From: f.from, To: f.to, Threads: threads})
}

// computeFlags say where the work is done, and never change its results.
type computeFlags struct {
	device         string
	threads, batch int
}

func (f *computeFlags) addThreads(fs *pflag.FlagSet) {
	const most = 4096
	fs.Var(intValue(&f.threads, 1, most), "threads", "threads on the host (default all cores)")
}

func (f *computeFlags) addDevice(fs *pflag.FlagSet) {
	fs.StringVar(&f.device, "device", "auto", "where to work: `auto|cpu|cuda[:N]`")
	f.addThreads(fs)
}

func (f *computeFlags) add(fs *pflag.FlagSet) {
	f.addDevice(fs)
	fs.Var(intValue(&f.batch, 1, math.MaxInt), "batch", "frames in a batch (default about 20 MB, or 40 MB on a GPU)")
}

func (f computeFlags) openDevice(c *console) (*device.Device, error) {
	dev, err := device.Open(f.device)
	if err == nil && dev.Fallback() != nil {
		c.note("using the CPU: %v", dev.Fallback())
	}
	return dev, err
}

// limit holds the whole process to the threads asked for, and its heap close to what is in use. The heap is a few
// large buffers, so collecting often costs nothing.
func (f computeFlags) limit(dev *device.Device, c *console) (restore func()) {
	if c.host != nil {
		return func() {}
	}
	percent, cores := debug.SetGCPercent(20), runtime.GOMAXPROCS(0)
	if !dev.IsGPU() && f.threads > 0 && f.threads < cores {
		runtime.GOMAXPROCS(f.threads)
	}
	return func() {
		debug.SetGCPercent(percent)
		runtime.GOMAXPROCS(cores)
	}
}

func (f computeFlags) newPipeline(dev *device.Device, info frame.Info, c *console) (*pipeline.Pipeline, error) {
	return pipeline.New(dev, info, pipeline.Options{Batch: f.batch, Threads: f.threads, Progress: c.advance})
}

// finderFlags are the settings that decide which clusters are found, beside those of the pedestal.
type finderFlags struct{ cluster.Options }

func defaultFinderFlags() finderFlags {
	return finderFlags{cluster.Options{Size: 3, DType: frame.Int32, NSigma: 5, SpectrumBins: 2048, SpectrumRange: [2]float64{0, 8192}}}
}

func (f *finderFlags) add(fs *pflag.FlagSet) {
	*f = defaultFinderFlags()
	fs.Var(choiceValue(&f.Size, 3, 5, 7, 9), "size", "side of a cluster")
	fs.Var(positiveValue(&f.NSigma), "n-sigma", "the cut, in units of a pixel's noise")
	fs.Var(recordTypeValue(&f.DType), "dtype", "type of the values in a record")
	addEpoch(fs, &f.Epoch)
	fs.BoolVar(&f.TrackNoise, "track-noise", false, "track the noise too, to heal a pedestal trained on lit frames")
	fs.Var(intValue(&f.SpectrumBins, 1, maxSpectrumBins), "spectrum-bins", "bins in the spectrum")
	fs.Var(rangeValue(&f.SpectrumRange), "spectrum-range", "range of the spectrum, in ADU")
}

func addEpoch(fs *pflag.FlagSet, epoch *int) {
	fs.Var(epochValue(epoch), "epoch", "frames between updates of the pedestal; 0 for no tracking (default 64, or an eighth of the window if less)")
}

// epochValue turns 0 into NoTracking, which packages cluster and histogram spell alike.
func epochValue(p *int) pflag.Value {
	count := intValue(p, 0, track.MaxEpoch)
	return &parsedValue{"N", "", func(text string) error {
		err := count.Set(text)
		if *p == 0 {
			*p = cluster.NoTracking
		}
		return err
	}}
}

func addForce(fs *pflag.FlagSet, force *bool) {
	fs.BoolVar(force, "force", false, "replace outputs that exist")
}
