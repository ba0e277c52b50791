package cluster

import (
	"context"
	"errors"
	"math"
	"unsafe"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/internal/steady"
	"github.com/photonflow/photonflow/internal/track"
)

// The shapes that the kernels assume.
const (
	tileSide     = 4
	tilesPerWarp = 30
	markWarps    = 4
	tallyThreads = 256
	tallyFrames  = 512
	gatherWarps  = 8
)

const (
	// gatherRun is how many frames a warp takes in a row from one band, whose levels then stay in the
	// cache. It is at most 32.
	gatherRun = 2
	// gatherBlocks is how many blocks gather on four multiprocessors. They wait for memory, and leave
	// over half of the registers to the next batch's search, which waits for arithmetic.
	gatherBlocks = 7
)

// A warp's packed sums have room for 255 frames, so this fails to compile if a span could give it more.
const _ = uint8(lapFrames / markWarps)

func (e *cudaEngine) bands() int { return stage.Ceil(e.rows, tileSide) }
func (e *cudaEngine) tiles() int { return stage.Ceil(e.cols, tileSide) }

// strips is the number of mark's blocks for a span. An empty tile lies between two bands.
func (e *cudaEngine) strips() int { return stage.Ceil(e.bands()*(e.tiles()+1)-1, tilesPerWarp) }

// centreBytes is the size of one frame's centres.
func (e *cudaEngine) centreBytes() int { return e.bands() * stage.Ceil(e.tiles(), 4) * 8 }

type cudaJob struct {
	e                                 *cudaEngine
	searched, counted, written, ready *device.Event

	levels, centres, bandStarts, counts, starts, saturated *device.Buffer
	cured                                                  *device.Buffer
	report, surveyRoom, saturatedOnHost                    *device.Buffer // pinned

	frames   frame.Array // that are searched: the cured ones, if the cure rewrites them
	phase    int
	before   int // frames that were searched before them
	surveyed []steady.Survey
	records  *device.Buffer // on loan while they are downloaded
}

func (e *cudaEngine) newJob() (job, error) {
	j := &cudaJob{e: e}
	var errs [6]error
	j.searched, errs[0] = e.dev.NewEvent()
	j.counted, errs[1] = e.dev.NewEvent()
	j.written, errs[2] = e.dev.NewEvent()
	j.ready, errs[3] = e.dev.NewEvent()
	j.saturated, errs[4] = e.dev.Alloc(8)
	j.saturatedOnHost, errs[5] = e.dev.AllocHost(8)
	if err := errors.Join(errs[:]...); err != nil {
		j.close()
		return nil, err
	}
	return j, nil
}

func (j *cudaJob) reserve(frames, spans int) error {
	e := j.e
	if e.epoch() == 0 {
		spans = 1
	}
	// No kernel writes the tiles that pad a band, so they must start empty.
	allocEmpty := func(n int) (*device.Buffer, error) {
		buf, err := e.dev.Alloc(n)
		if err != nil {
			return nil, err
		}
		return buf, e.streams.search.Zero(buf)
	}
	for _, need := range []struct {
		buf   **device.Buffer
		bytes int
		alloc func(int) (*device.Buffer, error)
	}{
		{&j.levels, spans * e.pixels() * 4, e.dev.Alloc},
		{&j.centres, frames * e.centreBytes(), allocEmpty},
		{&j.bandStarts, frames * e.bands() * 4, e.dev.Alloc},
		{&j.counts, frames * 4, e.dev.Alloc},
		{&j.starts, frames * 8, e.dev.Alloc},
		{&j.report, frames * int(unsafe.Sizeof(summary{})), e.dev.AllocHost},
		{&j.surveyRoom, e.survey.Room(frames), e.dev.AllocHost},
	} {
		if err := stage.Grow(need.buf, need.bytes, need.alloc); err != nil {
			return err
		}
	}
	if e.cure.Rewrites() {
		return stage.Grow(&j.cured, frames*e.pixels()*2, e.dev.Alloc)
	}
	return nil
}

// launch queues a kernel whose arguments start with those of the batch.
func (j *cudaJob) launch(s *device.Stream, k *device.Kernel, g device.Grid, more ...device.Arg) error {
	e := j.e
	args := append(make([]device.Arg, 0, 24), device.Arg(e.rows), device.Arg(e.cols), j.frames.Arg(), j.levels.Arg(),
		device.Arg(j.phase), device.Arg(e.epoch()), j.centres.Arg())
	return s.Launch(k, g, append(args, more...)...)
}

// aligned reports whether every row can be read 8 bytes at a time.
func (j *cudaJob) aligned() bool { return j.e.cols%4 == 0 && j.frames.Arg()%8 == 0 }

