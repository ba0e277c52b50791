package cluster

import (
	"bytes"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/steady"
	"github.com/photonflow/photonflow/pedestal"
)

// Stats is what a finder has seen since ResetSums, and what is suspect in it.
type Stats struct {
	Frames   int `json:"frames"`
	Clusters int `json:"clusters"`

	PaddedFrames    int `json:"padded_frames"`    // frames with a lost packet filled in
	SaturatedValues int `json:"saturated_values"` // int16 values that did not fit, in the records collected
	SwitchedPixels  int `json:"switched_pixels"`  // samples that had left gain G0, with Options.GainBits

	QuietShare   float64 `json:"quiet_share"`   // of unmasked samples: those that the pedestal can follow
	Drift        float64 `json:"drift"`         // mean of the tracked pedestal less the trained, in ADU
	Offset       float64 `json:"offset"`        // largest distance of the dark pixels from their pedestal, over about 500 frames, in ADU
	MisfitFrames int     `json:"misfit_frames"` // frames that were far off their pedestal
	CommonMode   float64 `json:"common_mode"`   // rms of the shift that the pixels of a frame, or of a block, share, in ADU
	// CommonModeShape is the value of the flag --common-mode that fits it best. It is empty if there is no need for one.
	CommonModeShape string `json:"common_mode_shape"`

	// BlindBlocks counts those of Options.CommonMode, in all frames, that had too few dark pixels and were not corrected.
	BlindBlocks int `json:"blind_blocks"`
	Relocks     int `json:"relocks"` // times that Options.Relock has re-seated a pixel

	MaskedPixels int `json:"masked_pixels"`
	// BrightPixels lie in a spot whose flux is too high for clusters. They are not bad.
	BrightPixels int `json:"bright_pixels"`
	// HotPixels are a centre far more often than any neighbour. They have the flag AlwaysFiring.
	HotPixels          int `json:"hot_pixels"`
	NeverQuietPixels   int `json:"never_quiet_pixels"`
	AlwaysFiringPixels int `json:"always_firing_pixels"`
	// BadPixels has, for each unmasked pixel, those of package pedestal's four flags that apply. It is a mask.
	BadPixels []uint8 `json:"-"`

	Pedestal pedestal.Stats `json:"pedestal"`
	// Warnings are the pedestal's and then the finder's own. Clean data gives none.
	Warnings []frame.Warning `json:"-"`
}

// Stats returns the statistics of all frames submitted since ResetSums.
func (f *Finder) Stats() (Stats, error) {
	var (
		s       Stats
		verdict monitor.Verdict
		found   steady.Findings
		cured   [1]steady.Counts
		trained *pedestal.Pedestal
		start   *origin // nil unless the finder is tracking
	)
	moment := snapshot{
		locked: func() error {
			trained = f.shareTrained()
			if f.tracking {
				start = f.origin
			}
			return nil
		},
		counted: func() {
			verdict, found = f.monitor.Verdict(), f.monitor.judge.Findings()
			s.Clusters, s.SwitchedPixels = f.monitor.clusters, f.monitor.switched
			s.SaturatedValues = int(f.monitor.saturated.Load())
		},
	}
	room, _ := f.statsRoom.Get().(*statsPlanes)
	if room == nil {
		n := f.cfg.pixels()
		room = &statsPlanes{sums{hits: mapped[uint64](n), quiet: mapped[uint64](n), earlier: mapped[uint64](n)}, mapped[float64](n)}
	}
	defer f.statsRoom.Put(room)
	moment.planes = map[plane][]byte{
		hitsPlane: raw.Bytes(room.hits), quietPlane: raw.Bytes(room.quiet), earlierPlane: raw.Bytes(room.earlier), meanPlane: raw.Bytes(room.mean),
	}
	if f.cfg.cure.Cures() {
		moment.planes[curePlane] = raw.Bytes(cured[:])
	}
	if err := f.take(&moment); err != nil {
		return Stats{}, err
	}

	s.Frames, s.PaddedFrames, s.MisfitFrames = verdict.Frames, verdict.PaddedFrames, verdict.MisfitFrames
	s.Offset, s.CommonMode, s.CommonModeShape = found.FrameOffset, verdict.CommonMode, string(found.CommonMode.Shape)
	if s.CommonModeShape != "" {
		s.CommonMode = found.CommonMode.RMS
	}
	s.BlindBlocks, s.Relocks = int(cured[0].Blind), int(cured[0].Relocked)
	s.MaskedPixels = len(f.cfg.Mask) - bytes.Count(f.cfg.Mask, []byte{0})
	s.Pedestal, s.BadPixels = trained.Stats(), trained.BadPixels()
	s.Warnings = slices.Clone(s.Pedestal.Warnings)
	if s.Frames == 0 {
		return s, nil
	}
	if start != nil {
		s.Drift = drift(f.cfg, start.mean, room.mean)
	}
	if f.cfg.Negative { // the engine's means are mirrored
		s.Drift, s.Offset = 0-s.Drift, 0-s.Offset
	}
	s.judgePixels(f.cfg, room.sums, &found)
	s.warnOfFrames(f.cfg, &verdict)
	s.warnOfCause(f.cfg, &verdict, &found)
	return s, nil
}

// statsPlanes are the copies that Stats judges.
type statsPlanes struct {
	sums
	mean []float64
}

// drift returns how far the unmasked pixels' pedestals have moved, on average.
func drift(c *config, start, now []float64) float64 {
	var sum, live float64
	for i := range now {
		if !c.masked(i) {
			sum = sum + now[i] - start[i]
			live++
		}
	}
	return sum / live
}
