package histogram

import (
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/axis"
)

// An engine is a back end. It adds frames to the counts, which it is given when it is made: pixel-major, in its
// device's memory. Between fills, the Histogram may read and change them.
type engine interface {
	name() string
	// restart subtracts and tracks from this state, and discards the open epoch. It is called before the first fill
	// if config.subtract is set, and never otherwise.
	restart(mean, variance []float64) error
	// fill counts one or more frames that are on the engine's device. On a GPU it only queues that work.
	fill(frames frame.Array, nSigma float64) error
	// tracked returns a copy of the mean at the start of the open epoch.
	tracked() ([]float64, error)
	// takeOutside returns the totals since it was last called.
	takeOutside() (Outside, error)
	close()
}

// Outside counts the values of unmasked pixels that fell in no bin.
type Outside struct {
	Below uint64 `json:"below"`
	Above uint64 `json:"above"`
	NaN   uint64 `json:"nan"`
}

func (o Outside) plus(p Outside) Outside {
	return Outside{axis.SaturatingSum(o.Below, p.Below), axis.SaturatingSum(o.Above, p.Above), axis.SaturatingSum(o.NaN, p.NaN)}
}

type count = axis.Count
