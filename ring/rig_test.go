package ring

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/shm"
)

//go:embed testdata/kernels.ptx
var kernels string

// patience is the deadline of whatever should happen at once.
const patience = 30 * time.Second

var ctx = context.Background()

func must[T any](x T, err error) T {
	sure(err)
	return x
}

func sure(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		panic(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func check(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantErr(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

func eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	for start := time.Now(); !ok(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func raced() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func uniqueName() string { return fmt.Sprintf("ringtest>>%016x", rand.Uint64()) }

func segmentsOf(name string) []string {
	names, _ := shm.List()
	return slices.DeleteFunc(names, func(s string) bool { return !strings.HasPrefix(s, name) })
}

// A rig makes and checks frames whose every word depends on their number, with kernels if it has a GPU.
type rig struct {
	*testing.T // nil in a child
	dev        *device.Device
	spec       Spec

	module        *device.Module
	pattern, spin *device.Kernel
	stream        *device.Stream
	counter       *device.Buffer
	source        frame.Array
}

func openRig(dev *device.Device, spec Spec) *rig {
	r := &rig{dev: dev, spec: spec, source: must(frame.New(dev, frame.Uint8, 4<<20))}
	if dev.IsGPU() {
		r.module, r.stream, r.counter = must(dev.Load(kernels)), must(dev.NewStream()), must(dev.Alloc(8))
		r.pattern, r.spin = must(r.module.Kernel("pattern")), must(r.module.Kernel("spin"))
		// A kernel's first launch may wait for the whole GPU, which would hide a lack of order.
		r.delay(0)
		r.wrong(r.frames(1, 1), 1)
	}
	return r
}

func (r *rig) close() {
	r.sync()
	r.source.Release()
	r.counter.Release()
	sure(r.stream.Close(), r.module.Close())
}

// newRig has a ring name of its own, of which the test must leave nothing behind.
func newRig(t *testing.T, dev *device.Device) *rig {
	r := openRig(dev, Spec{Name: uniqueName(), Height: 64, Width: 64, Channels: 1, DType: frame.Uint16, Slots: 3, Stack: 4})
	r.T = t
	t.Cleanup(func() {
		for _, name := range segmentsOf(r.spec.Name) {
			t.Errorf("the segment %s was left behind", name)
			_ = shm.Remove(name)
		}
		r.close()
	})
	return r
}

// each runs f on both devices, beside other tests.
func each(t *testing.T, f func(r *rig)) {
	t.Parallel()
	gputest.Each(t, func(t *testing.T, dev *device.Device) { f(newRig(t, dev)) })
}

func (r *rig) run(name any, f func(r *rig)) {
	r.Run(fmt.Sprint(name), func(t *testing.T) { f(newRig(t, r.dev)) })
}

func (r *rig) sync() {
	if r.stream != nil {
		sure(r.stream.Synchronize())
	}
}

func (r *rig) delay(d time.Duration) {
	if r.stream != nil {
		sure(r.stream.Launch(r.spin, device.Grid{}, device.Arg(d)))
	}
}

// visit writes the pattern or, if asked to compare, counts the words that differ: on a GPU, into the counter.
func (r *rig) visit(a frame.Array, first uint64, compare bool) (wrong int) {
	n := a.Shape()[0]
	words := a.ByteSize() / n / 8
	if a.OnGPU() {
		var counter device.Arg
		if compare {
			counter = r.counter.Arg()
			sure(r.stream.Zero(r.counter))
		}
		grid := device.Grid{Blocks: [3]int{n}, Threads: [3]int{256}}
		sure(r.stream.Launch(r.pattern, grid, a.Arg(), device.Arg(first), device.Arg(words), counter))
		return 0
	}
	for k := range n {
		base, data := (first+uint64(k))*0x9E3779B97F4A7C15, raw.As[uint64](a.Bytes())[k*words:][:words]
		for i := range data {
			if !compare {
				data[i] = base + uint64(i)
			} else if data[i] != base+uint64(i) {
				wrong++
			}
		}
	}
	return wrong
}

func (r *rig) fill(a frame.Array, first uint64) { r.visit(a, first, false) }

func (r *rig) counted() int {
	var n [1]int
	r.sync()
	sure(device.Copy(device.Wrap(raw.Bytes(n[:])), 0, r.counter, 0, 8))
	return n[0]
}

func (r *rig) wrong(a frame.Array, first uint64) int {
	if n := r.visit(a, first, true); !a.OnGPU() {
		return n
	}
	return r.counted()
}

// frames queues the making of n frames, always in the same memory.
func (r *rig) frames(first uint64, n int) frame.Array {
	a := must(frame.FromBuffer(r.source.Buffer(), 0, r.spec.DType, n, r.spec.Height, r.spec.Width, r.spec.Channels))
	r.fill(a, first)
	return a
}

// export sends the next n frames by a copy, and render by Acquire and Publish.
func (r *rig) export(e *Exporter, n int) error {
	return e.Export(ctx, r.frames(uint64(e.Stats().Frames+1), n), r.stream, Meta{})
}

func (r *rig) render(e *Exporter, n int) error {
	slot, err := e.Acquire(ctx, r.stream)
	if err != nil {
		return err
	}
	r.fill(must(slot.Slice(0, n)), uint64(e.Stats().Frames+1))
	return e.Publish(n, Meta{})
}

func (r *rig) exporter(policy Policy) *Exporter {
	r.Helper()
	e, err := NewExporter(r.dev, r.spec, policy)
	check(r, err)
	r.Cleanup(e.Abort)
	return e
}

func (r *rig) importer() *Importer {
	r.Helper()
	in, err := NewImporter(r.dev, r.spec.Name, ImporterOptions{Timeout: patience})
	check(r, err)
	r.Cleanup(func() { _ = in.Close() })
	return in
}

// view returns the next frames, which must be whole, start at first, and come after so many missed ones.
func (r *rig) view(in *Importer, first uint64, missed int) *Frame {
	r.Helper()
	f, outcome, err := in.Next(ctx, patience)
	if err != nil || outcome != NewFrame {
		r.Fatalf("waiting for frame %d: %v, %v", first, outcome, err)
	}
	if wrong := r.wrong(f.Array, first); wrong != 0 || f.Numbers[0] != first || f.Missed != missed {
		r.Fatalf("got frames %v with %d wrong words after %d missed, want %d after %d", f.Numbers, wrong, f.Missed, first, missed)
	}
	return f
}

func (r *rig) take(in *Importer, first uint64, missed int) {
	r.Helper()
	check(r, r.view(in, first, missed).Release(r.stream))
}

func (r *rig) expect(in *Importer, wait time.Duration, want Outcome, wantErr error) {
	r.Helper()
	if f, outcome, err := in.Next(ctx, wait); f != nil || outcome != want || !errors.Is(err, wantErr) {
		r.Fatalf("got %v, %v; want %v, %v", outcome, err, want, wantErr)
	}
}
