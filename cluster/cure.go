package cluster

import (
	"sync"

	"github.com/photonflow/photonflow/internal/fault"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/steady"
	"github.com/photonflow/photonflow/internal/track"
)

// hostCure is the part of an engine on the host that cures and surveys the frames.
type hostCure struct {
	corrector   *steady.Corrector // nil if there is no cure
	surveyGates []uint16
}

func newHostCure(c *config) hostCure {
	if !c.cure.Cures() {
		return hostCure{}
	}
	return hostCure{corrector: steady.NewCorrector(c.cure)}
}

func (h *hostCure) restartCure(variance []float64, p *monitor.Probes) {
	h.surveyGates = p.SurveyGates
	if h.corrector != nil {
		h.corrector.Restart(variance)
	}
}

func (h *hostCure) cureCounts() []byte {
	counts := make([]steady.Counts, 1)
	if h.corrector != nil {
		counts[0] = h.corrector.Counts()
	}
	return raw.Bytes(counts)
}

func (h *hostCure) resetCure() {
	if h.corrector != nil {
		h.corrector.ResetCounts()
	}
}

// A hostBatch is the part of a job on the host that holds the cured frames and their surveys.
type hostBatch struct {
	cured    []uint16
	sheets   []*steady.Sheet
	surveyed []steady.Survey
	beside   sync.WaitGroup
	failure  fault.First
}

func (b *hostBatch) reserveCure(c *config, frames int) error {
	for len(b.sheets) < steady.MostSurveyed(frames) {
		b.sheets = append(b.sheets, c.surveyor.NewSheet())
	}
	var mem cpuMemory
	if c.cure.Rewrites() && len(b.cured) < frames*c.pixels() {
		b.cured = zeroed[uint16](&mem, frames*c.pixels())
	}
	return mem.err
}

// begin returns the frames that are to be searched. If they are cured ones, openSpan makes them.
func (b *hostBatch) begin(c *config, frames []uint16) []uint16 {
	b.surveyed = b.surveyed[:0]
	if c.cure.Rewrites() {
		return b.cured[:len(frames)]
	}
	return frames
}

// openSpan cures a span's frames, and starts on their surveys. The levels must stay as they are until end.
func (b *hostBatch) openSpan(c *config, h *hostCure, frames []uint16, span track.Span, levels steady.Levels) {
	n := c.pixels()
	own := frames[span.From*n : span.To*n]
	if c.cure.Rewrites() {
		cured := b.cured[span.From*n : span.To*n]
		h.corrector.Correct(cured, own, levels)
		own = cured
	}
	if c.Relock {
		h.corrector.Remember(own, span)
	}
	for _, series := range steady.Surveyed(span.Before, span.To-span.From) {
		for i := range series.Count {
			sheet, f := b.sheets[len(b.surveyed)], series.First+i*series.Step
			sheet.Frame = span.Before + f
			b.surveyed = append(b.surveyed, sheet.Survey)
			fill := func() { sheet.Fill(own[f*n:][:n], levels, h.surveyGates) }
			if c.Threads == 1 {
				fill()
			} else { // the other threads would wait for it
				b.beside.Go(func() { b.failure.Keep(fault.Try(fill)) })
			}
		}
	}
}

// end waits for the surveys.
func (b *hostBatch) end() error {
	b.beside.Wait()
	return b.failure.Err()
}

func (b *hostBatch) surveys() []steady.Survey { return b.surveyed }
