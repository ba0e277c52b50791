package cluster

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/parallel"
)

var (
	errViewReleased = fmt.Errorf("cluster: view %w", device.ErrReleased)
	errNoRecords    = errors.New("cluster: the finder makes no records (Options.Records is Nowhere)")
	errOnDevice     = errors.New("cluster: the records are on the GPU; use Records or Clone")
)

// View is the clusters of consecutive frames, in the finder's own memory. The records that it gives out are valid
// until its Release, and must not be touched after it; the counts and the numbers are valid for good.
type View struct {
	slot     *slot
	numbers  []uint64
	starts   []int // of each frame's records, and their end, within the batch
	records  *device.Buffer
	released atomic.Bool
}

// Len returns the number of frames.
func (v *View) Len() int { return len(v.numbers) }

// Numbers returns the number of each frame.
func (v *View) Numbers() []uint64 { return v.numbers }

// Total returns the number of clusters.
func (v *View) Total() int { return v.starts[v.Len()] - v.starts[0] }

// Counts returns the number of clusters in each frame.
func (v *View) Counts() []int {
	counts := make([]int, v.Len())
	for i := range counts {
		counts[i] = v.starts[i+1] - v.starts[i]
	}
	return counts
}

func (v *View) config() *config { return v.slot.finder.cfg }

func (v *View) check(needHost bool) error {
	switch {
	case v.released.Load():
		return errViewReleased
	case v.records == nil:
		return errNoRecords
	case v.records.Released():
		return errViewReleased
	case needHost && v.records.GPU() != nil:
		return errOnDevice
	}
	return nil
}

// offset returns where frame i's records start, in bytes.
func (v *View) offset(i int) int { return (v.starts[i] - v.starts[0]) * v.config().format.RecordSize() }

// Frame returns the clusters of the view's frame i, without a copy.
func (v *View) Frame(i int) (Clusters, error) {
	if err := v.check(true); err != nil {
		return Clusters{}, err
	}
	if i < 0 || i >= v.Len() {
		return Clusters{}, fmt.Errorf("cluster: frame %d of a view that has %d", i, v.Len())
	}
	end := v.offset(i + 1)
	return Clusters{v.config().format, v.numbers[i], v.records.Bytes()[v.offset(i):end:end]}, nil
}

// Records returns all the records, on the host or the GPU, as uint8 of shape (Total, RecordSize). Retain the array
// to keep it past the view's release.
func (v *View) Records() (frame.Array, error) {
	if err := v.check(false); err != nil {
		return frame.Array{}, err
	}
	return frame.FromBuffer(v.records, 0, frame.Uint8, v.Total(), v.config().format.RecordSize())
}

// Sums appends the sum of each cluster's values to dst, which may be nil.
func (v *View) Sums(dst []float64) ([]float64, error) {
	if err := v.check(true); err != nil {
		return dst, err
	}
	const block = 4096
	all, old := Clusters{Format: v.config().format, Records: v.records.Bytes()}, len(dst)
	dst = slices.Grow(dst, v.Total())[:old+v.Total()]
	sums := dst[old:]
	parallel.For(v.config().Threads, (len(sums)+block-1)/block, func(_, b int) {
		for i := b * block; i < min((b+1)*block, len(sums)); i++ {
			sums[i] = all.Sum(i)
		}
	})
	return dst, nil
}

// Clone copies the clusters of each frame into ordinary Go memory, from the GPU if they are there.
func (v *View) Clone() ([]Clusters, error) {
	if err := v.check(false); err != nil {
		return nil, err
	}
	// Each thread copies a run of frames into one allocation, which also spreads the page faults.
	const leastBytes = 256 << 10
	runs := min(v.config().Threads, v.Len(), 1+v.records.Len()/leastBytes)
	owned, errs := make([]Clusters, v.Len()), make([]error, runs)
	parallel.For(runs, runs, func(_, run int) {
		from, to := run*v.Len()/runs, (run+1)*v.Len()/runs
		var records []byte
		if start, end := v.offset(from), v.offset(to); v.records.GPU() == nil {
			records = slices.Clone(v.records.Bytes()[start:end])
		} else {
			records = make([]byte, end-start)
			errs[run] = device.Copy(device.Wrap(records), 0, v.records, start, len(records))
		}
		for i := from; i < to; i++ {
			n := v.offset(i+1) - v.offset(i)
			owned[i], records = Clusters{v.config().format, v.numbers[i], records[:n:n]}, records[n:]
		}
	})
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return owned, nil
}

// Release gives the records' memory back to the finder. A second call does nothing.
func (v *View) Release() {
	if !v.released.Swap(true) {
		v.records.Release()
		v.slot.users.Add(-1)
	}
}

// lend yields v for one turn of a loop.
func (v *View) lend(yield func(*View, error) bool) bool {
	defer v.Release()
	return yield(v, nil)
}