func (j *cudaJob) search(frames frame.Array, spans []track.Span, nSigma float64) error {
	e, n := j.e, frames.Shape()[0]
	s, k := e.streams.search, &e.kernels
	j.frames, j.phase, j.surveyed = frames, e.phase, j.surveyed[:0]
	if n == 0 {
		return nil
	}
	j.before = spans[0].Before
	if e.cure.Rewrites() {
		cured, err := frame.FromBuffer(j.cured, 0, frame.Uint16, frames.Shape()...)
		if err != nil {
			return err
		}
		j.frames = cured
	}
	if e.epoch() > 0 {
		e.phase = (e.phase + n) % e.epoch()
	}
	err := s.Launch(k.prepare, stage.Line(stage.Ceil(e.pixels(), 256), 256), device.Arg(e.pixels()),
		e.mean.Arg(), e.variance.Arg(), e.mask.Arg(), device.Float64(nSigma), j.levels.Arg(), e.cuts.Arg())
	if err == nil {
		err = j.mark(frames, spans, nSigma)
	}
	if err == nil && e.Spectrum {
		const blocksPerProcessor = 5 // as many as shared memory allows
		a, blocks := e.spectrum, min(stage.Ceil(n, gatherWarps)*e.bands(), blocksPerProcessor*e.dev.Info().Processors)
		err = j.launch(s, k.spectrum, stage.Line(blocks, 32*gatherWarps), device.Arg(n),
			device.Arg(a.Bins), device.Float64(a.Lo), device.Float64(a.Hi), device.Float64(a.Scale), e.slots.Arg())
	}
	if err != nil {
		_ = s.Synchronize() // the caller is about to let go of the frames
		return err
	}
	return s.Record(j.searched)
}

// cureSpan makes the frames of a span from those that were given.
func (j *cudaJob) cureSpan(given frame.Array, span track.Span, levels device.Arg) error {
	e := j.e
	skip := 2 * span.From * e.pixels()
	if e.cure.Rewrites() {
		if err := e.corrector.Correct(j.frames.Arg()+device.Arg(skip), given.Arg()+device.Arg(skip), span.To-span.From, levels); err != nil {
			return err
		}
	}
	if !e.Relock {
		return nil
	}
	return e.corrector.Remember(j.frames.Buffer(), j.frames.Offset()+skip, span)
}

// mark queues the search of all spans.
func (j *cudaJob) mark(given frame.Array, spans []track.Span, nSigma float64) error {
	e, levels := j.e, j.levels.Arg()
	plane := device.Arg(4 * e.pixels())
	for len(spans) > 0 {
		n := e.together(spans)
		last, more := spans[n-1], n < len(spans)
		if err := j.cureSpan(given, spans[0], levels); err != nil {
			return err
		}
		if err := j.launchMark(spans[:n], levels, more, nSigma); err != nil {
			return err
		}
		spans = spans[n:]
		levels += device.Arg(n-1) * plane
		if !last.Closes {
			continue
		}
		levels += plane
		if !more {
			levels = 0 // the next batch prepares its own
		}
		if e.corrector != nil {
			if err := e.corrector.EndEpoch(e.mean.Arg(), e.variance.Arg(), levels); err != nil {
				return err
			}
		}
	}
	return nil
}

// together returns how many of these spans one launch takes. A cure needs kernels between any two.
func (e *cudaEngine) together(spans []track.Span) int {
	most := min(65535, math.MaxInt32/e.strips()) // rows of a grid, and blocks that can be numbered
	n := 1
	for e.corrector == nil && n < min(len(spans), most) && spans[n-1].Closes {
		n++
	}
	return n
}

// launchMark queues spans of which all but the last close an epoch. Levels are those of the first.
// With more, other spans of the batch follow, and need their levels made.
func (j *cudaJob) launchMark(spans []track.Span, levels device.Arg, more bool, nSigma float64) error {
	e, kernel := j.e, j.e.kernels.mark
	if e.TrackNoise || !j.aligned() {
		kernel = e.kernels.markGeneral
	}
	first, last := spans[0], spans[len(spans)-1]
	flags := 0
	if e.epoch() > 0 {
		flags = track.Span{Opens: first.Opens, Closes: last.Closes}.Flags()
	}
	if e.TrackNoise {
		flags |= track.Noise
	}
	before, laps := e.spansMarked, e.laps
	for _, span := range spans {
		if span.Lap {
			e.laps[0], e.laps[1] = e.laps[1], e.laps[0]
		}
	}
	e.spansMarked += uint64(len(spans))
	grid := device.Grid{Blocks: [3]int{e.strips(), len(spans)}, Threads: [3]int{32 * markWarps}}
	return e.streams.search.Launch(kernel, grid,
		device.Arg(e.rows), device.Arg(e.cols),
		j.frames.Arg()+device.Arg(2*first.From*e.pixels()), stage.Flag(j.aligned()),
		levels, stage.Flag(more), j.centres.Arg()+device.Arg(first.From*e.centreBytes()),
		e.mean.Arg(), e.variance.Arg(), e.cuts.Arg(), e.open.Arg(), e.open2.Arg(), e.quiet.Arg(),
		device.Float64(nSigma), device.Float64(float64(e.PedestalWindow)),
		device.Arg(last.To-first.From), device.Arg(first.To-first.From),
		device.Arg(e.epoch()), device.Arg(flags), e.progress.Arg(), device.Arg(before),
		device.Arg(first.Before%lapFrames), laps[0].Arg(), laps[1].Arg())
}

