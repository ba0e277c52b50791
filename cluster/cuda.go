package cluster

import (
	"context"
	"embed"
	"errors"
	"fmt"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/internal/steady"
)

//go:generate ../scripts/ptx.sh kernels/finder.cu kernels/finder3.ptx -DSIZE=3
//go:generate ../scripts/ptx.sh kernels/finder.cu kernels/finder5.ptx -DSIZE=5
//go:generate ../scripts/ptx.sh kernels/finder.cu kernels/finder7.ptx -DSIZE=7
//go:generate ../scripts/ptx.sh kernels/finder.cu kernels/finder9.ptx -DSIZE=9

//go:embed kernels/*.ptx
var modules embed.FS

// cudaEngine keeps the pedestal and the sums on a GPU. The hit map grows on the count stream; all other work on them
// is on the search stream.
type cudaEngine struct {
	*config
	dev       *device.Device
	streams   streams
	timers    stage.Timers
	module    *device.Module
	kernels   struct{ prepare, mark, markGeneral, spectrum, tally, summarize, place, gather *device.Kernel }
	memory    *stage.Memory
	scratch   *stage.Pool // for records on their way to the host
	snapshots *stage.Pool // for planes on their way to the host

	corrector *steady.GPUCorrector // nil if there is no cure
	survey    *steady.GPUSurveyor

	mask, mean, variance, cuts, open, open2 *device.Buffer
	hits, quiet, slots                      *device.Buffer
	probePixels, probeGates, paddingPixels  *device.Buffer
	laps                                    [2]*device.Buffer // quiet when the last two laps ended, the earlier first
	probes                                  *monitor.Probes
	phase                                   int // frames in the open epoch

	// For the blocks of mark that wait for each other; see kernels/spans.cuh.
	progress    *device.Buffer
	spansMarked uint64
}

func newCUDA(c *config, dev *device.Device, s streams, t stage.Timers) (engine, error) {
	e := &cudaEngine{
		config: c, dev: dev, streams: s, timers: t, memory: stage.NewMemory(dev, s.search),
		scratch: stage.NewPool(dev.Alloc), snapshots: stage.NewPool(dev.Alloc),
	}
	if err := e.start(); err != nil {
		e.close()
		return nil, err
	}
	return e, nil
}

func (e *cudaEngine) start() error {
	ptx, err := modules.ReadFile(fmt.Sprintf("kernels/finder%d.ptx", e.Size))
	if err != nil {
		return err
	}
	k := &e.kernels
	if e.module, err = stage.LoadKernels(e.dev, string(ptx), map[string]**device.Kernel{
		"prepare": &k.prepare, "mark": &k.mark, "mark_general": &k.markGeneral, "spectrum": &k.spectrum,
		"tally": &k.tally, "summarize": &k.summarize, "place": &k.place, "gather_" + e.DType.String(): &k.gather,
	}); err != nil {
		return err
	}
	if e.survey, err = e.surveyor.OnGPU(e.dev, e.streams.count); err != nil {
		return err
	}
	if e.cure.Cures() {
		if e.corrector, err = steady.NewGPUCorrector(e.cure, e.dev, e.streams.search); err != nil {
			return err
		}
	}
	m, plane := e.memory, 8*e.pixels()
	e.mean, e.variance, e.cuts, e.open = m.Zeros(plane), m.Zeros(plane), m.Zeros(plane), m.Zeros(plane)
	e.hits, e.quiet, e.slots = m.Zeros(plane), m.Zeros(plane), m.Zeros(8*(e.spectrum.Bins+2))
	e.laps = [2]*device.Buffer{m.Zeros(plane), m.Zeros(plane)}
	e.probePixels, e.probeGates = m.Zeros(4*monitor.MaxProbes), m.Zeros(4*monitor.MaxProbes)
	e.progress = m.Zeros(8 * (e.strips() + 1))
	if e.TrackNoise {
		e.open2 = m.Zeros(plane)
	}
	if e.Mask != nil {
		e.mask = stage.Filled(m, e.Mask)
	}
	return m.Wait()
}

func (e *cudaEngine) name() string { return "cuda" }

func (e *cudaEngine) restart(mean, variance []float64, p *monitor.Probes) error {
	if e.paddingPixels == nil { // they depend on the mask alone
		e.paddingPixels = stage.Filled(e.memory, p.Padding.Probes())
	}
	if e.probes != p {
		if err := e.survey.SetGates(p.SurveyGates); err != nil {
			return err
		}
	}
	if e.corrector != nil {
		if err := e.corrector.Restart(variance); err != nil {
			return err
		}
	}
	e.probes, e.phase = p, 0
	return errors.Join(e.memory.Wait(), stage.Write(e.mean, mean), stage.Write(e.variance, variance),
		stage.Write(e.probePixels, p.Pixels), stage.Write(e.probeGates, p.Gates))
}

// snapshot copies the plane within the GPU, which takes microseconds. The download then holds up no stream.
func (e *cudaEngine) snapshot(p plane, dst []byte) (wait func() error, err error) {
	src, stream := e.planeBuffer(p), e.streams.search
	if p == hitsPlane {
		stream = e.streams.count
	}
	done, err := e.dev.NewEvent()
	if err != nil {
		return nil, err
	}
	held, err := e.snapshots.Get(len(dst), nil)
	if err != nil {
		_ = done.Close()
		return nil, err
	}
	queued := errors.Join(stream.Copy(held, 0, src, 0, len(dst)), stream.Record(done))
	return func() error {
		defer done.Close()
		defer held.Release()
		if err := errors.Join(queued, done.Wait(context.Background())); err != nil {
			return err
		}
		return stage.Read(dst, held)
	}, nil
}

func (e *cudaEngine) planeBuffer(p plane) *device.Buffer {
	if p == curePlane {
		return e.corrector.Counts
	}
	return [...]*device.Buffer{
		hitsPlane: e.hits, quietPlane: e.quiet, earlierPlane: e.laps[0],
		spectrumPlane: e.slots, meanPlane: e.mean, variancePlane: e.variance,
	}[p]
}

func (e *cudaEngine) resetSums() error {
	s := e.streams.search
	if e.corrector != nil {
		if err := s.Zero(e.corrector.Counts); err != nil {
			return err
		}
	}
	// Each plane is cleared on the stream that its snapshots are taken on, which keeps the two in order.
	return errors.Join(e.streams.count.Zero(e.hits), s.Zero(e.quiet), s.Zero(e.laps[0]), s.Zero(e.laps[1]), s.Zero(e.slots))
}

// reserve makes room on the GPU for the records of every batch in flight, on their way to the host.
func (e *cudaEngine) reserve(recordBytes int) error {
	return e.scratch.Reserve(e.InFlight, recordBytes)
}

func (e *cudaEngine) close() {
	_ = e.streams.count.Synchronize() // it may still be clearing the hit map
	e.memory.Close()
	if e.survey != nil {
		e.survey.Close()
	}
	if e.corrector != nil {
		e.corrector.Close()
	}
	e.snapshots.Close()
	e.scratch.Close()
	_ = e.module.Close()
}
