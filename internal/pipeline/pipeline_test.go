package pipeline_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/pedestal"
)

const rows, cols, darks, frames = 37, 53, 120, 300

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A scene is simulated frames, and what the reference code finds in them with no pipeline.
type scene struct {
	sim      *detector.Simulator
	pixels   []uint16
	clusters []cluster.Clusters
	spectrum cluster.Spectrum
}

func newScene(t *testing.T, opt cluster.Options) (s scene) {
	set := detector.DefaultSimulation()
	set.Rows, set.Cols = rows, cols
	var err error
	s.sim, err = detector.NewSimulator(set)
	ok(t, err)
	dark := make([]uint16, darks*rows*cols)
	s.pixels = make([]uint16, frames*rows*cols)
	ok(t, errors.Join(s.sim.Dark(dark, 0), s.sim.Data(s.pixels, 0)))
	opt.Reference, opt.Spectrum = true, true
	f, err := cluster.NewFinder(device.CPU(), rows, cols, opt)
	ok(t, err)
	defer f.Close()
	stack, _ := frame.StackOf(dark, rows, cols, 0)
	ok(t, f.Train(t.Context(), stack))
	stack, _ = frame.StackOf(s.pixels, rows, cols, 0)
	s.clusters, err = f.Find(t.Context(), stack)
	ok(t, err)
	s.spectrum, err = f.Spectrum()
	ok(t, err)
	if s.clusters[0].Len() == 0 {
		t.Fatal("the scene has no clusters")
	}
	return s
}

// spy is a source that remembers the buffers that it was lent, and can fail.
type spy struct {
	frame.Source
	info   frame.Info
	lent   []*device.Buffer
	reads  atomic.Int64
	failAt int64
}

var errInjected = errors.New("injected")

func (s scene) source() *spy {
	src := s.sim.DataSource(frames)
	return &spy{Source: src, info: src.Info()}
}

func (s *spy) Info() frame.Info { return s.info }

func (s *spy) Read(ctx context.Context, into frame.Array) (frame.Stack, error) {
	s.lent = append(s.lent, into.Buffer())
	if s.reads.Add(1) == s.failAt {
		return frame.Stack{}, errInjected
	}
	return s.Source.Read(ctx, into)
}

// start returns a trained finder. When the test ends, every buffer must have come back.
func (s scene) start(t *testing.T, dev *device.Device, src *spy, opt pipeline.Options, records bool) (*pipeline.Pipeline, *cluster.Finder) {
	p, err := pipeline.New(dev, src.Info(), opt)
	ok(t, err)
	t.Cleanup(p.Close)
	finder := cluster.Options{Spectrum: true, Mask: src.Info().Mask, Threads: p.Threads(), InFlight: p.InFlight(), Records: cluster.Nowhere}
	if records {
		finder.Records = cluster.OnHost
	}
	f, err := cluster.NewFinder(dev, rows, cols, finder)
	ok(t, err)
	t.Cleanup(func() { ok(t, f.Close()) })
	ped, err := pedestal.New(rows, cols, pedestal.Options{})
	ok(t, err)
	ok(t, p.Train(t.Context(), s.sim.DarkSource(darks), ped, pipeline.All))
	ok(t, f.SetPedestal(ped))
	t.Cleanup(func() {
		if i := slices.IndexFunc(src.lent, func(b *device.Buffer) bool { return !b.Released() }); i >= 0 {
			t.Errorf("the buffer of batch %d was not released", i)
		}
	})
	return p, f
}

// compare returns a Write that counts the frames, and fails at the first that differs.
func (s scene) compare(seen *int) func(*cluster.View) error {
	return func(v *cluster.View) error {
		for i := range v.Len() {
			got, err := v.Frame(i)
			if want := s.clusters[*seen]; err != nil || got.Number != want.Number || !bytes.Equal(got.Records, want.Records) {
				return errors.Join(err, fmt.Errorf("frame %d differs from the reference", *seen))
			}
			*seen++
		}
		return nil
	}
}

