package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/pedestal"
)

// Train adds dark frames to the pedestal. Like every change to the pedestal, it restarts tracking.
func (f *Finder) Train(ctx context.Context, darks frame.Stack) error {
	return f.whenIdle(func() error {
		before := f.trained.Frames()
		err := f.ownTrained().Train(ctx, darks)
		if f.trained.Frames() != before {
			f.tracking, f.origin = false, nil
		}
		return err
	})
}

// ClearPedestal forgets the training.
func (f *Finder) ClearPedestal() error {
	return f.whenIdle(func() error {
		f.tracking, f.origin = false, nil
		f.ownTrained().Clear()
		return nil
	})
}

// SetPedestal takes a copy of p as the trained pedestal. Tracking uses Options.PedestalWindow, so set that to
// p.Window() for the results of the find command. It refuses a pedestal that was trained with a cure that the finder
// lacks. The checks use the finder's mask if it has one.
func (f *Finder) SetPedestal(p *pedestal.Pedestal) error {
	if p == nil {
		return errors.New("cluster: no pedestal")
	}
	if rows, cols := p.Shape(); rows != f.cfg.rows || cols != f.cfg.cols {
		return fmt.Errorf("the pedestal has %d×%d pixels, and the frames have %d×%d", rows, cols, f.cfg.rows, f.cfg.cols)
	}
	if err := f.cfg.cure.CheckTrained(p.CommonMode(), p.Negative()); err != nil {
		return err
	}
	return f.whenIdle(func() error {
		f.trained, f.shared, f.tracking = p.Clone(), false, false
		if f.cfg.Mask == nil {
			return nil
		}
		return f.trained.SetMask(f.cfg.Mask)
	})
}

// Pedestal returns a copy of the trained pedestal, which tracking leaves unchanged.
func (f *Finder) Pedestal() *pedestal.Pedestal {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.trained.Clone()
}

// Tracked returns, in ADU, the mean and the noise by which the next frame will be judged.
func (f *Finder) Tracked() (mean, noise []float64, err error) {
	mean, noise, _, err = f.tracked()
	for i, variance := range noise {
		noise[i] = math.Sqrt(variance)
	}
	return mean, noise, err
}

// TrackedPedestal returns the pedestal by which the next frame will be judged. After a whole number of epochs, a
// finder that is given it goes on exactly as this one would.
func (f *Finder) TrackedPedestal() (*pedestal.Pedestal, error) {
	mean, variance, trained, err := f.tracked()
	if err != nil {
		return nil, err
	}
	return trained.WithValues(mean, variance)
}

// tracked also returns the pedestal that tracking started from, which must not be changed.
func (f *Finder) tracked() (mean, variance []float64, trained *pedestal.Pedestal, err error) {
	s := snapshot{locked: func() error {
		trained = f.shareTrained()
		return f.startTracking()
	}}
	mean = want[float64](&s, meanPlane, f.cfg.pixels())
	variance = want[float64](&s, variancePlane, f.cfg.pixels())
	if err := f.take(&s); err != nil {
		return nil, nil, nil, err
	}
	f.cfg.cure.Mirror(mean)
	return mean, variance, trained, nil
}

// shareTrained returns the trained pedestal, to be read after the mutex is given up.
func (f *Finder) shareTrained() *pedestal.Pedestal {
	f.shared = true
	return f.trained
}

// ownTrained returns the trained pedestal, to be changed. Those who share the old one keep it as it is.
func (f *Finder) ownTrained() *pedestal.Pedestal {
	if f.shared {
		f.trained, f.shared = f.trained.Clone(), false
	}
	return f.trained
}

// Restart has tracking start again from the trained pedestal. It is quicker than SetPedestal with the same one.
func (f *Finder) Restart() error {
	return f.whenIdle(func() error {
		f.tracking = false
		return f.startTracking()
	})
}

// An origin is what tracking starts from: the values of a trained pedestal, and their probes. It never changes.
type origin struct {
	of             *pedestal.Pedestal
	mean, variance []float64 // as the engine has them
	probes         *monitor.Probes
}

// startTracking hands the trained pedestal to the engine, if it has changed.
func (f *Finder) startTracking() error {
	if err := f.fault(); f.tracking || err != nil {
		return err
	}
	if f.origin == nil || f.origin.of != f.trained {
		next, err := f.newOrigin()
		if err != nil {
			return err
		}
		f.origin = next
	}
	f.unsettled.Wait() // a snapshot in the queue may still read the tally
	if err := f.engine.restart(f.origin.mean, f.origin.variance, f.origin.probes); err != nil {
		return err
	}
	f.monitor.restart(f.origin.probes)
	f.tracking, f.clock.Phase = true, 0
	return nil
}

func (f *Finder) newOrigin() (_ *origin, err error) {
	o := &origin{of: f.trained}
	if o.mean, err = o.of.Mean(); err != nil {
		return nil, err
	}
	if o.variance, err = o.of.Variance(); err != nil {
		return nil, err
	}
	if f.origin != nil && slices.Equal(o.variance, f.origin.variance) { // as when only the mean was tracked
		o.probes = f.origin.probes
	} else {
		o.probes = monitor.NewProbes(f.cfg.pixels(), f.cfg.Mask, o.variance)
		o.probes.SurveyGates = f.cfg.cure.Gates(o.variance)
	}
	f.cfg.cure.Mirror(o.mean)
	return o, nil
}
