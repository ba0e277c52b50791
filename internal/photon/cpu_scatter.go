package photon

import (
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

// A list is the elements of one share of a sum that some clusters add to. Its arrays grow to the most that a round has
// needed. The vector code reads them up to lookAhead beyond n.
type list struct {
	n        int
	elements []int32
	records  []int32 // the place of each cluster in the batch
}

// makeRoom lets the list take another block.
func (l *list) makeRoom() {
	if need := l.n + blockSize + lookAhead; len(l.elements) < need {
		l.elements = append(l.elements, make([]int32, need)...)
		l.records = append(l.records, make([]int32, need)...)
	}
}

// An output is what a worker has for one sum.
type output struct {
	sum     sum
	entries *intPlane // of the current block: an element, or negative if the cluster adds nothing
	lists   [mostThreads]list
}

func (w *cpuWorker) planOutputs() {
	planes := [sumCount]*intPlane{
		hitsSum: &w.hit, imageSum: &w.image, offsetsSum: &w.offset, momentsSum: &w.hit, slicesSum: &w.slot,
	}
	for s := range sumCount {
		if planes[s] != nil && w.backend.bytes(s) > 0 {
			w.outputs = append(w.outputs, output{sum: s, entries: planes[s]})
		}
	}
}

// list deals the current block's entries out to that many shares.
func (w *cpuWorker) list(firstRecord int32, shares int) {
	for i := range w.outputs {
		out := &w.outputs[i]
		for share := range shares {
			l := &out.lists[share]
			l.makeRoom()
			w.backend.kernels.pick(l, out.entries, firstRecord, shareOf(share, shares))
		}
	}
}

// scatter adds the lists of one share to the sums, and empties them.
func (b *cpuBackend) scatter(all span, share, threads int) {
	for _, w := range b.workers[:threads] {
		for i := range w.outputs {
			out := &w.outputs[i]
			l := &out.lists[share]
			if c := b.counters[out.sum]; c != nil {
				c.carry(l.elements[:b.kernels.increment(c.low, l)])
			} else {
				b.kernels.addMoments(b.moments, l, all.records[w.coreOffset:], all.recordSize, w.rowBytes)
			}
			l.n = 0
		}
	}
}

// pickGo appends to l those of a block's entries that belong to a share.
func pickGo(l *list, entries *intPlane, firstRecord int32, own share) {
	n, elements, records := l.n, l.elements, l.records
	for i, element := range entries {
		hash := int32(uint32(element>>runBits) * runHash >> (32 - hashBits))
		elements[n], records[n] = element, firstRecord+int32(i)
		// All three signs are set only for an entry of this share. A branch here could not be predicted.
		n += int(uint32(^element&(own.from-1-hash)&(hash-own.to)) >> 31)
	}
	l.n = n
}

// incrementGo adds one to each listed byte. It moves the elements that wrap around to the start of the list, and
// returns their number.
func incrementGo(low []uint8, l *list) (wrapped int) {
	for _, i := range l.elements[:l.n] {
		low[i]++
		if low[i] == 0 {
			l.elements[wrapped] = i
			wrapped++
		}
	}
	return wrapped
}

// addMomentsGo adds each listed record to its pixel's moments. Cores starts at the first record's central 3×3.
func addMomentsGo[T element](moments []PixelMoments, l *list, cores []byte, recordSize, rowBytes int) {
	for i, pixel := range l.elements[:l.n] {
		var stored core
		for r := range stored {
			at := int(l.records[i])*recordSize + r*rowBytes
			for c, a := range raw.As[T](cores[at : at+3*sizeOf[T]()]) {
				stored[r][c] = float32(a)
			}
		}
		moments[pixel].add(&stored)
	}
}
