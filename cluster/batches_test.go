package cluster_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
)

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func second[T any](_ T, err error) error { return err }

func TestBatchesInFlight(t *testing.T) {
	s := roughScene(1, 16, 32, 100)
	opt := cluster.Options{InFlight: 3, Epoch: 16}
	want := s.want(t, opt)
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		f, ctx := s.finder(t, dev, opt), t.Context()
		ok(t, f.Reserve(25, 40))
		submit := func(i int) (cluster.Ticket, error) { return f.Submit(must(s.stack().Slice(25*i, 25*i+25))) }
		a, b, c := must(submit(0)), must(submit(1)), must(submit(2))
		wantErr(t, second(submit(3)), cluster.ErrBusy)

		view := must(f.CollectView(ctx, c)) // out of order
		wantErr(t, second(submit(3)), cluster.ErrBusy)
		first := must(f.Collect(ctx, a))
		d := must(submit(3)) // in a's slot
		wantErr(t, second(f.Collect(ctx, a)), cluster.ErrStaleTicket)
		wantErr(t, second(f.CollectView(ctx, c)), cluster.ErrStaleTicket)
		wantErr(t, second(f.Collect(ctx, cluster.Ticket{})), cluster.ErrStaleTicket)
		wantErr(t, second(s.finder(t, dev, opt).Collect(ctx, b)), cluster.ErrStaleTicket)

		ended, cancel := context.WithCancel(ctx)
		cancel()
		wantErr(t, second(f.Collect(ended, b)), context.Canceled)
		found := slices.Concat(first, must(f.Collect(ctx, b)), must(view.Clone()), must(f.Collect(ctx, d)))
		view.Release()
		same(t, outcomeOf(f, found), want)
	})
}

func TestView(t *testing.T) {
	s := roughScene(2, 16, 32, 40)
	want := s.want(t, cluster.Options{}).Found
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		f := s.finder(t, dev, cluster.Options{})
		v := must(f.CollectView(t.Context(), must(f.Submit(s.stack()))))
		var sums []float64
		var records []byte
		for i, w := range want {
			got := must(v.Frame(i))
			if !slices.Equal(got.Records, w.Records) || got.Number != w.Number || v.Numbers()[i] != w.Number || v.Counts()[i] != w.Len() {
				t.Fatalf("frame %d differs", i)
			}
			for k := range w.Len() {
				sum := 0.0
				for _, value := range must(cluster.Values[int32](w, k)) {
					sum += float64(value)
				}
				sums = append(sums, sum)
			}
			records = append(records, w.Records...)
		}
		if v.Len() != 40 || v.Total() != len(sums) || len(sums) == 0 || !slices.Equal(must(v.Sums(nil)), sums) {
			t.Errorf("%d frames and %d clusters, want 40 and %d with equal sums", v.Len(), v.Total(), len(sums))
		}
		if second(v.Frame(40)) == nil || second(cluster.Values[float32](want[0], 0)) == nil {
			t.Error("a frame past the end, or values of the wrong type, gave no error")
		}

		kept := must(v.Records())
		ok(t, kept.Retain())
		defer kept.Release()
		v.Release()
		v.Release()
		for _, err := range []error{second(v.Frame(0)), second(v.Sums(nil)), second(v.Records()), second(v.Clone())} {
			wantErr(t, err, device.ErrReleased)
		}
		must(f.Find(t.Context(), must(s.stack().Slice(7, 40))))
		late := must(f.CollectView(t.Context(), must(f.Submit(s.stack()))))
		defer late.Release()
		lateRecords := slices.Clone(must(late.Records()).Bytes())
		dropped := must(f.Submit(s.stack()))
		ok(t, f.Close())
		if !slices.Equal(kept.Bytes(), records) || !slices.Equal(must(late.Records()).Bytes(), lateRecords) {
			t.Error("records changed under their holder")
		}
		wantErr(t, second(f.Submit(s.stack())), device.ErrReleased)
		wantErr(t, second(f.Collect(t.Context(), dropped)), cluster.ErrStaleTicket)
	})
}

func TestRecordsMayStayAway(t *testing.T) {
	s := roughScene(4, 16, 32, 40)
	want := s.want(t, cluster.Options{Spectrum: true})
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		f := s.finder(t, dev, cluster.Options{Spectrum: true, Records: cluster.Nowhere})
		for v, err := range f.Views(t.Context(), s.stack()) {
			ok(t, err)
			if v.Total() != want.Stats.Clusters || second(v.Records()) == nil {
				t.Errorf("%d clusters, want %d and no records", v.Total(), want.Stats.Clusters)
			}
		}
		same(t, outcomeOf(f, want.Found), want)

		f = s.finder(t, dev, cluster.Options{Records: cluster.OnDevice})
		v := must(f.CollectView(t.Context(), must(f.Submit(s.stack()))))
		defer v.Release()
		if must(v.Records()).OnGPU() != dev.IsGPU() || (second(v.Frame(0)) != nil) != dev.IsGPU() {
			t.Error("the records are not on the finder's device")
		}
	})
}

