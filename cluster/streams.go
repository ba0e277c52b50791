package cluster

import (
	"errors"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/stage"
)

// streams gives each step its CUDA stream. They are nil on the CPU.
type streams struct{ upload, search, gather, download *device.Stream }

// open makes n streams. With fewer than four, neighbouring steps share one.
func (s *streams) open(dev *device.Device, n int) (err error) {
	steps := [maxStreams]**device.Stream{&s.upload, &s.search, &s.gather, &s.download}
	fewestForOwn := [maxStreams]int{1, 3, 2, 4}
	for i, step := range steps {
		if n < fewestForOwn[i] {
			*step = *steps[i-1]
		} else if *step, err = dev.NewStream(); err != nil {
			return err
		}
	}
	return nil
}

func (s *streams) close() error {
	return errors.Join(s.upload.Close(), s.search.Close(), s.gather.Close(), s.download.Close())
}

// timers are nil without Options.Timing.
type timers struct{ upload, kernel, download *stage.Timer }

func newTimers(dev *device.Device, on bool) timers {
	return timers{stage.NewTimer(dev, on), stage.NewTimer(dev, on), stage.NewTimer(dev, on)}
}

func (t timers) read(reset bool) (Timing, error) {
	upload, err1 := t.upload.Total(reset)
	kernel, err2 := t.kernel.Total(reset)
	download, err3 := t.download.Total(reset)
	return Timing{Upload: upload, Kernel: kernel, Download: download}, errors.Join(err1, err2, err3)
}

func (t timers) close() {
	t.upload.Close()
	t.kernel.Close()
	t.download.Close()
}

// Timing is how long each step was busy with some frames. The steps overlap, and kernels on different streams
// slow each other, so one stream gives the truest kernel time.
type Timing struct {
	Frames                   int
	Upload, Kernel, Download time.Duration
}

// Timing returns the times since the last ResetTiming. It needs Options.Timing.
func (f *Finder) Timing() (Timing, error) { return f.timing(false) }

// ResetTiming starts the times again from zero.
func (f *Finder) ResetTiming() error {
	_, err := f.timing(true)
	return err
}

func (f *Finder) timing(reset bool) (t Timing, err error) {
	if !f.cfg.Timing {
		return t, errors.New("cluster: the finder was made without Options.Timing")
	}
	err = f.whenIdle(func() error {
		t, err = f.timers.read(reset)
		if t.Frames = f.timedFrames; reset {
			f.timedFrames = 0
		}
		return err
	})
	return t, err
}
