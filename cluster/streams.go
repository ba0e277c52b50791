package cluster

import (
	"errors"

	"github.com/photonflow/photonflow/device"
)

// streams gives each step its CUDA stream. They are nil on the CPU.
type streams struct{ upload, search, count, gather, download *device.Stream }

// open makes the streams for Options.Streams of n. With fewer than four, neighbouring steps share one.
// With four, gather's step has a second stream, on which the next batch is counted meanwhile.
func (s *streams) open(dev *device.Device, n int) (err error) {
	steps := [maxStreams]**device.Stream{&s.upload, &s.search, &s.gather, &s.download}
	fewestForOwn := [maxStreams]int{1, 3, 2, 4}
	for i, step := range steps {
		create := dev.NewStream
		if step == &s.gather { // it takes only a part of the GPU, and the search fills the rest
			create = dev.NewPriorityStream
		}
		if n < fewestForOwn[i] {
			*step = *steps[i-1]
		} else if *step, err = create(); err != nil {
			return err
		}
	}
	s.count = s.gather
	if n == maxStreams {
		s.count, err = dev.NewPriorityStream()
	}
	return err
}

func (s *streams) close() error {
	return errors.Join(s.upload.Close(), s.search.Close(), s.count.Close(),
		s.gather.Close(), s.download.Close())
}

// Timing returns the times since the last ResetTiming. It needs Options.Timing. Kernels on different streams slow
// each other, so one stream gives the truest kernel time.
func (f *Finder) Timing() (device.Timing, error) { return f.timing(false) }

// ResetTiming starts the times again from zero.
func (f *Finder) ResetTiming() error {
	_, err := f.timing(true)
	return err
}

func (f *Finder) timing(reset bool) (t device.Timing, err error) {
	if !f.cfg.Timing {
		return t, errors.New("cluster: the finder was made without Options.Timing")
	}
	err = f.whenIdle(func() error {
		t, err = f.timers.Read(reset)
		if t.Frames = f.timedFrames; reset {
			f.timedFrames = 0
		}
		return err
	})
	return t, err
}
