package parallel

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
)

// Each step makes a lane's value from three of the step before, in two rows that take turns. Plain
// memory holds them, so the race detector judges the order too.
func TestCrewEqualsALoop(t *testing.T) {
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 0))
		workers, lanes := 1+r.IntN(9), 1+r.IntN(20)
		advance := func(rows *[2][]uint64, step, lane int) {
			old := rows[step%2][lane:]
			rows[1-step%2][lane+1] = 3*old[0] + 5*old[1] + 7*old[2] + uint64(step*lane+1)
		}
		var got, want [2][]uint64
		for i := range got {
			got[i], want[i] = make([]uint64, lanes+2), make([]uint64, lanes+2)
		}
		crew, calls, jobs := NewCrew(workers, lanes), make([]int, workers), 0
		var errands []*Work
		for step := range 50 {
			slow := r.IntN(lanes)
			w := crew.Step(func(worker, lane int) {
				if calls[worker]++; lane == slow {
					runtime.Gosched()
				}
				advance(&got, step, lane)
			})
			for lane := range lanes {
				advance(&want, step, lane)
			}
			n := r.IntN(3)
			errands = append(errands, crew.Errand(n, func(worker, _ int) { calls[worker]++ }))
			if jobs += lanes + n; r.IntN(10) == 0 && w.Wait() != nil {
				t.Fatal(w.Wait())
			}
		}
		if err := crew.Wait(); err != nil || !slices.Equal(got[0], want[0]) {
			t.Fatalf("seed %d: error %v, values %v, want %v", seed, err, got[0], want[0])
		}
		for _, w := range errands {
			if err := w.Wait(); err != nil {
				t.Fatal(err)
			}
		}
		for _, n := range calls {
			jobs -= n
		}
		if jobs != 0 {
			t.Fatalf("seed %d: %d jobs were left out", seed, jobs)
		}
	}
}

// Lane 0 stays in its first step until lane 4 is in its fourth, which a barrier would never allow.
func TestCrewRunsOnPastASlowLane(t *testing.T) {
	crew, passed := NewCrew(2, 6), make(chan struct{})
	for step := range 5 {
		crew.Step(func(_, lane int) {
			switch {
			case step == 0 && lane == 0:
				<-passed
			case step == 3 && lane == 4:
				close(passed)
			}
		})
	}
	if err := crew.Wait(); err != nil {
		t.Fatal(err)
	}
}

func TestCrewAfterAPanic(t *testing.T) {
	crew := NewCrew(3, 5)
	var ran atomic.Int32
	count := func(_, _ int) { ran.Add(1) }
	wantExplosion(t, crew.Errand(4, func(_, _ int) { explode() }).Wait())
	if err := crew.Step(count).Wait(); err != nil || ran.Load() != 5 {
		t.Fatalf("after an errand's panic, a step ran %d jobs and gave %v", ran.Load(), err)
	}
	wantExplosion(t, crew.Step(func(_, _ int) { explode() }).Wait())
	wantExplosion(t, crew.Step(count).Wait())
	if ran.Load() != 5 {
		t.Errorf("%d jobs ran after a step's panic", ran.Load()-5)
	}
}
