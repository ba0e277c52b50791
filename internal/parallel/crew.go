package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/photonflow/photonflow/internal/fault"
)

// A Crew works through queued steps in the background, with no barrier between them.
//
// A step has one job for each lane. A lane's job may begin once that lane and its two neighbours
// have finished the step before, so a slow thread holds up only the lanes near it. A worker keeps
// to the same lanes, unless others have fallen behind.
//
// A crew has no goroutines while it has no work, so it need not be closed.
type Crew struct {
	lanes    []lane
	seats    []atomic.Bool        // whether each worker is at work
	errand   atomic.Pointer[Work] // no errand before this one has a job left to begin
	panicked fault.First          // in any step

	mu                   sync.Mutex
	lastStep, lastErrand *Work
}

// A lane is free if the step that it began last is the one that it finished last.
type lane struct{ begun, finished atomic.Pointer[Work] }

// Work is a step or an errand that has been queued.
type Work struct {
	do              func(worker, job int)
	jobs            int
	number          int // of a step
	begun, finished atomic.Int64
	done            chan struct{}
	panicked        *fault.First
	next            atomic.Pointer[Work]
}

// NewCrew returns a crew of at most that many workers, for at least one lane.
func NewCrew(workers, lanes int) *Crew {
	c := &Crew{lanes: make([]lane, lanes), seats: make([]atomic.Bool, workers)}
	c.lastStep, c.lastErrand = newWork(0, nil, &c.panicked), newWork(0, nil, nil)
	c.errand.Store(c.lastErrand)
	for i := range c.lanes {
		c.lanes[i].begun.Store(c.lastStep)
		c.lanes[i].finished.Store(c.lastStep)
	}
	return c
}

func newWork(jobs int, do func(worker, job int), panicked *fault.First) *Work {
	w := &Work{do: do, jobs: jobs, done: make(chan struct{}), panicked: panicked}
	if jobs == 0 {
		close(w.done)
	}
	return w
}

// Step queues a call of do for each lane. No two calls of a crew run with the same worker at once.
// After a panic in a step, all jobs of steps that have not begun are left out.
func (c *Crew) Step(do func(worker, lane int)) *Work {
	w := newWork(len(c.lanes), do, &c.panicked)
	c.mu.Lock()
	w.number = c.lastStep.number + 1
	c.lastStep.next.Store(w)
	c.lastStep = w
	c.mu.Unlock()
	c.hire(w.jobs)
	return w
}

// Errand queues n independent jobs, which go before those of the steps.
func (c *Crew) Errand(n int, do func(worker, job int)) *Work {
	w := newWork(n, do, new(fault.First))
	c.mu.Lock()
	c.lastErrand.next.Store(w)
	c.lastErrand = w
	c.mu.Unlock()
	c.hire(w.jobs)
	return w
}

// Wait returns when all the work's jobs are over, and for a step those of the earlier steps too.
// The error is a panic in this errand, or in any step so far.
func (w *Work) Wait() error {
	<-w.done
	return w.panicked.Err()
}

// Wait waits for the steps that have been queued.
func (c *Crew) Wait() error {
	c.mu.Lock()
	last := c.lastStep
	c.mu.Unlock()
	return last.Wait()
}

// hire sets up to n more workers to work.
func (c *Crew) hire(n int) {
	for worker := 0; worker < len(c.seats) && n > 0; worker++ {
		if taken := &c.seats[worker]; !taken.Load() && taken.CompareAndSwap(false, true) {
			work := func(_, _ int) { c.work(worker) }
			offer(seat{task: &task{do: work, jobs: 1, done: make(chan struct{})}})
			n--
		}
	}
}

// work does jobs until none is ready.
//
// No job is forgotten. One becomes ready when it is queued, or when another ends, and whoever
// caused that then hires or looks for work. If hire found all seats taken, each of those workers
// looks once more after it has left its seat.
func (c *Crew) work(worker int) {
	// Go takes 10 ms to preempt a goroutine, so a worker gives way to others between its jobs.
	const yieldEvery = 100 * time.Microsecond
	yielded := time.Now()
	for {
		w, job := c.take(worker)
		if w == nil {
			c.seats[worker].Store(false)
			if _, _, ready := c.choose(worker); ready == 0 && c.openErrand() == nil {
				return
			}
			if !c.seats[worker].CompareAndSwap(false, true) {
				return
			}
			continue
		}
		if last := c.run(w, worker, job); last || time.Since(yielded) > yieldEvery {
			runtime.Gosched()
			yielded = time.Now()
		}
	}
}

// run does a job, and reports whether it was the last of its work.
func (c *Crew) run(w *Work, worker, job int) (last bool) {
	if w.panicked.Err() == nil {
		w.panicked.Keep(fault.Try(func() { w.do(worker, job) }))
	}
	if w.number > 0 {
		c.lanes[job].finished.Store(w)
	}
	last = int(w.finished.Add(1)) == w.jobs
	if last {
		close(w.done)
	}
	return last
}

// take claims a job that is ready, or returns nil. It hires workers for the lanes that it leaves.
func (c *Crew) take(worker int) (w *Work, job int) {
	for w := c.openErrand(); w != nil; w = c.openErrand() {
		if job := int(w.begun.Add(1)) - 1; job < w.jobs {
			return w, job
		}
	}
	for {
		i, before, ready := c.choose(worker)
		if ready == 0 {
			return nil, 0
		}
		if w := before.next.Load(); c.lanes[i].begun.CompareAndSwap(before, w) {
			c.hire(ready - 1)
			return w, i
		}
	}
}

// openErrand returns the first errand that has a job left to begin, or nil.
func (c *Crew) openErrand() *Work {
	for {
		w := c.errand.Load()
		if int(w.begun.Load()) < w.jobs {
			return w
		}
		next := w.next.Load()
		if next == nil {
			return nil
		}
		c.errand.CompareAndSwap(w, next)
	}
}

// choose counts the lanes that are ready, and returns the one that is furthest behind, with the
// step that it finished last. Among equals it prefers the worker's own.
func (c *Crew) choose(worker int) (best int, before *Work, ready int) {
	n := len(c.lanes)
	first := worker * n / len(c.seats)
	for k := range n {
		i := first + k
		if i >= n {
			i -= n
		}
		w := c.lanes[i].finished.Load()
		if c.lanes[i].begun.Load() != w || w.next.Load() == nil {
			continue
		}
		if c.behind(i-1, w) || c.behind(i+1, w) {
			continue
		}
		if ready++; before == nil || w.number < before.number {
			best, before = i, w
		}
	}
	return best, before, ready
}

// behind reports whether there is a lane i that has not finished a step.
func (c *Crew) behind(i int, step *Work) bool {
	return i >= 0 && i < len(c.lanes) && c.lanes[i].finished.Load().number < step.number
}
