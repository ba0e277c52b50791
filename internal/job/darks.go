package job

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/calfile"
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

	runs  *darkRuns        // nil if there are none
	saved calfile.Pedestal // as it was loaded, if there is one
	early *training        // on those, if it is under way
	codes source.GainCodes // of the dark runs' frames

	given                          frame.Info    // the frames that fit was last called for
	fitted                         frame.Info    // the same, with the detector's name and the whole mask
	cured                          analysis.Cure // for those
	maskWarnings, trainingWarnings []frame.Warning
	pedestal                       *pedestal.Pedestal
	trained                        bool
	pinned                         bool // the pedestal was retaken or carried, so it must not be made again from its origin
}

// open does what is quick, so that a wrong file is refused before the long work.
func (d *darks) open(ctx context.Context) (err error) {
	switch spec := d.spec; {
	case spec.Dark != "":
		return d.openRuns(ctx, Reading{Rows: spec.Rows, Cols: spec.Cols})
	case spec.Pedestal == "":
	case d.hooks.Pedestals[spec.Pedestal] != nil:
		d.saved.Pedestal = d.hooks.Pedestals[spec.Pedestal]
	default:
		opt := pedestal.Options{Window: spec.Window, Threads: spec.Threads}
		d.saved, err = calfile.ReadPedestal(spec.Pedestal, d.hooks.Arrays, opt)
		if err == nil && d.saved.Noiseless && spec.Correction == nil {
			return fmt.Errorf("%s has only means, and %s needs the noise too; give a pedestal that photonflow has made, or a .npz with mean and noise",
				spec.Pedestal, spec.Name())
		}
	}
	return err
}

func (d *darks) openRuns(ctx context.Context, reading Reading) (err error) {
	opt := reading.Options(d.spec.Threads)
	opt.Forced = d.spec.allGains()
	d.runs, err = openDarkRuns(ctx, d.hooks.Sources, append([]string{d.spec.Dark}, d.spec.MoreDarks...), opt)
	return err
}

// expected describes the frames that fit the dark runs or the saved pedestal, if there are any.
func (d *darks) expected() (info frame.Info, known bool) {
	switch saved := d.saved.Pedestal; {
	case d.runs != nil:
		info = d.runs.info
	case saved != nil:
		info = frame.Info{Name: d.spec.Pedestal, Detector: saved.Detector(), GainSetting: saved.GainSetting(), DType: frame.Uint16}
		info.Rows, info.Cols = saved.Shape()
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
	name := cmp.Or(data.Detector, d.spec.Detector, origin.Detector)
	if c := d.spec.Correction; name == "" && c != nil && calfile.HasStages(c.Gain, d.hooks.Arrays) {
		return detector.Jungfrau, nil
	}
	return name, nil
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
	if data.GainSetting, err = d.gainSetting(data); err != nil {
		return false, err
	}
	if d.runs != nil { // a .npy file or a ring has lost its ROI
		data.Crop = cmp.Or(data.Crop, d.runs.info.Crop)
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
	return a.Rows == b.Rows && a.Cols == b.Cols && a.DType == b.DType && a.GainSetting == b.GainSetting &&
		a.Crop == b.Crop && source.HasGainBits(a) == source.HasGainBits(b) && slices.Equal(a.Mask, b.Mask)
}

// mask joins the user's mask with the pixels that were not read out, in the data or in the dark run.
func (d *darks) mask(data frame.Info) ([]uint8, error) {
	masks := [][]uint8{data.Mask}
	if d.saved.Mask != nil {
		rows, cols := d.saved.Shape()
		if err := sameShape(d.spec.Pedestal, rows, cols, data); err != nil {
			return nil, err
		}
		masks = append(masks, d.saved.Mask)
	}
	if d.runs != nil {
		dark := d.runs.info
		if err := sameShape(d.spec.Dark, dark.Rows, dark.Cols, data); err != nil {
			return nil, err
		}
		if err := sameCrop(dark, data); err != nil {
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

// sameCrop refuses runs whose ROIs are known to lie in different places.
func sameCrop(a, b frame.Info) error {
	if unknown := (frame.Crop{}); a.Crop == unknown || b.Crop == unknown || a.Crop == b.Crop {
		return nil
	}
	return fmt.Errorf("the ROI of %s starts at row %d, column %d, and that of %s at row %d, "+
		"column %d; take the darks with the data's ROI",
		a.Name, a.Crop.Row, a.Crop.Col, b.Name, b.Crop.Row, b.Crop.Col)
}

// start returns the pedestal for these frames: a copy of one that is at hand, or else an empty one.
func (d *darks) start(info frame.Info) (p *pedestal.Pedestal, trained bool, err error) {
	name, known := d.spec.Pedestal, d.saved.Pedestal
	if info.GainSetting == detector.HighGain {
		known = cmp.Or(d.saved.High, known)
	}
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
	gainSetting := info.GainSetting
	if d.runs != nil && !d.pinned {
		gainSetting = cmp.Or(d.runs.info.GainSetting, gainSetting)
	}
	return pedestal.New(info.Rows, info.Cols, pedestal.Options{
		Window: d.window(), Mask: info.Mask, GainBits: source.HasGainBits(info), Detector: info.Detector, Threads: d.spec.Threads,
		CommonMode: cure.Block, Negative: cure.Negative, Lit: d.spec.LitDarks,
		AllGains: d.spec.allGains(), GainSetting: gainSetting,
	})
}

// window returns the length of the moving average, or 0 if there is no pedestal.
func (d *darks) window() int {
	switch {
	case !d.spec.HasPedestal():
		return 0
	case d.saved.Pedestal != nil:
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
	if d.spec.allGains() && d.trained && d.pedestal != nil && d.pedestal != p {
		if err := p.KeepGainsOf(d.pedestal); err != nil {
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

func (d *darks) close() { d.runs.close() }
