package parallel

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/photonflow/photonflow/internal/fault"
)

func explode() { panic("boom") }

func wantExplosion(t *testing.T, err error) {
	t.Helper()
	text := fmt.Sprint(err)
	if !strings.HasPrefix(text, "internal error: boom\n") || !strings.Contains(text, "parallel.explode") {
		t.Fatalf("want the job's panic with its stack, got %v", err)
	}
}

// Worker 0 is the caller's goroutine, and the others are helpers.
func TestPanicReachesTheCallerAfterTheOtherJobs(t *testing.T) {
	const workers = 4
	for failing := range workers {
		var started sync.WaitGroup
		var ended atomic.Int32
		started.Add(workers)
		err := fault.Try(func() {
			For(workers, workers, func(worker, _ int) {
				started.Done()
				started.Wait()
				if worker == failing {
					explode()
				}
				time.Sleep(10 * time.Millisecond) // so that a For which does not wait is seen
				ended.Add(1)
			})
		})
		wantExplosion(t, err)
		if ended.Load() != workers-1 {
			t.Errorf("worker %d panicked, and For ended after %d of the other jobs", failing, ended.Load())
		}
	}
}

// The jobs would take years, so this ends only if the rest are left out.
func TestPanicLeavesOutTheRemainingJobs(t *testing.T) {
	for _, threads := range []int{1, 2, 8} {
		wantExplosion(t, fault.Try(func() {
			For(threads, 1<<62, func(_, job int) {
				if job == 100 {
					explode()
				}
			})
		}))
	}
}

func TestHelpersOutliveManyPanics(t *testing.T) {
	for round := range 300 {
		jobs := 1 + round%9
		wantExplosion(t, fault.Try(func() { For(4, jobs, func(_, _ int) { explode() }) }))
		var sum atomic.Int64
		For(4, 100, func(_, job int) { sum.Add(int64(job)) })
		if sum.Load() != 4950 {
			t.Fatalf("after a panic, the jobs add up to %d", sum.Load())
		}
	}
}

func TestPanicPassesThroughNestedCalls(t *testing.T) {
	wantExplosion(t, fault.Try(func() {
		For(3, 3, func(_, _ int) {
			For(3, 3, func(_, _ int) { explode() })
		})
	}))
}
