package ring

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/internal/shm"
)

func TestImporterFollowsRestarts(t *testing.T) {
	each(t, func(r *rig) {
		in := r.importer()
		wantErr(r, errOf(in.Connect(ctx, 0)), fs.ErrNotExist)
		for i, form := range []struct{ height, slots int }{{64, 3}, {64, 3}, {16, 7}} {
			r.expect(in, time.Millisecond, Reconnecting, nil)
			r.spec.Height, r.spec.Slots = form.height, form.slots
			c := r.start(job{Role: "write"}).ready()
			if info := must(in.Connect(ctx, patience)); info.Spec != r.spec || info.Importers != 1 || info.OnGPU != r.dev.IsGPU() {
				r.Fatalf("connected to %+v", info)
			}
			r.expect(in, time.Millisecond, NoFrame, nil)
			c.do(order{Frames: 3})
			f := r.view(in, 1, 0)
			if !slices.Equal(f.Array.Shape(), []int{3, form.height, 64, 1}) || in.Stats().Sessions != i+1 || f.Latency <= 0 {
				r.Errorf("got %v after %v, and %+v", f.Array, f.Latency, in.Stats())
			}
			check(r, f.Release(r.stream))
			c.do(order{})
			r.expect(in, patience, Shutdown, nil)
		}
	})
}

func TestLatestCountsMissedFrames(t *testing.T) {
	each(t, func(r *rig) {
		e := r.exporter(Policy{})
		check(r, r.send(e, 8, 0)) // before it attached, so not missed
		in := r.importer()
		check(r, r.send(e, 12, 0))
		r.take(in, 17, 8)
		check(r, r.export(e, 3), r.export(e, 1))
		r.take(in, 24, 3)
		r.take(r.importer(), 24, 0)
		want := ImporterStats{Frames: 5, Missed: 11, Sessions: 1, Earlier: 8}
		if got := in.Stats(); got != want {
			r.Errorf("got %+v", got)
		}
	})
}

func TestViewIsSparedOrSaysSo(t *testing.T) {
	each(t, func(r *rig) {
		for slots, want := range map[int]error{1: ErrOverwritten, 2: ErrOverwritten, 3: nil} {
			r.spec.Slots = slots
			e := r.exporter(Policy{Blocking: true})
			in := r.importer()
			check(r, r.export(e, 4))
			f := r.view(in, 1, 0)
			check(r, r.send(e, 40, 0))
			if wrong := r.wrong(f.Array, 1); (wrong != 0) != (want != nil) || !errors.Is(f.Release(r.stream), want) {
				r.Errorf("%d slots: %d wrong words, and the release does not say %v", slots, wrong, want)
			}
			wantErr(r, f.Release(nil), device.ErrReleased)
			if got := in.Stats().Overwritten; (got == 4) != (want != nil) {
				r.Errorf("%d slots: %d frames count as overwritten", slots, got)
			}
			check(r, e.Close())
		}
	})
}

func TestLosslessTimeoutLosesNothing(t *testing.T) {
	each(t, func(r *rig) {
		e := r.exporter(Policy{Mode: Lossless, Timeout: 20 * time.Millisecond})
		in := r.importer()
		check(r, r.send(e, 12, 0))
		ended, cancel := context.WithCancel(ctx)
		cancel()
		wantErr(r, r.export(e, 1), ErrTimeout)
		wantErr(r, errOf(e.Acquire(ended, nil)), context.Canceled)
		wantErr(r, e.WaitForImporters(ended, 2), context.Canceled)
		check(r, e.WaitForImporters(ended, 1))
		f := r.view(in, 1, 0)
		wantErr(r, r.render(e, 1), ErrTimeout) // taken, and still held
		check(r, f.Release(r.stream), r.export(e, 1))
		wantErr(r, e.Drain(ctx), ErrTimeout)
		wantErr(r, e.Close(), ErrTimeout)
		for _, first := range []uint64{5, 9, 13} {
			r.take(in, first, 0)
		}
		r.expect(in, patience, Shutdown, nil)
	})
}

