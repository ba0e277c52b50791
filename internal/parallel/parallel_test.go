package parallel

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

func TestEachJobRunsOnceOnAFreeWorker(t *testing.T) {
	for _, threads := range []int{0, 1, 3, 50} {
		for _, n := range []int{0, 1, 2, 500} {
			runs, busy := make([]atomic.Int32, n), make([]atomic.Bool, Threads(threads))
			For(threads, n, func(worker, job int) {
				if busy[worker].Swap(true) {
					t.Errorf("worker %d has two jobs at once", worker)
				}
				runtime.Gosched()
				runs[job].Add(1)
				busy[worker].Store(false)
			})
			for job := range runs {
				if got := runs[job].Load(); got != 1 {
					t.Fatalf("%d threads: job %d of %d ran %d times", threads, job, n, got)
				}
			}
		}
	}
}

// This would hang if the jobs ran one after another.
func TestJobsOverlap(t *testing.T) {
	var started sync.WaitGroup
	var workers atomic.Int32
	started.Add(4)
	For(4, 4, func(worker, _ int) {
		started.Done()
		started.Wait()
		workers.Or(1 << worker)
	})
	if workers.Load() != 0b1111 {
		t.Errorf("workers %04b took part", workers.Load())
	}
}

func TestCopy(t *testing.T) {
	for _, n := range []int{0, 1, 512 << 10, 1<<20 + 1} {
		src, dst := make([]byte, n), make([]byte, n+1)
		_, _ = rand.NewChaCha8([32]byte{}).Read(src)
		Copy(3, dst[:n], src)
		if !bytes.Equal(dst, append(src, 0)) {
			t.Errorf("a copy of %d bytes differs", n)
		}
	}
}
