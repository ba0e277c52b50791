package job

import (
	"context"
	"fmt"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/fault"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/pedestal"
)

// trainOnRun trains on all of the dark runs, if there are any and that is still to do. Training is the host's work.
func (d *darks) trainOnRun(ctx context.Context) error {
	if d.runs == nil || d.trained {
		return nil
	}
	again := d.runs.read != nil
	d.trainMeanwhile(ctx)
	early := d.early
	d.early = nil
	<-early.done
	early.cancel()
	d.runs.read = early.read
	if early.err != nil {
		return early.err
	}
	if err := d.adopt(early.pedestal, d.runs.info.Name); err != nil {
		return err
	}
	if d.spec.allGains() && !again {
		d.trainingWarnings = d.runs.compareForced(d.pedestal.Stats().GainFrames)
	}
	return nil
}

// A training reads the dark runs beside the rest of the start-up. Its results are set when done is closed.
type training struct {
	cancel   func()
	done     chan struct{}
	read     []frame.Source
	pedestal *pedestal.Pedestal
	err      error
}

// trainMeanwhile starts the work of trainOnRun, or does nothing if there is none. Until that is
// called, or else stopTraining, the frames must not be fitted again.
func (d *darks) trainMeanwhile(ctx context.Context) {
	if d.runs == nil || d.trained || d.early != nil {
		return
	}
	t := &training{done: make(chan struct{})}
	ctx, t.cancel = context.WithCancel(ctx)
	d.early = t
	for _, run := range d.runs.runs {
		t.read = append(t.read, d.codes.Watch(d.watched(run)))
	}
	t.pedestal, t.err = d.empty(d.fitted)
	again := d.runs.read != nil // they were read before, for frames of another kind
	go func() {
		defer close(t.done)
		for i, run := range d.runs.runs {
			if t.err == nil && again {
				t.err = run.Seek(run.End() - run.Info().Frames)
			}
			if t.err == nil {
				t.err = fault.Catch(func() error { return d.addAll(ctx, t.pedestal, t.read[i], run.Traits()) })
			}
		}
	}()
}

// stopTraining ends what trainMeanwhile has started, if trainOnRun has not.
func (d *darks) stopTraining() {
	if t := d.early; t != nil {
		t.cancel()
		<-t.done
		d.early, d.runs.read = nil, t.read
	}
}

// trainOnAll makes a new pedestal of the rest of a run.
func (d *darks) trainOnAll(ctx context.Context, run source.Sequence) error {
	p, err := d.empty(d.fitted)
	if err != nil {
		return err
	}
	if err := d.addAll(ctx, p, run, run.Traits()); err != nil {
		return err
	}
	return d.adopt(p, run.Info().Name)
}

// train makes a new pedestal of the next count frames of src.
func (d *darks) train(ctx context.Context, pipe *pipeline.Pipeline, src frame.Source, count int) error {
	p, err := d.empty(d.fitted)
	if err != nil {
		return err
	}
	if err := d.add(ctx, p, pipe, src, count); err != nil {
		return err
	}
	return d.adopt(p, src.Info().Name)
}

func (d *darks) addAll(ctx context.Context, p *pedestal.Pedestal, src frame.Source, traits source.Traits) error {
	pipe, err := pipeline.New(device.CPU(), src.Info(), pipeline.Options{Threads: d.spec.Threads, Lent: traits.Lends})
	if err != nil {
		return err
	}
	defer pipe.Close()
	return d.add(ctx, p, pipe, src, pipeline.All)
}

// add trains p on the next count frames of src.
func (d *darks) add(ctx context.Context, p *pedestal.Pedestal, pipe *pipeline.Pipeline, src frame.Source, count int) error {
	total := count
	if count == pipeline.All {
		total = src.Info().Frames
	}
	step := d.hooks.Begin("pedestal", total, src.Stats())
	defer step.End()
	pipe.OnProgress(step.Advance)
	defer pipe.OnProgress(nil)
	return pipe.Train(ctx, src, p, count)
}

// adopt makes p the job's pedestal, unless the frames of that name were too few for it.
func (d *darks) adopt(p *pedestal.Pedestal, name string) error {
	if _, err := p.Mean(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	d.pedestal, d.trained = p, true
	return nil
}
