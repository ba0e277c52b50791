package histogram

import (
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/steady"
)

// Stats is what is suspect in the frames of a histogram. Only uint16 frames are checked, and without a pedestal
// only for padding.
type Stats struct {
	Frames       int     `json:"frames"`        // that were checked
	PaddedFrames int     `json:"padded_frames"` // frames with a lost packet filled in
	Offset       float64 `json:"offset"`        // largest mean distance of 64 frames from their pedestal, in ADU
	MisfitFrames int     `json:"misfit_frames"` // frames that were far off their pedestal
	CommonMode   float64 `json:"common_mode"`   // rms of the shift that a frame's pixels share, in ADU

	// Warnings are the pedestal's, the histogram's own, and those of merged histograms. Clean data gives none.
	Warnings []frame.Warning `json:"-"`
}

// A prober shows each frame's probes to the histogram's monitor, in order. Its engine feeds it.
type prober interface {
	// restart takes new probes and their pedestal, which raw frames lack.
	restart(p *monitor.Probes, mean, variance []float64) error
	// settle returns when the monitor has seen every frame so far.
	settle() error
}

// Stats returns the statistics of the frames filled since Reset. They are the same on every device.
func (h *Histogram) Stats() (s Stats, err error) {
	err = h.flushed(func() error {
		s = h.stats()
		return nil
	})
	return s, err
}

func (h *Histogram) stats() Stats {
	v := h.monitor.Verdict()
	own := slices.Concat(h.darkWarnings, v.WarnOfPadding("false counts", "read"), v.WarnOfMisfit("", string(steady.Frame)),
		v.WarnOfNoise("its settings may be other than the data's"), v.WarnOfCommonMode())
	return Stats{
		Frames: v.Frames, PaddedFrames: v.PaddedFrames, Offset: v.Offset, MisfitFrames: v.MisfitFrames, CommonMode: v.CommonMode,
		Warnings: monitor.AddNew(own, h.mergedWarnings),
	}
}

func (h *Histogram) startProber() error {
	if e, ok := h.engine.(*cudaEngine); ok {
		e.prober = &cudaProber{e: e, monitor: &h.monitor}
		if err := e.prober.open(h.dev); err != nil {
			return err
		}
		h.prober = e.prober
	} else {
		p := &cpuProber{config: h.cfg, monitor: &h.monitor}
		h.engine, h.prober = probedEngine{h.engine, p}, p
	}
	return h.restartProbes(nil, nil)
}

func (h *Histogram) restartProbes(mean, variance []float64) error {
	p := monitor.NewProbes(h.cfg.pixels(), h.cfg.Mask, variance)
	h.monitor.Restart(p)
	return h.prober.restart(p, mean, variance)
}
