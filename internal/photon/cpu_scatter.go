package photon

import (
	"unsafe"

	"github.com/photonflow/photonflow/internal/raw"
)

const (
	// Elements belong to threads in runs of 2^runBits, which a hash deals out. So each thread has cache lines of its
	// own, and a part of the work even if only a corner of the sensor is lit.
	runBits  = 10
	runHash  = 0x9E3779B9
	hashBits = 16

	// lookAhead is how many entries early the vector code fetches an element.
	lookAhead = 24
)

// A share is the elements of each sum whose hash is from to to-1.
type share struct{ from, to int32 }

func shareOf(thread, threads int) share {
	return share{int32(thread << hashBits / threads), int32((thread + 1) << hashBits / threads)}
}

// mostPicked is how many entries are added at a time.
const mostPicked = jobBlocks * blockSize

// picked is the entries of a list that belong to one share. The vector code reads a little beyond them.
type picked struct {
	n       int
	element [mostPicked + lookAhead]int32
	record  [mostPicked + lookAhead]int32 // in the batch
	wrapped [mostPicked]int32             // room for the result of increment
}

// scatter adds a round's clusters to one share of the sums.
func (w *cpuWorker) scatter(all span, blocks []int32, own share) {
	p, k := &w.picked, &w.backend.kernels
	for s, list := range &w.backend.lists {
		if list == nil {
			continue
		}
		for i := 0; i < len(blocks); {
			for p.n = 0; p.n+blockSize <= mostPicked && i < len(blocks); i++ {
				k.pick(p, &list[i], blocks[i]*blockSize, own)
			}
			if c := w.backend.counters[s]; c != nil {
				c.carry(p.wrapped[:k.increment(c.low, p)])
			} else {
				k.addMoments(w.backend.moments, p, all.records[w.coreOffset:], all.recordSize, w.rowBytes)
			}
		}
	}
}

// pickGo appends to p those of a block's entries that belong to a share.
func pickGo(p *picked, entries *intPlane, firstRecord int32, own share) {
	n := p.n
	for i, element := range entries {
		hash := int32(uint32(element>>runBits) * runHash >> (32 - hashBits))
		p.element[n], p.record[n] = element, firstRecord+int32(i)
		// All three signs are set only for an entry of this share. A branch here could not be predicted.
		n += int(uint32(^element&(own.from-1-hash)&(hash-own.to)) >> 31)
	}
	p.n = n
}

// incrementGo adds one to each picked byte. It lists those that wrap around in p.wrapped, and returns their number.
func incrementGo(low []uint8, p *picked) (wrapped int) {
	for _, i := range p.element[:p.n] {
		low[i]++
		if low[i] == 0 {
			p.wrapped[wrapped] = i
			wrapped++
		}
	}
	return wrapped
}

// addMomentsGo adds each picked record to its pixel's moments. Cores starts at the first record's central 3×3.
func addMomentsGo[T element](moments []PixelMoments, p *picked, cores []byte, recordSize, rowBytes int) {
	for i, pixel := range p.element[:p.n] {
		var stored core
		for r := range stored {
			at := int(p.record[i])*recordSize + r*rowBytes
			for c, a := range raw.As[T](cores[at : at+3*int(unsafe.Sizeof(T(0)))]) {
				stored[r][c] = float32(a)
			}
		}
		moments[pixel].add(&stored)
	}
}
