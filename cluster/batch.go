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
	errBatchReleased = fmt.Errorf("cluster: view %w", device.ErrReleased)
	errNoRecords     = errors.New("cluster: the finder makes no records (Options.Records is Nowhere)")
	errOnDevice      = errors.New("cluster: the records are on the GPU; use Records or Clone")
)

// Batch is the clusters of consecutive frames, from a Finder or a Reader. Its records are on the host, on a GPU, or
// on both. They are borrowed: they are valid until the batch's Release, and must not be touched after it. The counts
// and the frame numbers are valid for good.
type Batch struct {
	format  Format
	threads int
	numbers []uint64
	starts  []int // of each frame's records, and their end; the first need not be 0

	records  *device.Buffer // on the host, if they are there at all
	gpuCopy  *device.Buffer // nil unless they are on both
	giveBack func()         // if set, tells the lender of the release
	released atomic.Bool
}

// View is a Batch in a finder's own memory.
type View = Batch

// NewBatch returns a batch over records, which are uint8 on the host or a GPU, with counts[i] of them in the frame
// that has numbers[i]. It keeps numbers, and holds a reference of its own to the records.
func NewBatch(format Format, numbers []uint64, counts []int, records frame.Array) (*Batch, error) {
	if err := errors.Join(format.check(), records.Err()); err != nil {
		return nil, err
	}
	b := &Batch{format: format, numbers: numbers, starts: make([]int, len(counts)+1)}
	for i, n := range counts {
		if n < 0 || n > maxCount {
			return nil, fmt.Errorf("cluster: frame %d of a batch cannot have %d clusters", i, n)
		}
		b.starts[i+1] = b.starts[i] + n
	}
	if total := b.starts[len(counts)]; len(numbers) != len(counts) || total*format.RecordSize() != records.ByteSize() {
		return nil, fmt.Errorf("cluster: %d numbers and %d counts, of %d clusters in all, do not fit %d bytes of %s records",
			len(numbers), len(counts), total, records.ByteSize(), format.describe())
	}
	var err error
	if b.records, err = records.Buffer().Slice(records.Offset(), records.ByteSize(), nil); err != nil {
		return nil, err
	}
	return b, nil
}

// Format returns the layout of the records.
func (b *Batch) Format() Format { return b.format }

// Len returns the number of frames.
func (b *Batch) Len() int { return len(b.numbers) }

// Numbers returns the number of each frame.
func (b *Batch) Numbers() []uint64 { return b.numbers }

// Total returns the number of clusters.
func (b *Batch) Total() int { return b.starts[b.Len()] - b.starts[0] }

// Counts returns the number of clusters in each frame.
func (b *Batch) Counts() []int {
	counts := make([]int, b.Len())
	for i := range counts {
		counts[i] = b.starts[i+1] - b.starts[i]
	}
	return counts
}

func (b *Batch) check(needHost bool) error {
	switch {
	case b.released.Load():
		return errBatchReleased
	case b.records == nil:
		return errNoRecords
	case b.records.Released():
		return errBatchReleased
	case needHost && b.records.GPU() != nil:
		return errOnDevice
	}
	return nil
}

// offset returns where frame i's records start, in bytes.
func (b *Batch) offset(i int) int { return (b.starts[i] - b.starts[0]) * b.format.RecordSize() }

// Frame returns the clusters of the batch's frame i, without a copy.
func (b *Batch) Frame(i int) (Clusters, error) {
	if err := b.check(true); err != nil {
		return Clusters{}, err
	}
	if i < 0 || i >= b.Len() {
		return Clusters{}, fmt.Errorf("cluster: frame %d of a view that has %d", i, b.Len())
	}
	end := b.offset(i + 1)
	return Clusters{b.format, b.numbers[i], b.records.Bytes()[b.offset(i):end:end]}, nil
}

// Records returns all the records, as uint8 of shape (Total, RecordSize): on the host if they are there, and otherwise
// on the GPU. Retain the array to keep it past the batch's release.
func (b *Batch) Records() (frame.Array, error) { return b.array(b.records) }

// DeviceRecords is like Records, and prefers the GPU.
func (b *Batch) DeviceRecords() (frame.Array, error) {
	if b.gpuCopy != nil {
		return b.array(b.gpuCopy)
	}
	return b.array(b.records)
}

func (b *Batch) array(records *device.Buffer) (frame.Array, error) {
	if err := b.check(false); err != nil {
		return frame.Array{}, err
	}
	return frame.FromBuffer(records, 0, frame.Uint8, b.Total(), b.format.RecordSize())
}

// Sums appends the sum of each cluster's values to dst, which may be nil.
func (b *Batch) Sums(dst []float64) ([]float64, error) {
	if err := b.check(true); err != nil {
		return dst, err
	}
	const block = 4096
	all, old := Clusters{Format: b.format, Records: b.records.Bytes()}, len(dst)
	dst = slices.Grow(dst, b.Total())[:old+b.Total()]
	sums := dst[old:]
	parallel.For(b.threads, (len(sums)+block-1)/block, func(_, k int) {
		for i := k * block; i < min((k+1)*block, len(sums)); i++ {
			sums[i] = all.Sum(i)
		}
	})
	return dst, nil
}

// Clone copies the clusters of each frame into ordinary Go memory, from the GPU if they are only there.
func (b *Batch) Clone() ([]Clusters, error) {
	if err := b.check(false); err != nil {
		return nil, err
	}
	// Each thread copies a run of frames into one allocation, which also spreads the page faults.
	const leastBytes = 256 << 10
	runs := min(parallel.Threads(b.threads), b.Len(), 1+b.records.Len()/leastBytes)
	owned, errs := make([]Clusters, b.Len()), make([]error, runs)
	parallel.For(runs, runs, func(_, run int) {
		from, to := run*b.Len()/runs, (run+1)*b.Len()/runs
		var records []byte
		if start, end := b.offset(from), b.offset(to); b.records.GPU() == nil {
			records = slices.Clone(b.records.Bytes()[start:end])
		} else {
			records = make([]byte, end-start)
			errs[run] = device.Copy(device.Wrap(records), 0, b.records, start, len(records))
		}
		for i := from; i < to; i++ {
			n := b.offset(i+1) - b.offset(i)
			owned[i] = Clusters{b.format, b.numbers[i], records[:n:n]}
			records = records[n:]
		}
	})
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return owned, nil
}

// Release gives the records' memory back. A second call does nothing.
func (b *Batch) Release() {
	if b.released.Swap(true) {
		return
	}
	b.records.Release()
	b.gpuCopy.Release()
	if b.giveBack != nil {
		b.giveBack()
	}
}

// lend yields b for one turn of a loop.
func (b *Batch) lend(yield func(*Batch, error) bool) bool {
	defer b.Release()
	return yield(b, nil)
}
