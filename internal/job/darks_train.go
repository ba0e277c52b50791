package job

import (
	"context"
	"fmt"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/pedestal"
)

// trainOnRun trains on all of the dark runs, if there are any and that is still to do. Training is the host's work.
func (d *darks) trainOnRun(ctx context.Context) error {
	if d.runs == nil || d.trained {
		return nil
	}
	p, err := d.empty(d.fitted)
	if err != nil {
		return err
	}
	again := d.runs.read != nil // they were read before, for frames of another kind
	d.runs.read = nil
	for _, run := range d.runs.runs {
		if again {
			if err := run.Seek(run.End() - run.Info().Frames); err != nil {
				return err
			}
		}
		src := d.codes.Watch(d.watched(run))
		d.runs.read = append(d.runs.read, src)
		if err := d.addAll(ctx, p, src, run.Traits()); err != nil {
			return err
		}
	}
	if err := d.adopt(p, d.runs.info.Name); err != nil {
		return err
	}
	if d.spec.allGains() && !again {
		d.trainingWarnings = d.runs.compareForced(p.Stats().GainFrames)
	}
	return nil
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
