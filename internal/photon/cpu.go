package photon

import (
	"context"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/stage"
)

const (
	jobBlocks  = 8  // that a thread measures at a time
	threadJobs = 16 // in a round, for each thread

	// Each thread sorts its lists once for each other thread, so more than these would gain little.
	mostThreads = 32
)

// cpuBackend works in rounds of two steps. First the threads share the records: they measure them, and list the
// element of each sum that each cluster adds to. Then they share the sums: each takes from all the others the lists of
// its own elements. So no addition needs a lock.
type cpuBackend struct {
	*config
	hostSums
	kernels cpuKernels
	workers []*cpuWorker

	counters [sumCount]*counter // of those counterSums that the options ask for

	order   blockOrder
	crowded []bool  // for each record of a batch, whether it overlaps another
	starts  []int32 // of each frame's records in a batch, and their end
}

func newCPU(c *config) (backend, error) {
	sums, err := newHostSums(c)
	if err != nil {
		return nil, err
	}
	b := &cpuBackend{config: c, hostSums: sums, kernels: fastestKernels(c.Format.DType)}
	for _, s := range counterSums {
		if c.bytes(s) == 0 {
			continue
		}
		if b.counters[s], err = newCounter(b.memory[s], counterBytes(s)); err != nil {
			return nil, err
		}
	}
	settings := newBlockSettings(c)
	for range min(c.Threads, mostThreads) {
		b.workers = append(b.workers, newWorker(b, settings))
	}
	return b, nil
}

// cpuExtraBytes returns about how much the back end needs beside the sums.
func cpuExtraBytes(c *config) int {
	n := 4 * len(c.Factor)
	for _, s := range counterSums {
		n += c.bytes(s) / counterBytes(s)
	}
	if c.Isolated {
		n += min(c.Threads, mostThreads) * c.pixels() / 4
	}
	return n
}

func (b *cpuBackend) name() string { return b.kernels.name }

// A span is consecutive records, with what else is known or wanted of each.
type span struct {
	recordSize int
	records    []byte
	crowded    []bool   // nil without Options.Isolated
	photons    []Photon // may be nil
}

func (s span) len() int { return len(s.records) / s.recordSize }

// part returns at most n records, from that one on.
func (s span) part(from, n int) span {
	to := min(from+n, s.len())
	s.records = s.records[from*s.recordSize : to*s.recordSize]
	if s.crowded != nil {
		s.crowded = s.crowded[from:to]
	}
	if s.photons != nil {
		s.photons = s.photons[from:to]
	}
	return s
}

func (b *cpuBackend) add(records frame.Array, counts []int, photons []Photon) (strays bool, err error) {
	if err := records.Buffer().Ready().Wait(context.Background()); err != nil {
		return false, err
	}
	all := span{recordSize: b.Format.RecordSize(), records: records.Bytes(), photons: photons}
	threads := min(len(b.workers), stage.Ceil(all.len(), 2*jobBlocks*blockSize))
	if b.Isolated {
		all.crowded = b.findCrowded(all, counts, threads)
	}
	blocks := b.order.sort(all, b.Rows, threads)
	if threads == 1 {
		b.addAlone(all, blocks)
	} else {
		b.addTogether(all, blocks, threads)
	}
	for _, w := range b.workers[:threads] {
		b.counts.add(w.counts)
		strays = strays || w.strays
		w.counts, w.strays = Counts{}, false
	}
	return strays, nil
}

// addAlone has rounds of one job. It fetches the image's elements while it measures, and they are still in the cache
// when it adds to them.
func (b *cpuBackend) addAlone(all span, blocks []int32) {
	for from := 0; from < len(blocks); from += jobBlocks {
		b.workers[0].measure(all, blocks[from:], 1)
		b.scatter(all, 0, 1)
	}
}

func (b *cpuBackend) addTogether(all span, blocks []int32, threads int) {
	// Equal rounds leave no short one at the end, in which most threads would wait.
	rounds := stage.Ceil(len(blocks), threads*threadJobs*jobBlocks)
	for round := range slices.Chunk(blocks, stage.Ceil(len(blocks), rounds)) {
		parallel.For(threads, stage.Ceil(len(round), jobBlocks), func(worker, job int) {
			from := job * jobBlocks
			b.workers[worker].measure(all, round[from:min(from+jobBlocks, len(round))], threads)
		})
		parallel.For(threads, threads, func(_, share int) { b.scatter(all, share, threads) })
	}
}

// collectSpectra moves the workers' spectra into the sum.
func (b *cpuBackend) collectSpectra() {
	for _, w := range b.workers {
		for i := range b.spectrum {
			b.spectrum[i] += w.spectrum[i]
		}
		clear(w.spectrum)
	}
}

func (b *cpuBackend) read(s sum, dst []byte) (finishRead, error) {
	if s == spectrumSum {
		b.collectSpectra()
	}
	c := b.counters[s]
	if c == nil {
		return b.hostSums.read(s, dst)
	}
	if counterBytes(s) == 4 {
		readCounter(b.threads, raw.As[uint32](dst), c)
	} else {
		readCounter(b.threads, raw.As[uint64](dst), c)
	}
	return finished, nil
}

func (b *cpuBackend) sumSlices(from, to int, dst []uint64) (finishRead, error) {
	addSlices(b.threads, dst, b.counters[slicesSum].low, from, to)
	return b.hostSums.sumSlices(from, to, dst)
}

func (b *cpuBackend) clear(s sum) error {
	if s == spectrumSum {
		b.collectSpectra()
	}
	if c := b.counters[s]; c != nil {
		clearBytes(b.threads, c.low)
	}
	return b.hostSums.clear(s)
}

func (b *cpuBackend) close() { *b = cpuBackend{} }
