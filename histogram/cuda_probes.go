package histogram

import (
	"context"
	"errors"
	"unsafe"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/stage"
)

const (
	probeSlots     = 8 // launches whose summaries may be unread: more than the collector runs ahead
	probeSlotBytes = launchFrames * int(unsafe.Sizeof(summary{}))
)

// summary is what the probes show of one frame. kernels/histogram.cu writes the same layout.
type summary struct {
	padded int32 // 1 if a lost packet was filled in
	monitor.Reading
}

// cudaProber sums the probes on the GPU, since one host thread could not keep up with their samples. Its kernel
// mostly waits for memory, so it runs beside the fill, on a stream of its own.
type cudaProber struct {
	e       *cudaEngine
	monitor *monitor.Monitor
	kernel  *device.Kernel
	stream  *device.Stream
	ready   *device.Event

	probes                       *monitor.Probes
	pixels, gates, paddingPixels *device.Buffer

	summaries         *device.Buffer // pinned, in slots
	done              [probeSlots]*device.Event
	frames            [probeSlots]int
	launched, settled int
}

// open leaves close to the caller, also when it fails.
func (p *cudaProber) open(dev *device.Device) error {
	var errs [4 + probeSlots]error
	p.kernel, errs[0] = p.e.module.Kernel("probe")
	p.stream, errs[1] = dev.NewStream()
	p.ready, errs[2] = dev.NewEvent()
	p.summaries, errs[3] = dev.AllocHost(probeSlots * probeSlotBytes)
	for i := range p.done {
		p.done[i], errs[4+i] = dev.NewEvent()
	}
	p.pixels, p.gates = p.e.memory.Zeros(4*monitor.MaxProbes), p.e.memory.Zeros(4*monitor.MaxProbes)
	return errors.Join(errs[:]...)
}

func (p *cudaProber) restart(probes *monitor.Probes, _, _ []float64) error {
	if p.probes = probes; p.paddingPixels == nil { // they depend on the mask alone
		p.paddingPixels = stage.Filled(p.e.memory, probes.Padding.Probes())
	}
	if err := p.e.memory.Wait(); err != nil {
		return err
	}
	return errors.Join(stage.Write(p.pixels, probes.Pixels), stage.Write(p.gates, probes.Gates))
}

// beside probes n frames while the work that fill queues counts them. A nil prober only calls fill.
func (p *cudaProber) beside(frames device.Arg, n int, phase device.Arg, fill func() error) error {
	if p == nil {
		return fill()
	}
	if err := p.settleTo(p.launched - probeSlots + 1); err != nil {
		return err
	}
	e, slot := p.e, p.launched%probeSlots
	if err := errors.Join(e.stream.Record(p.ready), p.stream.After(p.ready),
		p.stream.Launch(p.kernel, stage.Line(n, monitor.MaxProbes), frames, device.Arg(e.pixels()), e.mask.Arg(),
			e.levels.Arg(), phase, device.Arg(e.epoch()), p.pixels.Arg(), p.gates.Arg(), device.Arg(len(p.probes.Pixels)),
			p.paddingPixels.Arg(), device.Arg(p.paddingPixels.Len()/4), p.summaries.Arg()+device.Arg(slot*probeSlotBytes)),
		p.stream.Record(p.done[slot])); err != nil {
		return err
	}
	p.frames[slot] = n
	p.launched++
	// What follows on the engine's stream may change the levels, or let go of the frames.
	return errors.Join(fill(), e.stream.After(p.done[slot]))
}

func (p *cudaProber) settle() error { return p.settleTo(p.launched) }

func (p *cudaProber) settleTo(launches int) error {
	for ; p.settled < launches; p.settled++ {
		slot := p.settled % probeSlots
		if err := p.done[slot].Wait(context.Background()); err != nil {
			return err
		}
		all := raw.As[summary](p.summaries.Bytes()[slot*probeSlotBytes:][:probeSlotBytes])
		for i := range p.frames[slot] {
			p.monitor.Observe(&all[i].Reading, all[i].padded != 0)
		}
	}
	return nil
}

func (p *cudaProber) close() {
	if p.stream != nil {
		_ = p.stream.Synchronize()
	}
	p.summaries.Release()
	for _, done := range p.done {
		_ = done.Close()
	}
	_, _ = p.ready.Close(), p.stream.Close()
}
