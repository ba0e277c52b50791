package job

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/internal/track"
	"github.com/photonflow/photonflow/pedestal"
)

// darks has the mask of a job, and the pedestal that its next run starts from.
type darks struct {
	spec  *Spec
	hooks *Hooks

	run   source.Sequence    // the dark run, if there is one
	watch frame.Source       // the same, as it was read
	saved *pedestal.Pedestal // as it was loaded, if there is one

	given        frame.Info    // the frames that fit was last called for
	fitted       frame.Info    // the same, with the detector's name and the whole mask
	cured        analysis.Cure // for those
	maskWarnings []frame.Warning
	pedestal     *pedestal.Pedestal
	trained      bool
	pinned       bool // the pedestal was retaken or carried, so it must not be made again from its origin
}

// open does what is quick, so that a wrong file is refused before the long work.
func (d *darks) open(ctx context.Context) (err error) {
	switch spec := d.spec; {
	case spec.Dark != "":
		return d.openRun(ctx, Reading{Rows: spec.Rows, Cols: spec.Cols})
	case spec.Pedestal == "":
	case d.hooks.Pedestals[spec.Pedestal] != nil:
		d.saved = d.hooks.Pedestals[spec.Pedestal]
	default:
		d.saved, err = pedestal.Load(spec.Pedestal, pedestal.Options{Window: spec.Window, Threads: spec.Threads})
	}
	return err
}

func (d *darks) openRun(ctx context.Context, reading Reading) error {
	name := d.spec.Dark
	if source.IsRing(name) {
		return setting.Usagef("the dark run cannot be a ring; save it with ring recv, or give %v", setting.Name("dark_frames"))
	}
	run, err := d.hooks.Sources.Open(ctx, name, reading.Options(d.spec.Threads))
	if err != nil {
		return err
	}
	d.run = run
	return source.CheckRaw(run.Info())
}

// expected describes the frames that fit the dark run or the saved pedestal, if there is one.
func (d *darks) expected() (info frame.Info, known bool) {
	switch {
	case d.run != nil:
		info = d.run.Info()
	case d.saved != nil:
		info = frame.Info{Name: d.spec.Pedestal, Detector: d.saved.Detector(), DType: frame.Uint16}
		info.Rows, info.Cols = d.saved.Shape()
	default:
		return info, false
	}
	info.Frames, info.Mask = -1, nil
	return info, true
}

// nameDetector returns the data's own word, or else the user's, or else that of the dark run or the pedestal.
func (d *darks) nameDetector(data frame.Info) (string, error) {
	origin, _ := d.expected()
	for _, info := range []frame.Info{data, origin} {
		if told := d.spec.Detector; told != "" && info.Detector != "" && info.Detector != told {
			return "", setting.Errorf("%s is from a %s, and %v says %s; leave that out", info.Name,
				strings.ToUpper(info.Detector), setting.Name("detector"), strings.ToLower(told))
		}
	}
	return cmp.Or(data.Detector, d.spec.Detector, origin.Detector), nil
}

// fit makes the mask and the pedestal for frames like those of data. It keeps both if they fit already.
func (d *darks) fit(data frame.Info) (changed bool, err error) {
	if d.spec.HasPedestal() {
		if err := source.CheckRaw(data); err != nil {
			return false, err
		}
	}
	if data.Detector, err = d.nameDetector(data); err != nil {
		return false, err
	}
	if alike(data, d.given) {
		d.fitted.Name, d.fitted.Detector = data.Name, data.Detector
		return false, nil
	}
	fitted := data
	if fitted.Mask, err = d.mask(data); err != nil {
		return false, err
	}
	cure, err := d.cure(fitted)
	if err != nil {
		return false, err
	}
	start, trained, err := d.start(fitted)
	if err != nil {
		return false, err
	}
	d.given, d.fitted, d.cured = data, fitted, cure
	d.pedestal, d.trained = start, trained
	return true, nil
}

// alike reports whether the same pedestal and analyses serve both.
func alike(a, b frame.Info) bool {
	return a.Rows == b.Rows && a.Cols == b.Cols && a.DType == b.DType &&
		source.HasGainBits(a) == source.HasGainBits(b) && slices.Equal(a.Mask, b.Mask)
}

// mask joins the user's mask with the pixels that were not read out, in the data or in the dark run.
func (d *darks) mask(data frame.Info) ([]uint8, error) {
	masks := [][]uint8{data.Mask}
	if d.run != nil {
		dark := d.run.Info()
		if err := sameShape(d.spec.Dark, dark.Rows, dark.Cols, data); err != nil {
			return nil, err
		}
		masks = append(masks, dark.Mask)
	}
	if name := d.spec.Mask; name != "" {
		mask, rows, cols, err := d.hooks.readMask(name)
		if err != nil {
			return nil, err
		}
		if err := sameShape(name, rows, cols, data); err != nil {
			return nil, err
		}
		if !slices.Contains(mask, 0) {
			return nil, fmt.Errorf("%s masks every pixel; those to ignore are the ones that are not 0", name)
		}
		d.maskWarnings = warnOfMask(name, mask, data.Mask)
		masks = append(masks, mask)
	}
	return pipeline.MergeMasks(masks...)
}