// summaries counts on the count stream, beside the next batch's search. If gather shares that stream,
// a count that was queued any earlier would hold up the last batch's gather.
func (j *cudaJob) summaries() ([]summary, error) {
	e, n := j.e, j.frames.Shape()[0]
	if n == 0 {
		return nil, nil
	}
	s := e.streams.count
	err := s.After(j.searched)
	if err == nil {
		err = e.timers.Kernel.Time(s, func() error { return j.count(s, n) })
	}
	if err == nil {
		err = s.Record(j.counted)
	}
	if err != nil {
		_, _ = e.streams.search.Synchronize(), s.Synchronize() // the caller is about to let go of the frames
		return nil, err
	}
	return raw.As[summary](j.report.Bytes())[:n], j.counted.Wait(context.Background())
}

func (j *cudaJob) surveys() []steady.Survey { return j.surveyed }

func (j *cudaJob) count(s *device.Stream, n int) (err error) {
	e, threads := j.e, monitor.MaxProbes // a thread takes a probe
	frames := steady.Frames{Pixels: j.frames.Arg(), Levels: j.levels.Arg(), Phase: j.phase, Epoch: e.epoch()}
	if j.surveyed, err = e.survey.Survey(j.surveyed, frames, j.before, n, j.surveyRoom); err != nil {
		return err
	}
	if e.GainBits {
		threads = 1024 // the block reads its whole frame
	}
	if err := s.Launch(e.kernels.tally, stage.Line(stage.Ceil(n, tallyFrames)*e.bands(), tallyThreads),
		device.Arg(e.rows), device.Arg(e.cols), j.centres.Arg(), device.Arg(n), j.bandStarts.Arg(), e.hits.Arg()); err != nil {
		return err
	}
	return j.launch(s, e.kernels.summarize, stage.Line(n, threads), j.bandStarts.Arg(), j.counts.Arg(), j.report.Arg(),
		e.probePixels.Arg(), e.probeGates.Arg(), device.Arg(len(e.probes.Pixels)),
		e.paddingPixels.Arg(), device.Arg(e.paddingPixels.Len()/4), stage.Flag(e.GainBits), stage.Flag(j.aligned()))
}

func (j *cudaJob) gather(from, to int, dst *device.Buffer) (err error) {
	e, out := j.e, dst
	clear(j.saturatedOnHost.Bytes())
	if dst.Len() == 0 {
		return nil
	}
	if dst.GPU() == nil {
		if j.records, err = e.scratch.Get(dst.Len(), nil); err != nil {
			return err
		}
		out = j.records
	}
	s, down := e.streams.gather, e.streams.download
	groups := stage.Ceil(to-from, gatherWarps)
	run := min(groups, gatherRun)
	blocks := min(stage.Ceil(groups, run)*e.bands(), stage.Ceil(gatherBlocks*e.dev.Info().Processors, 4))
	err = e.timers.Kernel.Time(s, func() error {
		return errors.Join(
			s.Launch(e.kernels.place, stage.Line(1, 256), j.counts.Arg()+device.Arg(4*from), device.Arg(to-from), j.starts.Arg(), j.saturated.Arg()),
			j.launch(s, e.kernels.gather, stage.Line(blocks, 32*gatherWarps),
				j.bandStarts.Arg(), j.starts.Arg(), device.Arg(from), device.Arg(to), device.Arg(run), out.Arg(), j.saturated.Arg()))
	})
	err = errors.Join(err, s.Record(j.written), down.After(j.written))
	if err == nil && out != dst {
		err = e.timers.Download.Time(down, func() error { return down.Copy(dst, 0, out, 0, dst.Len()) })
	}
	if err == nil && e.DType == frame.Int16 {
		err = down.Copy(j.saturatedOnHost, 0, j.saturated, 0, 8)
	}
	return errors.Join(err, down.Record(j.ready))
}

func (j *cudaJob) gathered() (saturated int, gpuCopy *device.Buffer, err error) {
	err = j.ready.Wait(context.Background())
	if err == nil && j.e.Records == OnBoth {
		gpuCopy = j.records
	} else {
		j.records.Release()
	}
	j.records = nil
	return int(raw.As[uint64](j.saturatedOnHost.Bytes())[0]), gpuCopy, err
}

func (j *cudaJob) close() {
	for _, e := range []*device.Event{j.searched, j.counted, j.written, j.ready} {
		_ = e.Close()
	}
	for _, b := range []*device.Buffer{j.levels, j.centres, j.bandStarts, j.counts, j.starts, j.saturated, j.cured, j.report, j.surveyRoom, j.saturatedOnHost} {
		b.Release()
	}
}
