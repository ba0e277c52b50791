package device_test

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/internal/raw"
)

//go:embed testdata/kernels.ptx
var kernels string

// A rig is a GPU with the test kernels and a stream.
type rig struct {
	*device.Device
	module                 *device.Module
	stream                 *device.Stream
	ramp, sharedSize, spin *device.Kernel
}

func newRig(t testing.TB) rig {
	r := rig{Device: gputest.Open(t)}
	var err error
	r.module, err = r.Load(kernels)
	check(t, err)
	r.stream = must(r.NewStream())
	t.Cleanup(func() { check(t, r.stream.Close(), r.module.Close(), r.Err()) })
	r.ramp, r.sharedSize, r.spin = must(r.module.Kernel("ramp")), must(r.module.Kernel("shared_size")), must(r.module.Kernel("spin"))
	return r
}

func (r rig) launchRamp(s *device.Stream, out *device.Buffer, n int, offset float64) error {
	grid := device.Grid{Blocks: [3]int{(n + 63) / 64}, Threads: [3]int{64}}
	return s.Launch(r.ramp, grid, out.Arg(), device.Arg(n), device.Float32(0.5), device.Float64(offset))
}

func ramp(n int, offset float64) []byte {
	out := make([]float64, n)
	for i := range out {
		out[i] = float64(i)/2 + offset
	}
	return raw.Bytes(out)
}

func TestKernelFromManyGoroutines(t *testing.T) {
	r := newRig(t)
	var wg sync.WaitGroup
	for g := range 8 {
		wg.Go(func() {
			const n = 1000
			s, out, host := must(r.NewStream()), must(r.Alloc(8*n+8)), must(r.AllocHost(8*n+8))
			defer s.Close()
			defer out.Release()
			defer host.Release()
			offset := float64(g) + 0.1
			err := errors.Join(s.Copy(out, 0, device.Wrap(random(8*n+8)), 0, 8*n+8), s.Zero(out),
				r.launchRamp(s, out, n, offset), s.Copy(host, 0, out, 0, out.Len()), s.Synchronize())
			if want := append(ramp(n, offset), make([]byte, 8)...); err != nil || !bytes.Equal(host.Bytes(), want) {
				t.Errorf("goroutine %d: wrong values, or error %v", g, err)
			}
		})
	}
	wg.Wait()
}

func TestKernelGetsAllSharedMemory(t *testing.T) {
	r := newRig(t)
	out := must(r.Alloc(4))
	defer out.Release()
	for _, n := range []int{1024, r.Info().SharedMemory, 40 << 10} {
		check(t, r.stream.Launch(r.sharedSize, device.Grid{SharedMemory: n}, out.Arg()), r.stream.Synchronize())
		if got := raw.As[int32](contents(t, out))[0]; int(got) != n {
			t.Errorf("the kernel has %d bytes, want %d", got, n)
		}
	}
}

func TestEventsOrderWork(t *testing.T) {
	r := newRig(t)
	const n, delay = 100, 300 * time.Millisecond
	other := must(r.BorrowStream(0))
	start, end := must(r.NewTimingEvent()), must(r.NewTimingEvent())
	out, host := must(r.Alloc(8*n)), must(r.AllocHost(8*n))
	defer out.Release()
	defer host.Release()
	// A kernel's first launch may wait for the whole GPU.
	check(t, r.launchRamp(r.stream, out, n, -1), r.stream.Synchronize(), end.Wait(t.Context()))

	slowRamp := func(offset float64) {
		check(t, r.stream.Record(start), r.stream.Launch(r.spin, device.Grid{}, device.Arg(delay)),
			r.launchRamp(r.stream, out, n, offset), r.stream.Record(end))
	}
	slowRamp(1)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := end.Wait(cancelled); !errors.Is(err, context.Canceled) || must(end.Done()) {
		t.Errorf("waiting for unfinished work: error %v", err)
	}
	check(t, other.After(end), other.Copy(host, 0, out, 0, 8*n), other.Synchronize())
	if !bytes.Equal(host.Bytes(), ramp(n, 1)) {
		t.Error("the second stream did not wait")
	}
	check(t, end.Wait(t.Context()))
	if d := must(end.Since(start)); d < delay/2 || d > 100*delay {
		t.Errorf("a kernel of %v took %v", delay, d)
	}

	slowRamp(2)
	out.SetReady(end)
	if !bytes.Equal(contents(t, out), ramp(n, 2)) {
		t.Error("Copy did not wait for the ready event")
	}
	check(t, other.Close(), start.Close(), end.Close())
}