// warnOfMask tells of a mask that hides most of the pixels that were read out, as one of the good pixels does.
func warnOfMask(name string, mask, unread []uint8) []frame.Warning {
	hidden, read := 0, 0
	for i, m := range mask {
		if unread == nil || unread[i] == 0 {
			hidden += int(min(m, 1))
			read++
		}
	}
	if 2*hidden <= read {
		return nil
	}
	return []frame.Warning{report.Warningf("mostly_masked",
		"%s hides %d of %d pixels; a mask marks those to ignore with a value that is not 0, so check that it is not inverted", name, hidden, read)}
}

func sameShape(name string, rows, cols int, data frame.Info) error {
	if rows != data.Rows || cols != data.Cols {
		return fmt.Errorf("%s has %d×%d pixels, and %s has %d×%d", name, rows, cols, data.Name, data.Rows, data.Cols)
	}
	return nil
}

// start returns the pedestal for these frames: a copy of one that is at hand, or else an empty one.
func (d *darks) start(info frame.Info) (p *pedestal.Pedestal, trained bool, err error) {
	name, known := d.spec.Pedestal, d.saved
	if d.pinned {
		name, known = "the pedestal", d.pedestal
	}
	switch {
	case !d.spec.HasPedestal():
		return nil, true, nil
	case known == nil:
		p, err = d.empty(info)
		return p, false, err
	}
	rows, cols := known.Shape()
	if err := sameShape(name, rows, cols, info); err != nil {
		return nil, false, err
	}
	p = known.Clone()
	p.SetDetector(cmp.Or(p.Detector(), info.Detector))
	return p, true, p.SetMask(info.Mask)
}

// empty returns an untrained pedestal for these frames.
func (d *darks) empty(info frame.Info) (*pedestal.Pedestal, error) {
	cure, err := d.cure(info)
	if err != nil {
		return nil, err
	}
	return pedestal.New(info.Rows, info.Cols, pedestal.Options{
		Window: d.window(), Mask: info.Mask, GainBits: source.HasGainBits(info), Detector: info.Detector, Threads: d.spec.Threads,
		CommonMode: cure.Block, Negative: cure.Negative, Lit: d.spec.LitDarks,
	})
}

// window returns the length of the moving average, or 0 if there is no pedestal.
func (d *darks) window() int {
	switch {
	case !d.spec.HasPedestal():
		return 0
	case d.saved != nil:
		return cmp.Or(d.spec.Window, d.saved.Window())
	}
	return cmp.Or(d.spec.Window, track.DefaultWindow)
}

// pin makes p, which becomes the job's own, the pedestal of all later runs.
func (d *darks) pin(p *pedestal.Pedestal) error {
	if d.pedestal != nil { // otherwise fit has yet to do this
		rows, cols := p.Shape()
		if err := sameShape("the pedestal", rows, cols, d.fitted); err != nil {
			return err
		}
		if err := p.SetMask(d.fitted.Mask); err != nil {
			return err
		}
	}
	d.pedestal, d.trained, d.pinned = p, true, true
	return nil
}

// watched returns src, with a watch for gain bits if the detector is not known.
func (d *darks) watched(src frame.Source) frame.Source {
	if d.fitted.Detector != "" || !d.spec.HasPedestal() {
		return src
	}
	return &source.GainWatch{Source: src, Mask: d.fitted.Mask}
}

// trainOnRun trains on all of the dark run, if there is one and that is still to do. Training is the host's work.
func (d *darks) trainOnRun(ctx context.Context) error {
	if d.run == nil || d.trained {
		return nil
	}
	if d.watch != nil { // it was read before, for frames of another kind
		if err := d.run.Seek(0); err != nil {
			return err
		}
	}
	d.watch = d.watched(d.run)
	return d.trainOnAll(ctx, d.watch, d.run.Traits())
}

func (d *darks) trainOnAll(ctx context.Context, src frame.Source, traits source.Traits) error {
	pipe, err := pipeline.New(device.CPU(), src.Info(), pipeline.Options{Threads: d.spec.Threads, Lent: traits.Lends})
	if err != nil {
		return err
	}
	defer pipe.Close()
	return d.train(ctx, pipe, src, pipeline.All)
}

// train makes a new pedestal of the next count frames of src.
func (d *darks) train(ctx context.Context, pipe *pipeline.Pipeline, src frame.Source, count int) error {
	p, err := d.empty(d.fitted)
	if err != nil {
		return err
	}
	total := count
	if count == pipeline.All {
		total = src.Info().Frames
	}
	step := d.hooks.Begin("pedestal", total, src.Stats())
	defer step.End()
	pipe.OnProgress(step.Advance)
	defer pipe.OnProgress(nil)
	if err := pipe.Train(ctx, src, p, count); err != nil {
		return err
	}
	if _, err := p.Mean(); err != nil {
		return fmt.Errorf("%s: %w", src.Info().Name, err)
	}
	d.pedestal, d.trained = p, true
	return nil
}

// stats returns the counts of the dark run's frames, or nil if none was read.
func (d *darks) stats() *frame.SourceStats {
	if d.watch == nil {
		return nil
	}
	return new(d.watch.Stats())
}

func (d *darks) close() {
	if d.run != nil {
		_ = d.run.Close()
	}
}