func TestOneUploadFeedsEveryConsumer(t *testing.T) {
	s := newScene(t, cluster.Options{})
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		for _, opt := range []pipeline.Options{{}, {Batch: 1}, {Batch: 7, Threads: 1}, {Batch: 64, Threads: 3}, {Batch: 100}} {
			src, seen, shown := s.source(), 0, 0
			opt.Progress = func(account frame.SourceStats) { shown = account.Delivered }
			p, f := s.start(t, dev, src, opt, true)
			var pixels []byte
			second := pipeline.Func(func(stack frame.Stack) error {
				if ahead := int(src.reads.Load()) - len(pixels)/(2*rows*cols*p.Batch()); ahead > p.InFlight() {
					return fmt.Errorf("%d batches are in flight", ahead)
				}
				if stack.OnGPU() != dev.IsGPU() {
					return errors.New("the frames are not on the device")
				}
				host, err := stack.To(device.CPU())
				pixels = append(pixels, host.Bytes()...)
				return err
			})
			ok(t, p.Run(t.Context(), src, pipeline.Clusters{Finder: f, Write: s.compare(&seen)}, second))
			if seen != frames || shown != frames || !bytes.Equal(pixels, raw.Bytes(s.pixels)) {
				t.Errorf("batch %d: %d frames written and %d shown of %d, or the second consumer got other pixels", opt.Batch, seen, shown, frames)
			}
		}
	})
}

func TestSpectrumWithoutRecords(t *testing.T) {
	mask := make([]uint8, rows*cols)
	mask[100], mask[101] = 1, 9
	s := newScene(t, cluster.Options{Mask: mask})
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		src := s.source()
		src.info.Mask = mask
		p, f := s.start(t, dev, src, pipeline.Options{Batch: 23}, false)
		ok(t, p.Run(t.Context(), src, pipeline.Clusters{Finder: f}))
		got, err := f.Spectrum()
		ok(t, err)
		if !slices.Equal(got.Counts, s.spectrum.Counts) {
			t.Error("the spectrum differs from the reference")
		}
	})
}

func TestFramesInFlightAreFinished(t *testing.T) {
	s := newScene(t, cluster.Options{})
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		for _, want := range []error{context.Canceled, errInjected} {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			src, seen, opt := s.source(), 0, pipeline.Options{Batch: 10, Threads: 2}
			if errors.Is(want, errInjected) {
				src.failAt = 6
			} else {
				opt.Progress = func(frame.SourceStats) {
					if seen > 0 { // not while it trains
						cancel()
					}
				}
			}
			p, f := s.start(t, dev, src, opt, true)
			err := p.Run(ctx, src, pipeline.Clusters{Finder: f, Write: s.compare(&seen)})
			stats, _ := f.Stats()
			if read := src.Stats().Delivered; !errors.Is(err, want) || seen != read || stats.Frames != read || read == 0 || read == frames {
				t.Errorf("want %v, got %v with %d frames read, %d searched and %d written", want, err, read, stats.Frames, seen)
			}
		}
	})
}

type refuser struct{ calls *int }

func (r refuser) Submit(frame.Stack) (func() error, error) {
	*r.calls++
	return nil, errInjected
}

func TestConsumerErrorStopsTheRun(t *testing.T) {
	s := newScene(t, cluster.Options{})
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		calls := 0
		for _, failing := range []pipeline.Consumer{refuser{&calls}, pipeline.Func(func(frame.Stack) error { return errInjected })} {
			src := s.source()
			p, f := s.start(t, dev, src, pipeline.Options{Batch: 5, Threads: 2}, true)
			err := p.Run(t.Context(), src, pipeline.Clusters{Finder: f}, failing)
			if !errors.Is(err, errInjected) || int(src.reads.Load()) > p.InFlight() || calls != 1 {
				t.Errorf("got %v after %d reads and %d refusals", err, src.reads.Load(), calls)
			}
			// No ticket was left behind, so the finder still has all its room.
			ok(t, p.Run(t.Context(), src, pipeline.Clusters{Finder: f}))
		}
	})
}

func TestTrainReadsNoFurtherThanAsked(t *testing.T) {
	src := newScene(t, cluster.Options{}).source()
	p, err := pipeline.New(device.CPU(), src.Info(), pipeline.Options{Batch: 16})
	ok(t, err)
	defer p.Close()
	ped, _ := pedestal.New(rows, cols, pedestal.Options{})
	ok(t, p.Train(t.Context(), src, ped, 41))
	if ped.Frames() != 41 || src.Stats().Delivered != 41 {
		t.Errorf("trained on %d frames and read %d, want 41", ped.Frames(), src.Stats().Delivered)
	}
	if err := p.Train(t.Context(), src, ped, frames); err == nil || !strings.Contains(err.Error(), "only 259 complete frames") {
		t.Errorf("too few frames: %v", err)
	}
	src.info.Rows++
	if err := p.Run(t.Context(), src); err == nil || !strings.Contains(err.Error(), "38×53") {
		t.Errorf("another shape: %v", err)
	}
	src.info.Frames = -1
	if _, err := pipeline.New(device.CPU(), src.info, pipeline.Options{Batch: 1 << 30}); err == nil {
		t.Error("a batch of terabytes was accepted")
	}
}