func TestOversizedResults(t *testing.T) {
	s := flatScene(200, 200, 7) // 26 MB of records a frame
	for i := range s.data {
		s.data[i] = 1100 + uint16(i/s.pixels())
	}
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		f := s.finder(t, dev, cluster.Options{Size: 9, DType: frame.Float64})
		check := func(v *cluster.View) {
			for i, number := range v.Numbers() {
				if c := must(v.Frame(i)); c.Len() != s.pixels() || c.Sum(c.Len()-1) != 25*float64(number) {
					t.Fatalf("frame %d has %d clusters, or a wrong last one", number, c.Len())
				}
			}
		}
		var pieces []int
		for v, err := range f.Views(t.Context(), s.stack()) {
			ok(t, err)
			check(v)
			pieces = append(pieces, v.Len())
		}
		whole := must(f.CollectView(t.Context(), must(f.Submit(s.stack()))))
		defer whole.Release()
		check(whole)
		if !slices.Equal(pieces, []int{2, 2, 2, 1}) || whole.Len() != 7 {
			t.Errorf("pieces of %v frames, and a whole of %d", pieces, whole.Len())
		}
	})
}

func TestStoppingEarlyLosesNothing(t *testing.T) {
	s := roughScene(6, 8, 16, 200)
	opt := cluster.Options{Batch: 10, Epoch: 8}
	want := s.want(t, opt)
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		f := s.finder(t, dev, opt)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var found []cluster.Clusters
		for v, err := range f.Views(ctx, s.stack()) {
			if cancel(); err != nil {
				wantErr(t, err, context.Canceled)
				break
			}
			found = append(found, must(v.Clone())...)
		}
		if len(found) == s.frames() {
			t.Fatal("the search did not stop")
		}
		found = append(found, must(f.Find(t.Context(), must(s.stack().Slice(len(found), s.frames()))))...)
		same(t, outcomeOf(f, found), want)

		for range 5 { // leaving the loop frees every slot
			for _, err := range f.Views(t.Context(), s.stack()) {
				ok(t, err)
				break
			}
		}
	})
}

func TestTiming(t *testing.T) {
	s := roughScene(1, 16, 32, 100)
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		if second(s.finder(t, dev, cluster.Options{}).Timing()) == nil {
			t.Error("timing that was not asked for gave no error")
		}
		f := s.finder(t, dev, cluster.Options{Timing: true, Batch: 1})
		must(f.Find(t.Context(), s.stack()))
		got := must(f.Timing())
		if got.Frames != 100 || got.Kernel <= 0 || (got.Upload > 0) != dev.IsGPU() || (got.Download > 0) != dev.IsGPU() {
			t.Errorf("got %+v", got)
		}
		ok(t, f.ResetTiming())
		if got := must(f.Timing()); got != (device.Timing{}) {
			t.Errorf("after a reset: %+v", got)
		}
	})
}

func TestFinderFreesGPUMemory(t *testing.T) {
	dev, s := gputest.Open(t), flatScene(400, 400, 40)
	use := func() int {
		f := s.finder(t, dev, cluster.Options{Batch: 8, Timing: true})
		must(f.Find(t.Context(), s.stack()))
		must(f.Submit(s.stack()))
		ok(t, f.Close())
		return must(dev.FreeMemory())
	}
	before := use()
	for range 20 {
		use()
	}
	if lost := before - use(); lost > 4<<20 {
		t.Errorf("%d bytes lost", lost)
	}
}

