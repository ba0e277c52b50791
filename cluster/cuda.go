package cluster

import (
	"embed"
	"errors"
	"fmt"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/stage"
)

//go:generate ../scripts/ptx.sh kernels/finder.cu kernels/finder3.ptx -DSIZE=3
//go:generate ../scripts/ptx.sh kernels/finder.cu kernels/finder5.ptx -DSIZE=5
//go:generate ../scripts/ptx.sh kernels/finder.cu kernels/finder7.ptx -DSIZE=7
//go:generate ../scripts/ptx.sh kernels/finder.cu kernels/finder9.ptx -DSIZE=9

//go:embed kernels/*.ptx
var modules embed.FS

// cudaEngine keeps the pedestal and the sums on a GPU. The hit map grows on the gather stream; all other work on them
// is on the search stream.
type cudaEngine struct {
	*config
	dev     *device.Device
	streams streams
	timers  stage.Timers
	module  *device.Module
	kernels struct{ prepare, mark, markGeneral, spectrum, tally, summarize, place, gather *device.Kernel }
	memory  *stage.Memory
	scratch *stage.Pool // for records on their way to the host

	mask, mean, variance, cuts, open, open2 *device.Buffer
	hits, quiet, slots                      *device.Buffer
	probePixels, probeGates, paddingPixels  *device.Buffer
	laps                                    [2]*device.Buffer // quiet when the last two laps ended, the earlier first
	probes                                  *monitor.Probes
	phase                                   int // frames in the open epoch
}

func newCUDA(c *config, dev *device.Device, s streams, t stage.Timers) (engine, error) {
	e := &cudaEngine{config: c, dev: dev, streams: s, timers: t, memory: stage.NewMemory(dev, s.search), scratch: stage.NewPool(dev.Alloc)}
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
	m, plane := e.memory, 8*e.pixels()
	e.mean, e.variance, e.cuts, e.open = m.Zeros(plane), m.Zeros(plane), m.Zeros(plane), m.Zeros(plane)
	e.hits, e.quiet, e.slots = m.Zeros(plane), m.Zeros(plane), m.Zeros(8*(e.spectrum.Bins+2))
	e.laps = [2]*device.Buffer{m.Zeros(plane), m.Zeros(plane)}
	e.probePixels, e.probeGates = m.Zeros(4*monitor.MaxProbes), m.Zeros(4*monitor.MaxProbes)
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
	e.probes, e.phase = p, 0
	return errors.Join(e.memory.Wait(), stage.Write(e.mean, mean), stage.Write(e.variance, variance),
		stage.Write(e.probePixels, p.Pixels), stage.Write(e.probeGates, p.Gates))
}

func (e *cudaEngine) tracked() (mean, variance []float64, err error) {
	mean, variance = make([]float64, e.pixels()), make([]float64, e.pixels())
	return mean, variance, errors.Join(e.memory.Wait(), stage.Read(mean, e.mean), stage.Read(variance, e.variance))
}

func (e *cudaEngine) sums() (sums, error) {
	s := newSums(e.config)
	return s, errors.Join(e.memory.Wait(), stage.Read(s.hits, e.hits), stage.Read(s.quiet, e.quiet),
		stage.Read(s.earlier, e.laps[0]), stage.Read(s.spectrum, e.slots))
}

func (e *cudaEngine) resetSums() error {
	s := e.streams.search
	return errors.Join(s.Zero(e.hits), s.Zero(e.quiet), s.Zero(e.laps[0]), s.Zero(e.laps[1]), s.Zero(e.slots))
}

// reserve makes room on the GPU for the records of every batch in flight, on their way to the host.
func (e *cudaEngine) reserve(recordBytes int) error {
	return e.scratch.Reserve(e.InFlight, recordBytes)
}

func (e *cudaEngine) close() {
	e.memory.Close()
	e.scratch.Close()
	_ = e.module.Close()
}
