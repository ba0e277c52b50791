package correction

import (
	"github.com/photonflow/photonflow/frame"
)

// These methods are for a caller that watches a run. Any goroutine may call them, but not during
// Start or SetPedestal.

// Form returns the shape, the type and the unit of the converted frames.
func (c *Corrector) Form() Stats {
	return Stats{Rows: c.rows, Cols: c.cols, DType: c.spec.dtype(), Unit: c.spec.unit()}
}

// Survey returns the stats of the run so far, less its frames, and the warnings of its values.
func (c *Corrector) Survey() (Stats, []frame.Warning, error) {
	counts, err := c.converter.Counts()
	if err != nil {
		return Stats{}, nil, err
	}
	s := c.Form()
	s.BadPixels, s.Marked, s.ZeroPeak = c.bad, markedOf(counts), c.zero.verdict().offset
	return s, c.judgeRun(s.Marked), nil
}

// Recent returns the sum of the run's frames since the last Cut, and how many raw ones those are.
// It has NaN for a bad pixel and +Inf for a saturated one.
func (c *Corrector) Recent() (sums []float64, frames int, err error) { return c.converter.Recent() }

// Cut has Recent start again. The run's results do not change.
func (c *Corrector) Cut() error { return c.converter.Cut() }
