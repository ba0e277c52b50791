package page

import (
	"testing"
	"time"
)

func TestIdleClock(t *testing.T) {
	var clock idleClock
	for _, step := range []struct {
		at     int64
		status Status
		want   float64
	}{
		{0, Status{State: Waiting}, 0},
		{50, Status{State: Waiting}, 0},
		{51, Status{State: Training, Acquisition: 1}, 0},
		{55, Status{State: Training, Acquisition: 1}, 4},
		{56, Status{State: Running, Acquisition: 1, Read: 9}, 0},
		{66, Status{State: Running, Acquisition: 1, Read: 9}, 10},
		{67, Status{State: Running, Acquisition: 1, Read: 9, Frames: Frames{Incomplete: 1}}, 0},
		{99, Status{State: Ended, Acquisition: 1, Read: 9, Frames: Frames{Incomplete: 1}}, 0},
	} {
		if got := clock.observe(step.status, time.Unix(step.at, 0)); got != step.want {
			t.Errorf("at %d s: idle for %v s, want %v", step.at, got, step.want)
		}
	}
}
