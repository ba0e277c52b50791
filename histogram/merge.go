package histogram

import (
	"errors"
	"fmt"
	"sync"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/monitor"
)

// merging lets one Merge at a time hold two histograms, so that two merges cannot wait for each other.
var merging sync.Mutex

// Merge adds the counts, totals and warnings of other, which may be on another device and is left as it was. The two
// must have the same shape, axis and count type.
func (h *Histogram) Merge(other *Histogram) error {
	if other == nil || other == h {
		return errors.New("histogram: a merge needs another histogram")
	}
	if a, b := h.cfg, other.cfg; a.rows != b.rows || a.cols != b.cols || a.CountType != b.CountType || a.axis32 != b.axis32 || a.axis64 != b.axis64 {
		return fmt.Errorf("histogram: cannot merge %s into %s", b.describe(), a.describe())
	}
	merging.Lock()
	defer merging.Unlock()
	return h.flushed(func() error {
		return other.flushed(func() error {
			outside, err := other.currentOutside()
			if err != nil {
				return err
			}
			var theirs []byte
			if err := h.inPieces(true, func(offset int, ours []byte) error {
				if theirs == nil { // the first piece is the largest
					theirs = make([]byte, len(ours))
				}
				err := other.read(device.Wrap(theirs), 0, offset, len(ours))
				if err == nil {
					arithmetic[h.cfg.CountType].add(ours, theirs[:len(ours)])
				}
				return err
			}); err != nil {
				return err
			}
			h.outside, h.frames = h.outside.plus(outside), h.frames+other.frames
			h.mergedWarnings = monitor.AddNew(h.mergedWarnings, other.stats().Warnings)
			return nil
		})
	})
}

func (c *config) describe() string {
	return fmt.Sprintf("%d×%d pixels of %v with %d %v bins over %v:%v", c.rows, c.cols, c.DType, c.Bins, c.CountType, c.Range[0], c.Range[1])
}
