// Package parallel spreads independent jobs over threads.
package parallel

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/photonflow/photonflow/internal/fault"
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
//
// If a job panics, those that have not begun are left out. Once the others are done, For panics on the caller's
// goroutine. If there were several workers the value is a *fault.Panic, which has the stack of the job.
func For(threads, n int, do func(worker, job int)) {
	workers := min(Threads(threads), n)
	if workers <= 1 {
		for job := range n {
			do(0, job)
		}
		return
	}
	t := &task{do: do, jobs: n, done: make(chan struct{})}
	for worker := 1; worker < workers; worker++ {
		offer(seat{t, worker})
	}
	t.work(0)
	if !spin(func() bool { return int(t.finished.Load()) == n }) {
		<-t.done
	}
	if err := t.panicked.Err(); err != nil {
		panic(err)
	}
}

type task struct {
	do             func(worker, job int)
	jobs           int
	next, finished atomic.Int64
	done           chan struct{}
	panicked       fault.First
}

// work does jobs until none is left. One guard covers them all, so a job pays nothing for it.
func (t *task) work(worker int) {
	err := fault.Try(func() {
		for job := int(t.next.Add(1)) - 1; job < t.jobs; job = int(t.next.Add(1)) - 1 {
			t.do(worker, job)
			t.finish(1)
		}
	})
	if err == nil {
		return
	}
	t.panicked.Keep(err)
	// Take all the jobs that nobody has begun, and count them as finished with the one that panicked.
	begun := int(t.next.Swap(int64(t.jobs)))
	t.finish(1 + max(t.jobs-begun, 0))
}

func (t *task) finish(jobs int) {
	if int(t.finished.Add(int64(jobs))) == t.jobs {
		close(t.done)
	}
}

type seat struct {
	*task
	worker int
}

// Go wakes sleeping threads one after another, which for 16 takes a good part of a batch's time. So a helper
// stays awake for a moment after its task, and the next task takes it from there.
const linger = 300 * time.Microsecond

var (
	lingerers atomic.Int64 // those not yet promised an offer
	offers    = make(chan seat, 1024)
)

// offer gives a seat to a helper that is still awake, or else to a new one.
func offer(s seat) {
	if takeLingerer() {
		offers <- s
	} else {
		go help(s)
	}
}

func takeLingerer() bool {
	for {
		n := lingerers.Load()
		if n == 0 || lingerers.CompareAndSwap(n, n-1) {
			return n > 0
		}
	}
}

func help(s seat) {
	offered := func() bool {
		select {
		case s = <-offers:
			return true
		default:
			return false
		}
	}
	for {
		s.work(s.worker)
		if int(lingerers.Load()) >= runtime.GOMAXPROCS(0)-1 {
			return
		}
		lingerers.Add(1)
		if !spin(offered) {
			if takeLingerer() {
				return
			}
			s = <-offers
		}
	}
}

// spin polls ready for a moment, giving way to any goroutine that has work.
func spin(ready func() bool) bool {
	const yieldEvery = 5 * time.Microsecond // yielding takes the scheduler's lock
	start, yielded := time.Now(), time.Duration(0)
	for !ready() {
		switch waited := time.Since(start); {
		case waited > linger:
			return false
		case waited > yielded+yieldEvery:
			runtime.Gosched()
			yielded = waited
		}
	}
	return true
}

// Copy is copy for slices of equal length, at more than one core's bandwidth.
func Copy(threads int, dst, src []byte) {
	const piece = 512 << 10
	For(threads, (len(src)+piece-1)/piece, func(_, i int) {
		copy(dst[i*piece:], src[i*piece:min((i+1)*piece, len(src))])
	})
}
