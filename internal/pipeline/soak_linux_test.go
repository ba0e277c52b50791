package pipeline_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"testing"
	"time"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/histogram"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/pedestal"
)

const soakBatch, mib = 128, 1 << 20

// A loop lends the same pinned frames again and again, so it is as fast as the link.
type loop struct {
	pinned      frame.Array
	given, last int
}

func (l *loop) Info() frame.Info {
	return frame.Info{Name: "loop", DType: frame.Uint16, Rows: l.pinned.Shape()[1], Cols: l.pinned.Shape()[2], Frames: -1}
}

func (l *loop) Stats() frame.SourceStats { return frame.SourceStats{} }
func (l *loop) Close() error             { return nil }

func (l *loop) Read(_ context.Context, into frame.Array) (frame.Stack, error) {
	n := min(into.Shape()[0], l.last-l.given)
	if n == 0 {
		return frame.Stack{}, io.EOF
	}
	part, err := l.pinned.Slice(0, n)
	if err = cmp.Or(err, l.pinned.Retain()); err != nil {
		return frame.Stack{}, err
	}
	l.given += n
	return frame.NewStack(part, uint64(l.given-n))
}

// usage is what the process holds. Pinned memory is part of the resident size.
type usage struct{ GPU, Resident, Heap, Descriptors, Goroutines int }

func measure(t *testing.T, dev *device.Device) (u usage) {
	time.Sleep(20 * time.Millisecond) // for goroutines that were told to end
	runtime.GC()                      // a sync.Pool takes two collections to empty
	debug.FreeOSMemory()
	if dev.IsGPU() {
		ok(t, dev.Synchronize())
		free, err := dev.FreeMemory()
		ok(t, err)
		u.GPU = dev.Info().Memory - free
	}
	statm, err := os.ReadFile("/proc/self/statm")
	ok(t, err)
	_, err = fmt.Sscan(string(statm), new(int), &u.Resident)
	ok(t, err)
	open, err := os.ReadDir("/proc/self/fd")
	ok(t, err)
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	return usage{u.GPU, u.Resident * os.Getpagesize(), int(heap.HeapAlloc), len(open), runtime.NumGoroutine()}
}

// stays fails the test if more is held now than before, give or take slack.
func stays(t *testing.T, dev *device.Device, when string, before, slack usage) {
	t.Helper()
	var now usage
	for range 20 { // a goroutine may be slow to end, but a leak stays
		now = measure(t, dev)
		if now.GPU <= before.GPU+slack.GPU && now.Resident <= before.Resident+slack.Resident && now.Heap <= before.Heap+slack.Heap &&
			now.Descriptors <= before.Descriptors && now.Goroutines <= before.Goroutines {
			t.Logf("%s: %+v became %+v", when, before, now)
			return
		}
	}
	t.Errorf("%s: %+v grew to %+v", when, before, now)
}

// session opens a pipeline with a finder and a histogram, and gives it an acquisition of each length. After
// each it calls pause.
func session(t *testing.T, dev *device.Device, src *loop, ped *pedestal.Pedestal, pause func(i int), lengths ...int) {
	info := src.Info()
	p, err := pipeline.New(dev, info, pipeline.Options{Batch: soakBatch, Lent: true})
	ok(t, err)
	defer p.Close()
	f, err := cluster.NewFinder(dev, info.Rows, info.Cols, cluster.Options{Spectrum: true, InFlight: p.InFlight()})
	ok(t, err)
	defer func() { ok(t, f.Close()) }()
	h, err := histogram.New(dev, info.Rows, info.Cols, histogram.Options{Bins: 32, Range: [2]float64{-200, 1400}, Pedestal: ped, Batch: soakBatch})
	ok(t, err)
	defer func() { ok(t, h.Close()) }()

	for i, n := range lengths {
		ok(t, errors.Join(f.SetPedestal(ped), f.ResetSums(), h.SetPedestal(ped), h.Reset()))
		src.given, src.last = 0, n
		seen, found := 0, 0
		view := func(v *cluster.View) error {
			first, err := v.Frame(0)
			if err == nil && first.Number != uint64(seen) {
				err = fmt.Errorf("frame %d came in place of %d", first.Number, seen)
			}
			seen, found = seen+v.Len(), found+v.Total()
			return err
		}
		ok(t, p.Run(t.Context(), src, pipeline.Clusters{Finder: f, Write: view}, pipeline.Counts{Histogram: h}))
		hits, err1 := f.HitMap()
		counts, err2 := h.Sum()
		outside, err3 := h.Outside()
		ok(t, errors.Join(err1, err2, err3))
		if values := total(counts) + int(outside.Below+outside.Above); seen != n || found < n || total(hits) != found || values != n*info.Rows*info.Cols {
			t.Fatalf("%d frames gave views of %d with %d clusters, %d hits and %d values", n, seen, found, total(hits), values)
		}
		pause(i)
	}
}

func total(counts []uint64) (sum int) {
	for _, n := range counts {
		sum += int(n)
	}
	return sum
}

// PHOTONFLOW_SOAK_FRAMES is the length of the long acquisition. An hour at 1 kHz is 3600000.
func TestSoak(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		set, usual := detector.DefaultSimulation(), "50000"
		if !dev.IsGPU() {
			set.Rows, set.Cols, usual = 64, 96, "5000"
		}
		long, err := strconv.Atoi(cmp.Or(os.Getenv("PHOTONFLOW_SOAK_FRAMES"), usual))
		ok(t, err)
		sim, err := detector.NewSimulator(set)
		ok(t, err)
		pinned, err := frame.NewHost(dev, frame.Uint16, soakBatch, set.Rows, set.Cols)
		ok(t, err)
		pixels, err1 := frame.Data[uint16](pinned)
		darks, err2 := frame.NewStack(pinned, 0)
		ped, err3 := pedestal.New(set.Rows, set.Cols, pedestal.Options{})
		ok(t, errors.Join(err1, err2, err3))
		ok(t, errors.Join(sim.Dark(pixels, 0), ped.Train(t.Context(), darks), sim.Data(pixels, 0)))

		src := &loop{pinned: pinned}
		restart := func(times int) {
			for range times {
				session(t, dev, src, ped, func(int) {}, 5*soakBatch, 7)
			}
		}
		restart(3) // the driver and the runtime keep some of what they first take
		start, slack := measure(t, dev), usage{GPU: 4 * mib, Resident: 48 * mib, Heap: mib / 2}
		restart(10)
		stays(t, dev, "after restarts", start, slack)

		// A pool grows to the most batches that were in flight at once, which a short acquisition may not reach.
		pools := 6 * pinned.ByteSize()
		open := usage{GPU: slack.GPU + pools, Resident: slack.Resident + pools/3, Heap: slack.Heap}
		if !dev.IsGPU() {
			open.Heap += pools / 3
		}
		var warm usage
		session(t, dev, src, ped, func(i int) {
			if i == 0 {
				warm = measure(t, dev)
			} else {
				stays(t, dev, fmt.Sprintf("after %d frames", long), warm, open)
			}
		}, 16*soakBatch, long)
		stays(t, dev, "once closed", start, slack)
		if pinned.Release(); dev.IsGPU() && !pinned.Buffer().Released() {
			t.Error("a reference to the source's frames was kept")
		}
	})
}
