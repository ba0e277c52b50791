package cluster

import (
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/steady"
	"github.com/photonflow/photonflow/internal/track"
)

// An engine is a back end. It holds the tracked pedestal and the sums over frames. The Finder makes one call at a
// time, except that a job's summaries, gather and gathered may run beside calls on the engine and on other jobs.
type engine interface {
	name() string
	// restart tracks from this state, and discards the open epoch. With Options.Negative all its means are mirrored.
	restart(mean, variance []float64, p *monitor.Probes) error
	newJob() (job, error)
	// snapshot fills dst with a plane as it is after the searches so far, by the time that wait returns. Wait may run
	// beside any call but close. For hitsPlane the searches' summaries must have been taken, and no later ones.
	snapshot(p plane, dst []byte) (wait func() error, err error)
	resetSums() error
	close()
}

// A job is the scratch memory for one batch in flight. Finding has two steps, so that the records' number is
// known before there must be room for them.
type job interface {
	// reserve makes room to search that many frames in that many spans.
	reserve(frames, spans int) error
	// search finds the centres in frames, which are on the engine's device and stay unchanged until the last
	// gather, and moves the pedestal on. It may only queue that work.
	search(frames frame.Array, spans []track.Span, nSigma float64) error
	// summaries follows each search once. It waits until the batch is in the sums, and returns one for each frame,
	// valid until the next reserve.
	summaries() ([]summary, error)
	// surveys follows summaries. What it returns is valid for as long as those.
	surveys() []steady.Survey
	// gather writes the records of frames from to to-1 into dst, which they fill exactly. It may only
	// queue that work.
	gather(from, to int, dst *device.Buffer) error
	// gathered waits for gather and returns how many int16 values it saturated. With OnBoth it also returns
	// the GPU's copy of the records, if there is one, which the caller releases.
	gathered() (saturated int, gpuCopy *device.Buffer, err error)
	close()
}

// summary is what a search learns of one frame. kernels/count.cuh writes the same layout.
type summary struct {
	clusters int32
	padded   int32 // 1 if a lost packet was filled in
	switched int32 // unmasked pixels whose gain bits are set, if config.GainBits
	monitor.Reading
}

// A plane is one array of an engine's state. It has 8 bytes for each pixel, except for the spectrum and the cure.
type plane int

const (
	hitsPlane     plane = iota // uint64: frames in which the pixel was a centre
	quietPlane                 // uint64: frames in which it was quiet, with or without tracking
	earlierPlane               // uint64: quietPlane as it was when the lap before the last one ended
	spectrumPlane              // uint64: the bins, and then the totals below and above them
	meanPlane                  // float64, at the start of the open epoch
	variancePlane              // float64, likewise
	curePlane                  // one steady.Counts
)

// copied is the wait of a snapshot that is already complete.
func copied() error { return nil }

// lapFrames is how often an engine sets the quiet counts aside, which shows the pixels that stop being quiet during
// a run. It also bounds a span. kernels/mark.cuh has the same number.
const lapFrames = 512
