package photon

import (
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/stage"
)

// hostSums are the sums of a back end on the CPU. Those that the options do not ask for are nil.
type hostSums struct {
	threads int
	memory  [sumCount][]byte

	counts                  *Counts
	spectrum, hits, offsets []uint64
	image, slices           []uint32
	moments                 []PixelMoments
}

func newHostSums(c *config) (hostSums, error) {
	h := hostSums{threads: c.Threads}
	for s := range sumCount {
		buf, err := device.CPU().Alloc(c.bytes(s)) // aligned, and in huge pages where the system has them
		if err != nil {
			return hostSums{}, err
		}
		h.memory[s] = buf.Bytes()
		clearBytes(c.Threads, h.memory[s])
	}
	h.counts = &raw.As[Counts](h.memory[countsSum])[0]
	h.spectrum = raw.As[uint64](h.memory[spectrumSum])
	h.hits = raw.As[uint64](h.memory[hitsSum])
	h.image = raw.As[uint32](h.memory[imageSum])
	h.offsets = raw.As[uint64](h.memory[offsetsSum])
	h.moments = raw.As[PixelMoments](h.memory[momentsSum])
	h.slices = raw.As[uint32](h.memory[slicesSum])
	return h, nil
}

func (h *hostSums) read(s sum, dst []byte) (finishRead, error) {
	parallel.Copy(h.threads, dst, h.memory[s])
	return finished, nil
}

func (h *hostSums) sumSlices(from, to int, dst []uint64) (finishRead, error) {
	addSlices(h.threads, dst, h.slices, from, to)
	return finished, nil
}

// addSlices adds slices from to to-1 of a cube to dst.
func addSlices[T uint8 | uint32](threads int, dst []uint64, cube []T, from, to int) {
	const piece = 2048 // pixels whose totals stay in the cache through all slices
	parallel.For(threads, stage.Ceil(len(dst), piece), func(_, job int) {
		first := job * piece
		totals := dst[first:min(first+piece, len(dst))]
		for slice := from; slice < to; slice++ {
			for i, n := range cube[slice*len(dst)+first:][:len(totals)] {
				totals[i] += uint64(n)
			}
		}
	})
}

func (h *hostSums) clear(s sum) error {
	clearBytes(h.threads, h.memory[s])
	return nil
}

func clearBytes(threads int, memory []byte) {
	const piece = 4 << 20
	parallel.For(threads, stage.Ceil(len(memory), piece), func(_, job int) {
		clear(memory[job*piece : min((job+1)*piece, len(memory))])
	})
}

func (h *hostSums) close() { *h = hostSums{} }
