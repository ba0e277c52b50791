package ring

import (
	"testing"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/gputest"
)

// These tests run alone: freeing GPU memory elsewhere in the process would wait for their slow kernels.

const slow = 40 * time.Millisecond

var cpu = device.CPU()

// twoRigs have a stream each, and one ring.
func twoRigs(t *testing.T) (producer, consumer *rig) {
	dev := gputest.Open(t)
	producer, consumer = newRig(t, dev), newRig(t, dev)
	consumer.spec = producer.spec
	return producer, consumer
}

func TestSlowProducerKernel(t *testing.T) {
	p, c := twoRigs(t)
	e := p.exporter(Policy{})
	in := c.importer()
	for i := range uint64(6) {
		check(t, p.send(e, 4, slow))
		p.frames(1000, 4) // the source is rewritten at once
		c.take(in, 4*i+1, 0)
	}
}

func TestExportWithoutAStreamWaitsForTheKernel(t *testing.T) {
	p, c := twoRigs(t)
	e := p.exporter(Policy{})
	in, ready := c.importer(), must(p.dev.NewEvent())
	defer ready.Close()
	p.delay(slow)
	frames := p.frames(1, 4)
	frames.Buffer().SetReady(ready)
	check(t, p.stream.Record(ready), e.Export(ctx, frames, nil, Meta{}))
	p.frames(1000, 4)
	c.take(in, 1, 0)
}

func TestSlowReaderKernel(t *testing.T) {
	p, c := twoRigs(t)
	p.spec.Slots = 1
	e := p.exporter(Policy{Mode: Lossless})
	in := c.importer()
	check(t, p.export(e, 1))
	for i, release := range []func(*Frame, *device.Stream) error{(*Frame).ReleaseAfter, (*Frame).Release, (*Frame).ReleaseAfter} {
		f := c.view(in, uint64(i+1), 0)
		c.delay(slow)
		c.visit(f.Array, uint64(i+1), true)
		check(t, release(f, c.stream), p.export(e, 1))
		if wrong := c.counted(); wrong != 0 {
			t.Errorf("release %d: %d words changed under the reader's kernel", i, wrong)
		}
	}
}

func TestAbandonedKernelDoesNotLandOnALaterFrame(t *testing.T) {
	p, c := twoRigs(t)
	e := p.exporter(Policy{})
	in := c.importer()
	slot := must(e.Acquire(ctx, p.stream))
	p.delay(slow)
	p.fill(slot, 1000)
	check(t, c.export(e, 4))
	p.sync()
	c.take(in, 1, 0)
}

func TestKernelThatOutlastsTheTimeout(t *testing.T) {
	p, c := twoRigs(t)
	e := p.exporter(Policy{})
	in := must(NewImporter(p.dev, p.spec.Name, ImporterOptions{Timeout: time.Millisecond}))
	defer in.Close()
	check(t, p.send(e, 4, 10*slow))
	c.expect(in, Forever, Timeout, nil)
	p.sync()
	c.take(in, 1, 0)
}

func TestKernelFramesIntoAHostRing(t *testing.T) {
	p, c := twoRigs(t)
	e := must(NewExporter(cpu, p.spec, Policy{}))
	defer e.Close()
	in := c.importer()
	check(t, p.send(e, 4, slow))
	c.take(in, 1, 0)
}