func TestBadSettings(t *testing.T) {
	for want, opt := range map[string]cluster.Options{
		"cluster size 4": {Size: 4}, "cluster size 2": {Size: 2}, "uint8": {DType: frame.Uint8},
		"n-sigma -1": {NSigma: -1}, "n-sigma NaN": {NSigma: math.NaN()}, "n-sigma +Inf": {NSigma: math.Inf(1)},
		"window 1": {PedestalWindow: 1}, "window -5": {PedestalWindow: -5}, "window 40001": {PedestalWindow: 40001},
		"epoch 11": {PedestalWindow: 10, Epoch: 11}, "epoch 1025": {PedestalWindow: 2000, Epoch: 1025}, "epoch -2": {Epoch: -2},
		"mask: 3 pixels": {Mask: make([]uint8, 3)}, "every pixel is masked": {Mask: []uint8{1, 1, 1, 1}},
		"spectrum: -1 bins": {SpectrumBins: -1}, "spectrum: range 5:1": {SpectrumRange: [2]float64{5, 1}},
		"-1 streams": {Streams: -1}, "65 batches": {InFlight: 65}, "batch of -1": {Batch: -1},
	} {
		if _, err := cluster.NewFinder(device.CPU(), 2, 2, opt); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	for _, shape := range [][2]int{{0, 5}, {5, -1}, {32768, 1}} {
		if second(cluster.NewFinder(device.CPU(), shape[0], shape[1], cluster.Options{})) == nil {
			t.Errorf("shape %v was accepted", shape)
		}
	}
}

func TestBadInput(t *testing.T) {
	s := flatScene(4, 6, 2)
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		f := s.finder(t, dev, cluster.Options{})
		for want, bad := range map[string]frame.Stack{
			"uint16 [2 6 4]": must(frame.StackOf(s.data, 6, 4, 0)),
			"float32":        must(frame.StackOf(make([]float32, 24), 4, 6, 0)),
			"0 numbers":      {Array: s.stack().Array},
			"none given":     {},
		} {
			if _, err := f.Find(t.Context(), bad); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %q", err, want)
			}
		}
		ok(t, f.ClearPedestal())
		ok(t, f.SetNSigma(4))
		if _, err := f.Find(t.Context(), s.stack()); err == nil || !strings.Contains(err.Error(), "dark") {
			t.Errorf("a search without darks gave %v", err)
		}
	})
}

func TestCallsOfFindTakeTurns(t *testing.T) {
	s := roughScene(1, 8, 16, 200)
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		f := s.finder(t, dev, cluster.Options{Batch: 5, InFlight: 2})
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				if found, err := f.Find(t.Context(), s.stack()); err != nil || len(found) != 200 {
					t.Errorf("%d frames, and error %v", len(found), err)
				}
			})
		}
		wg.Wait()
	})
}

func TestRefusedTrainingKeepsTheTrackedPedestal(t *testing.T) {
	s := roughScene(1, 8, 16, 200)
	f := s.finder(t, device.CPU(), cluster.Options{})
	before := outcomeOf(f, must(f.Find(t.Context(), s.stack())))
	if f.Train(t.Context(), must(frame.StackOf(s.dark, 16, 8, 0))) == nil || f.SetPedestal(nil) == nil {
		t.Error("darks of another shape, or no pedestal, gave no error")
	}
	same(t, outcomeOf(f, before.Found), before)
}

func TestLargeFramesOnTheGPUGoInWholeEpochs(t *testing.T) {
	dev := gputest.Open(t)
	for _, c := range []struct{ size, rows, cols, onHost, onGPU int }{
		{3, 400, 400, 64, 1024}, {9, 400, 400, 64, 512}, {3, 512, 1024, 19, 320}, {5, 512, 1024, 19, 192},
		{3, 4096, 1024, 2, 64}, {3, 4096, 2048, 1, 32},
	} {
		f := must(cluster.NewFinder(dev, c.rows, c.cols, cluster.Options{Size: c.size, Records: cluster.Nowhere}))
		frames := must(frame.StackOf(make([]uint16, c.rows*c.cols), c.rows, c.cols, 0))
		onHost := f.BatchFor(frames)
		frames.Array = must(frames.To(dev))
		if onGPU := f.BatchFor(frames); onHost != c.onHost || onGPU != c.onGPU {
			t.Errorf("%+v: batches of %d and %d frames", c, onHost, onGPU)
		}
		frames.Release()
		ok(t, f.Close())
	}
}

func TestBatchesOnTheGPUEndWithAnEpoch(t *testing.T) {
	dev := gputest.Open(t)
	s := flatScene(400, 400, 1)
	f := s.finder(t, dev, cluster.Options{Records: cluster.Nowhere})
	frames := must(frame.StackOf(make([]uint16, 2058*s.pixels()), s.rows, s.cols, 0))
	frames.Array = must(frames.To(dev))
	defer frames.Release()
	for _, want := range [][]int{{1024, 1024, 10}, {1014, 1024, 20}} {
		var got []int
		for v, err := range f.Views(t.Context(), frames) {
			ok(t, err)
			got = append(got, v.Len())
		}
		if !slices.Equal(got, want) {
			t.Errorf("batches of %v frames, want %v", got, want)
		}
	}
}