func TestCloseDrains(t *testing.T) {
	each(t, func(r *rig) {
		e := r.exporter(Policy{Mode: Lossless})
		in, closed := r.importer(), make(chan error, 1)
		check(r, r.send(e, 8, 0))
		go func() { closed <- e.Close() }()
		r.take(in, 1, 0)
		f := r.view(in, 5, 0)
		r.expect(in, patience, Shutdown, nil)
		select {
		case err := <-closed:
			r.Fatalf("Close returned %v while a frame was held", err)
		case <-time.After(2 * tick):
		}
		check(r, f.Release(r.stream), <-closed, e.Close())
		wantErr(r, r.export(e, 1), device.ErrReleased)
	})
}

func TestAbortKeepsWhatWasPublished(t *testing.T) {
	each(t, func(r *rig) {
		e := r.exporter(Policy{Mode: Lossless})
		in := r.importer()
		check(r, r.send(e, 8, 0))
		e.Abort()
		r.take(in, 1, 0)
		f := r.view(in, 5, 0)
		r.expect(in, patience, Shutdown, ErrExporterLost)
		check(r, in.Close())
		time.Sleep(2 * tick) // the exporter would free its slots by now
		if wrong := r.wrong(f.Array, 5); wrong != 0 {
			r.Errorf("%d wrong words in a view that outlived both sides", wrong)
		}
		check(r, f.Release(r.stream))
	})
}

func TestCloseEndsAWaitingImporter(t *testing.T) {
	r := newRig(t, cpu)
	r.exporter(Policy{})
	in := r.importer()
	limited, cancel := context.WithTimeout(ctx, time.Millisecond)
	defer cancel()
	_, _, err := in.Next(limited, Forever)
	wantErr(t, err, context.DeadlineExceeded)
	time.AfterFunc(5*time.Millisecond, func() { _ = in.Close() })
	_, _, err = in.Next(ctx, Forever)
	wantErr(t, err, device.ErrReleased)
}

func TestMetaAndStats(t *testing.T) {
	each(t, func(r *rig) {
		e := r.exporter(Policy{Timing: true})
		in, meta := r.importer(), Meta{Numbers: []uint64{70, 9}, SourceTime: 5, StreamID: 6}
		slot := must(e.Acquire(ctx, nil))
		r.fill(slot, 70)
		r.sync()
		check(r, e.Publish(2, meta))
		f := r.view(in, 70, 0)
		if !slices.Equal(f.Numbers, meta.Numbers) || f.SourceTime != 5 || f.StreamID != 6 {
			r.Errorf("got %+v", f.Meta)
		}
		host := must(frame.New(cpu, frame.Uint8, 1, 8192))
		r.fill(host, 3)
		check(r, f.ReleaseAfter(r.stream), e.Export(ctx, host, nil, Meta{}))
		r.take(in, 3, 0)
		if s := e.Stats(); s.Frames != 3 || s.Publications != 2 || s.Importers != 1 || s.Wait+s.Copy+s.Publish <= 0 {
			r.Errorf("got %+v", s)
		}
	})
}

