package job

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/source"
)

// darkRuns are the runs that one pedestal is trained on.
type darkRuns struct {
	runs []source.Sequence
	info frame.Info     // of them all, under the first one's name
	read []frame.Source // the same, as they were last read
}

// openDarkRuns refuses runs that do not belong together.
func openDarkRuns(ctx context.Context, sources source.Opener, names []string, opt source.Options) (_ *darkRuns, err error) {
	d := new(darkRuns)
	defer func() {
		if err != nil {
			d.close()
		}
	}()
	for _, name := range names {
		if source.IsRing(name) {
			return nil, setting.Usagef("the dark run cannot be a ring; save it with ring recv, or give %v", setting.Name("dark_frames"))
		}
		run, err := sources.Open(ctx, name, opt)
		if err != nil {
			return nil, err
		}
		if len(d.runs) == 0 {
			d.info = run.Info()
		}
		d.runs = append(d.runs, run)
		if err := d.join(run.Info()); err != nil {
			return nil, err
		}
	}
	return d, nil
}

func (d *darkRuns) join(next frame.Info) (err error) {
	all := &d.info
	if err := cmp.Or(source.CheckRaw(next), sameShape(next.Name, next.Rows, next.Cols, *all)); err != nil {
		return err
	}
	if err := sameCrop(next, *all); err != nil {
		return err
	}
	all.Crop = cmp.Or(all.Crop, next.Crop)
	for _, pair := range [][2]string{{all.Detector, next.Detector}, {all.GainSetting, next.GainSetting}} {
		if pair[0] != "" && pair[1] != "" && pair[0] != pair[1] {
			return fmt.Errorf("the dark run %s is of %s, and one before it of %s", next.Name, pair[1], pair[0])
		}
	}
	all.Detector, all.GainSetting = cmp.Or(all.Detector, next.Detector), cmp.Or(all.GainSetting, next.GainSetting)
	all.Mask, err = pipeline.MergeMasks(all.Mask, next.Mask)
	return err
}

// paths returns the files of the runs, of which there may be none.
func (d *darkRuns) paths() (paths []string) {
	if d == nil {
		return nil
	}
	for _, run := range d.runs {
		paths = append(paths, run.Traits().Paths()...)
	}
	return paths
}

// stats returns the counts of their frames, or nil if none was read.
func (d *darkRuns) stats() *frame.SourceStats {
	if d == nil || d.read == nil {
		return nil
	}
	all := new(frame.SourceStats)
	for _, src := range d.read {
		s := src.Stats()
		all.Delivered += s.Delivered
		all.Incomplete += s.Incomplete
		all.Missing += s.Missing
		all.Dropped += s.Dropped
		all.ForcedGain += s.ForcedGain
		all.KeptForcedGain += s.KeptForcedGain
		all.Warnings = slices.Concat(all.Warnings, s.Warnings)
	}
	return all
}

func (d *darkRuns) close() {
	if d == nil {
		return
	}
	for _, run := range d.runs {
		_ = run.Close()
	}
}

// compareForced warns if the frames' headers call many more of them forced than their pixels show.
func (d *darkRuns) compareForced(gainFrames [3]int) []frame.Warning {
	stats, seen := d.stats(), gainFrames[1]+gainFrames[2]
	if stats == nil || stats.KeptForcedGain <= seen+seen/10+1 {
		return nil
	}
	return []frame.Warning{report.Warningf("unforced_darks",
		"the headers of %d dark frames say forced gain G1 or G2, and only %d have most pixels in it; "+
			"the others went into the pedestal of G0, so check the dark runs", stats.KeptForcedGain, seen)}
}
