package job

import (
	"cmp"
	"context"
	"strings"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/internal/steady"
)

// Cures are the settings for an unsteady detector that act on the training too. The zero value has none, or else those
// of a saved pedestal.
type Cures struct {
	CommonMode steady.Shape
	Negative   bool
	// LitDarks says that the frames to train on have photons. If none are named, they are the first of the data.
	LitDarks bool
}

// Settings describes them for the front ends.
func (c *Cures) Settings() setting.List {
	shape := setting.Func(steady.ShapeForm, func(text string) error {
		c.CommonMode = steady.Shape(strings.ToLower(text))
		return c.CommonMode.Check()
	}, setting.At(&c.CommonMode))
	return setting.List{
		setting.New("common_mode", shape,
			"subtract the offset that the pixels of each such block share in a frame; adc is the "+
				"block that one ADC reads"),
		setting.New("lit_darks", setting.Switch(&c.LitDarks),
			"the dark frames have photons; with no dark run, measure the pedestal on the first "+
				"frames of DATA, which are analysed too"),
		setting.New("negative", setting.Switch(&c.Negative),
			"a photon lowers a pixel's value, and does not raise it"),
	}
}

// TrainsOnData reports whether the pedestal comes from the first frames of each run, which are then searched too.
func (t *Training) TrainsOnData() bool {
	return t.LitDarks && t.Dark == "" && t.DarkFrames == 0 && t.Pedestal == ""
}

// CheckOnce refuses settings that would read the source of that name twice.
func (t *Training) CheckOnce(name string) error {
	if !t.TrainsOnData() {
		return nil
	}
	return setting.Usagef("%s can be read only once, so with %v give %v too: those frames are not searched",
		name, setting.On("lit_darks"), setting.Name("dark_frames"))
}

func (t *Training) checkCures() error {
	switch err := t.CommonMode.Check(); {
	case err != nil:
		return setting.Usagef("%v is %q: %w", setting.Name("common_mode"), t.CommonMode, err)
	case t.CommonMode != "" && !t.HasPedestal():
		return setting.Usagef("%v needs a pedestal, such as %v", setting.Name("common_mode"), setting.Name("dark"))
	case t.Negative && !t.HasPedestal():
		return setting.Usagef("%v needs a pedestal, such as %v", setting.On("negative"), setting.Name("dark"))
	}
	return nil
}

// cure returns the one for these frames.
func (d *darks) cure(info frame.Info) (cure analysis.Cure, err error) {
	name, shape := setting.Name("common_mode"), d.spec.CommonMode
	readout, known := steady.ReadoutBlock(info.Rows, info.Cols, source.HasGainBits(info))
	if info.Detector == detector.Moench {
		readout, known = steady.MoenchBlock, true
	}
	if shape == steady.ADC && !known {
		return cure, setting.Errorf("%v adc: %s names no detector, and no readout block divides its %d×%d pixels; give %v, or the block as ROWSxCOLS",
			name, info.Name, info.Rows, info.Cols, setting.Name("detector"))
	}
	if cure.Block, err = shape.Block(info.Rows, info.Cols, readout); err != nil {
		return cure, err
	}
	if err := new(steady.Config{Rows: info.Rows, Cols: info.Cols, Block: cure.Block}).Check(); err != nil {
		return cure, setting.Errorf("%v %s: %w", name, shape, err)
	}
	cure.Negative = d.spec.Negative
	if d.saved.Pedestal == nil {
		return cure, nil
	}
	trained := d.saved.CommonMode()
	if d.spec.Correction != nil { // it needs only the mean, which holds for uncorrected frames too
		trained = [2]int{}
	}
	if shape != "" && trained != [2]int{} && trained != cure.Block {
		return cure, setting.Errorf("%s was trained with %v %s, and its noise does not hold for %s; leave that out, or train it again",
			d.spec.Pedestal, name, steady.ShapeOf(trained, info.Rows, info.Cols, source.HasGainBits(info)), shape)
	}
	return analysis.Cure{Block: cmp.Or(cure.Block, trained), Negative: cure.Negative || d.saved.Negative()}, nil
}

// filled returns src with its lost pixels on the side of the pedestal that no signal goes to. They come as 0.
func (d *darks) filled(src frame.Source) frame.Source {
	if !d.cured.Negative {
		return src
	}
	return source.FillLost{Source: src, Value: steady.Top(source.HasGainBits(d.fitted))}
}

// recordCures puts those that are on into the sidecars.
func (run *Run) recordCures() {
	d := &run.runner.darks
	if d.cured.Block != [2]int{} {
		run.Record("common_mode", d.cured.Block)
	}
	if d.cured.Negative {
		run.Record("negative", true)
	}
	if d.spec.LitDarks {
		run.Record("lit_darks", true)
	}
}

// trainOnStart trains on a window's worth of a run's frames before that position. It opens the run once more, and so
// leaves them for the search.
func (d *darks) trainOnStart(ctx context.Context, name string, end int) error {
	opt := d.spec.Options(d.spec.Threads)
	opt.To = min(opt.From+d.window(), end)
	run, err := d.hooks.Sources.Open(ctx, name, opt)
	if err != nil {
		return err
	}
	defer run.Close()
	return d.trainOnAll(ctx, run)
}