func TestBadUse(t *testing.T) {
	r := newRig(t, cpu)
	open := func(change func(*Spec, *Policy)) error {
		spec, policy := r.spec, Policy{}
		change(&spec, &policy)
		return errOf(NewExporter(cpu, spec, policy))
	}
	refuse := func(errs map[string]error) {
		for want, err := range errs {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got the error %v, want one with %q", err, want)
			}
		}
	}
	refuse(map[string]error{
		"no slash":   open(func(s *Spec, _ *Policy) { s.Name += "/x" }),
		"11 slots":   open(func(s *Spec, _ *Policy) { s.Slots = 11 }),
		"stack of":   open(func(s *Spec, _ *Policy) { s.Stack = -1 }),
		"at least 1": open(func(s *Spec, _ *Policy) { s.Width = 0 }),
		"4 GiB":      open(func(s *Spec, _ *Policy) { s.Width = math.MaxInt }),
		"float64":    open(func(s *Spec, _ *Policy) { s.DType = frame.Float64 }),
		"16 bytes":   open(func(s *Spec, _ *Policy) { s.Detector = strings.Repeat("x", 17) }),
		"v0.7":       open(func(_ *Spec, p *Policy) { p.Protocol = "v0.7" }),
		"mode":       open(func(_ *Spec, p *Policy) { p.Mode = 2 }),
	})
	e := r.exporter(Policy{})
	for range MaxImporters {
		r.importer()
	}
	refuse(map[string]error{
		"whole frames":    e.Export(ctx, must(frame.New(cpu, frame.Uint16, 100)), nil, Meta{}),
		"got int16":       e.Export(ctx, must(frame.New(cpu, frame.Int16, 64, 64)), nil, Meta{}),
		"5 frames":        r.export(e, 5),
		"1 numbers for 2": e.Export(ctx, r.frames(1, 2), nil, Meta{Numbers: []uint64{1}}),
		"no slot":         e.Publish(1, Meta{}),
		"32 importers":    errOf(NewImporter(cpu, r.spec.Name, ImporterOptions{})),
		"the most is":     e.WaitForImporters(ctx, 33),
		"another export":  errOf(NewExporter(cpu, r.spec, Policy{})),
	})
	if info := must(Describe(r.spec.Name)); info.Frames != 0 || info.State != "open" || info.Importers != MaxImporters {
		t.Errorf("after the refusals: %+v", info)
	}
}

func TestIndexWraps(t *testing.T) {
	each(t, func(r *rig) {
		for _, r.spec.Slots = range []int{2, 3, 7} {
			e := r.exporter(Policy{Mode: Lossless, Timeout: time.Second})
			in := r.importer()
			e.index = math.MaxUint32 - 2
			for i := range uint64(3) { // two at a time, which need two slots
				for range 1 + min(i, 1) {
					if check(r, r.export(e, 1)); e.wire.index().Load() == 0 {
						r.Fatal("the index is 0, which means no frame")
					}
				}
				if i > 0 {
					r.take(in, 2*i, 0)
				}
				r.take(in, 2*i+1, 0)
			}
			check(r, e.Close())
		}
	})
}

func TestBarrier(t *testing.T) {
	r := newRig(t, cpu)
	s := must(shm.Create(barrierName, 64))
	defer func() { s.Close(); _ = shm.Remove(barrierName) }()
	raise := func(count uint32, age float64) {
		le.PutUint32(s.Data[8:], count)
		le.PutUint64(s.Data[16:], uint64((shm.Now()-age)*1e9))
	}
	le.PutUint32(s.Data, 0xCDA1BAAA)
	raise(1, 0)
	for _, policy := range []Policy{{Mode: Lossless}, {IgnoreBarrier: true}} {
		e := r.exporter(policy)
		check(t, r.export(e, 1), e.Close())
	}
	e := r.exporter(Policy{})
	raise(1, 0)
	wantErr(t, r.export(e, 1), ErrBarrier)
	wantErr(t, r.render(e, 1), ErrBarrier)
	raise(1, 6)
	check(t, r.export(e, 1))
	raise(0, 0)
	check(t, r.export(e, 1))
	if got := e.Stats(); got.Skipped != 2 || got.Frames != 2 || le.Uint32(s.Data[24:]) != 2 {
		t.Errorf("got %+v, and %d skips in the barrier", got, le.Uint32(s.Data[24:]))
	}
}

func TestExportAllocatesNothing(t *testing.T) {
	if raced() {
		t.Skip("the race detector allocates")
	}
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		for _, mode := range []Mode{Latest, Lossless} {
			r := newRig(t, dev)
			r.spec.Height, r.spec.Width, r.spec.Stack = 1024, 2048, 1
			e, frames := r.exporter(Policy{Mode: mode}), r.frames(1, 1)
			if mode == Latest {
				r.importer()
			}
			for name, f := range map[string]func(){
				"Export":              func() { sure(e.Export(ctx, frames, r.stream, Meta{})) },
				"Acquire and Publish": func() { sure(errOf(e.Acquire(ctx, r.stream)), e.Publish(1, Meta{})) },
			} {
				if n := testing.AllocsPerRun(50, f); n != 0 {
					t.Errorf("%v: %s allocates %v times", mode, name, n)
				}
			}
		}
	})
}
