// Package parallel spreads independent jobs over threads.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Threads returns n, or the number of usable cores if n is not positive.
func Threads(n int) int {
	if n > 0 {
		return n
	}
	return runtime.GOMAXPROCS(0)
}

// For calls do for each job below n and returns when all are done. Worker is below Threads(threads), and no
// two calls run with the same one at once, so it may index scratch memory.
func For(threads, n int, do func(worker, job int)) {
	var next atomic.Int64
	work := func(worker int) {
		for job := int(next.Add(1)) - 1; job < n; job = int(next.Add(1)) - 1 {
			do(worker, job)
		}
	}
	var wg sync.WaitGroup
	for worker := 1; worker < min(Threads(threads), n); worker++ {
		wg.Go(func() { work(worker) })
	}
	work(0)
	wg.Wait()
}

// Copy is copy for slices of equal length, at more than one core's bandwidth.
func Copy(threads int, dst, src []byte) {
	const piece = 512 << 10
	For(threads, (len(src)+piece-1)/piece, func(_, i int) {
		copy(dst[i*piece:], src[i*piece:min((i+1)*piece, len(src))])
	})
}