func TestBadPTX(t *testing.T) {
	dev := gputest.Open(t)
	if _, err := dev.Load(strings.Replace(kernels, "mul.wide", "nonsense.wide", 1)); err == nil || !strings.Contains(err.Error(), "line") {
		t.Errorf("error %v lacks the compiler's log", err)
	}
	wantErrs(t, device.ErrOldDriver, map[string]error{
		"too new": errOf(dev.Load(strings.Replace(kernels, ".version 6.4", ".version 19.0", 1))),
	})
	check(t, dev.Err())
}

func TestBadLaunchesAreSurvived(t *testing.T) {
	r := newRig(t)
	wantErrs(t, nil, map[string]error{
		"unknown name":     errOf(r.module.Kernel("absent")),
		"too many threads": r.stream.Launch(r.spin, device.Grid{Threads: [3]int{2048}}, 0),
		"too much shared":  r.stream.Launch(r.spin, device.Grid{SharedMemory: r.Info().SharedMemory + 1024}, 0),
		"too many args":    r.stream.Launch(r.spin, device.Grid{}, make([]device.Arg, 33)...),
		"clearing host":    r.stream.Zero(device.Wrap(make([]byte, 1))),
		"no event":         r.stream.Record(nil),
	})
	check(t, r.stream.Launch(r.spin, device.Grid{}, 0), r.stream.Synchronize())
}

func TestUseAfterClose(t *testing.T) {
	r := newRig(t)
	s, e, b := must(r.NewStream()), must(r.NewEvent()), must(r.Alloc(1))
	b.Release()
	check(t, s.Close(), s.Close(), e.Close(), e.Close(), r.module.Close())
	wantErrs(t, device.ErrReleased, map[string]error{
		"synchronize": s.Synchronize(), "record": r.stream.Record(e), "after": r.stream.After(e),
		"done": errOf(e.Done()), "wait": e.Wait(context.Background()), "zero": r.stream.Zero(b),
		"kernel": errOf(r.module.Kernel("spin")), "launch": r.stream.Launch(r.spin, device.Grid{}, 0),
	})
}

func TestNilEventIsDone(t *testing.T) {
	var e *device.Event
	check(t, e.Wait(t.Context()), e.Close())
	if !must(e.Done()) {
		t.Error("not done")
	}
}

func TestQueueingAllocatesNothing(t *testing.T) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector empties sync.Pool")
	}
	r := newRig(t)
	e, out, host := must(r.NewEvent()), must(r.Alloc(8)), must(r.AllocHost(8))
	defer e.Close()
	defer out.Release()
	defer host.Release()
	for name, step := range map[string]func() error{
		"launch": func() error { return r.launchRamp(r.stream, out, 1, 0) },
		"copy":   func() error { return r.stream.Copy(host, 0, out, 0, 8) },
		"event":  func() error { return errors.Join(r.stream.Record(e), e.Wait(t.Context())) },
	} {
		var err error
		if n := testing.AllocsPerRun(200, func() { err = step() }); n != 0 || err != nil {
			t.Errorf("%s: %v allocations, error %v", name, n, err)
		}
	}
	check(t, r.stream.Synchronize())
}

func BenchmarkLaunch(b *testing.B) {
	r := newRig(b)
	for b.Loop() {
		check(b, r.stream.Launch(r.spin, device.Grid{}, 0))
	}
	check(b, r.stream.Synchronize())
}
