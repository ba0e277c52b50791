package stage

import (
	"strings"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

// watchedArray returns an array that calls released at its last release.
func watchedArray(t *testing.T, released func()) frame.Array {
	buf, err := device.Wrap(make([]byte, 8)).Slice(0, 8, released)
	if err != nil {
		t.Fatal(err)
	}
	a, err := frame.FromBuffer(buf, 0, frame.Uint8, 8)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func wantBoom(t *testing.T, call string, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), "internal error: boom\n") {
		t.Errorf("%s returned %v", call, err)
	}
}

func TestKeeperOutlivesAPanic(t *testing.T) {
	k := NewKeeper(device.CPU(), 1)
	later := 0
	// The CPU has no events for While to record, so the arrays go straight into the queue. A nil event is done.
	for _, released := range []func(){func() { panic("boom") }, func() { later++ }, func() { later++ }} {
		k.held.Add(1)
		k.queue <- kept{array: watchedArray(t, released)}
	}
	wantBoom(t, "Wait", k.Wait())
	if later != 2 {
		t.Errorf("%d of the 2 later arrays were released", later)
	}
	wantBoom(t, "Close", k.Close())
}

func TestKeeperLetsGoAfterAPanicInTheWork(t *testing.T) {
	k := NewKeeper(device.CPU(), 1)
	released := false
	a := watchedArray(t, func() { released = true })
	wantBoom(t, "While", k.While(a, new(device.Stream), func() error { panic("boom") }))
	a.Release()
	if err := k.Close(); err != nil || !released {
		t.Errorf("Close returned %v, and the array was released: %v", err, released)
	}
}
