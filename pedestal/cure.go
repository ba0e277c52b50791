package pedestal

import (
	"slices"

	"github.com/photonflow/photonflow/internal/steady"
)

// cure is the state of a training whose frames are cleaned before they are summed.
type cure struct {
	cleaner *steady.Cleaner // nil until there are enough frames to start it
	held    [][]uint16      // copies of those frames until then; they never change
}

func (c cure) clone() cure {
	if c.cleaner != nil {
		c.cleaner = c.cleaner.Clone()
	}
	c.held = slices.Clone(c.held)
	return c
}

func (p *Pedestal) steadyConfig() steady.Config {
	return steady.Config{
		Rows: p.rows, Cols: p.cols, Mask: p.mask, GainBits: p.gainBits, Block: p.commonMode, Negative: p.negative, Threads: p.threads,
	}
}

func (p *Pedestal) cleans() bool { return p.lit || p.commonMode != [2]int{} }

func (p *Pedestal) cleanAndSum(frames [][]uint16) {
	c := &p.cure
	if c.cleaner == nil && p.mean != nil {
		c.cleaner = steady.NewCleaner(p.steadyConfig(), p.lit)
		c.cleaner.StartFrom(p.mean, p.variance)
	}
	for ; c.cleaner == nil && len(frames) > 0; frames = frames[1:] {
		if c.held = append(c.held, slices.Clone(frames[0])); len(c.held) == steady.FirstDarks {
			p.startCleaner()
		}
	}
	p.sumCleaned(frames)
}

// startCleaner starts it on the held frames, and sums those.
func (p *Pedestal) startCleaner() {
	held := p.cure.held
	p.cure = cure{cleaner: steady.NewCleaner(p.steadyConfig(), p.lit)}
	p.cure.cleaner.Start(held)
	p.sumCleaned(held)
}

// sumCleaned refines the cleaner's guess after 128 frames, and then after every 256th.
func (p *Pedestal) sumCleaned(frames [][]uint16) {
	const first, then, atOnce = 128, 256, 32
	pixels := p.rows * p.cols
	cleaned := slices.Collect(slices.Chunk(make([]uint16, min(len(frames), atOnce)*pixels), pixels))
	for len(frames) > 0 {
		n := min(len(frames), atOnce-p.darks.frames%atOnce)
		p.cure.cleaner.Clean(cleaned[:n], frames[:n])
		p.sum(cleaned[:n])
		frames = frames[n:]
		if p.darks.frames == first || p.darks.frames%then == 0 {
			p.cure.cleaner.Refine(p.sofar())
		}
	}
}

// settled returns p, or if frames are still held, a copy that has made do with those.
func (p *Pedestal) settled() *Pedestal {
	if len(p.cure.held) == 0 {
		return p
	}
	c := p.checks
	c.settling.Do(func() {
		c.settled = p.Clone()
		c.settled.checks = new(checks)
		c.settled.startCleaner()
	})
	return c.settled
}
