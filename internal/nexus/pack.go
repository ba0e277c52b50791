package nexus

import (
	"sync/atomic"

	"github.com/photonflow/photonflow/internal/bitshuffle"
	"github.com/photonflow/photonflow/internal/parallel"
)

const (
	// partBytes is a core's share of a frame at a time: whole blocks, for every type. With whole
	// frames, most cores would idle at the end of a short stack.
	partBytes = 128 << 10
	// batchBytes bounds the frames in a batch, before packing.
	batchBytes = 48 << 20
	// batchFrames does so for small frames, each of which keeps buffers of its own.
	batchFrames = 1024
	// mostWorkers bounds the scratch memory. More would only wait for the one that writes.
	mostWorkers = 64
)

// A batch is packed frames on their way to the file. Its memory is used again.
type batch struct {
	numbers []uint64
	chunks  [][]byte // one for each number, and spare ones
}

// A packer turns frames into chunks, on several cores.
type packer struct {
	elemSize, frameBytes int
	encoders             []bitshuffle.Encoder // one for each worker
	parts                [][]byte             // of all the frames of a batch
	packed               []atomic.Int32       // how many parts of each frame are done
}

func newPacker(spec *Spec) *packer {
	p := &packer{elemSize: spec.DType.Size(), frameBytes: spec.Rows * spec.Cols * spec.DType.Size()}
	p.encoders = make([]bitshuffle.Encoder, min(parallel.Threads(spec.Threads), mostWorkers))
	p.parts = make([][]byte, p.mostFrames()*p.partsPerFrame())
	p.packed = make([]atomic.Int32, p.mostFrames())
	return p
}

func (p *packer) mostFrames() int    { return min(max(batchBytes/p.frameBytes, 1), batchFrames) }
func (p *packer) partsPerFrame() int { return (p.frameBytes + partBytes - 1) / partBytes }

// pack fills b with at most mostFrames frames.
func (p *packer) pack(b *batch, frames []byte, numbers []uint64) {
	b.numbers = append(b.numbers[:0], numbers...)
	for len(b.chunks) < len(numbers) {
		b.chunks = append(b.chunks, nil)
	}
	clear(p.packed)
	each := p.partsPerFrame()
	parallel.For(len(p.encoders), len(numbers)*each, func(worker, job int) {
		i, from := job/each, job%each*partBytes
		src := frames[i*p.frameBytes:][from:min(from+partBytes, p.frameBytes)]
		p.parts[job] = p.encoders[worker].AppendBlocks(p.parts[job][:0], src, p.elemSize)
		if int(p.packed[i].Add(1)) < each {
			return
		}
		// Whoever packs the last part of a frame joins them.
		chunk := bitshuffle.AppendHeader(b.chunks[i][:0], p.frameBytes, p.elemSize)
		for _, part := range p.parts[i*each:][:each] {
			chunk = append(chunk, part...)
		}
		b.chunks[i] = chunk
	})
}
