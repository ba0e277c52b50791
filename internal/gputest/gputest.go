// Package gputest opens the GPU for tests.
package gputest

import (
	"os"
	"sync"
	"testing"

	"github.com/photonflow/photonflow/device"
)

// Open returns the first GPU until the test ends. Without one it skips the test, or fails it if
// PHOTONFLOW_REQUIRE_GPU is 1.
func Open(t testing.TB) *device.Device {
	t.Helper()
	dev, err := device.Open("cuda")
	if err != nil {
		if os.Getenv("PHOTONFLOW_REQUIRE_GPU") == "1" {
			t.Fatalf("PHOTONFLOW_REQUIRE_GPU=1, but: %v", err)
		}
		t.Skipf("needs a GPU: %v", err)
	}
	// Starting a GPU takes a third of a second, so one reference stays for the tests that follow.
	keep()
	t.Cleanup(func() { _ = dev.Close() })
	return dev
}

var keep = sync.OnceFunc(func() { _, _ = device.Open("cuda") })

// Each runs f as the subtests "cpu" and "cuda".
func Each(t *testing.T, f func(t *testing.T, dev *device.Device)) {
	t.Helper()
	t.Run("cpu", func(t *testing.T) { f(t, device.CPU()) })
	t.Run("cuda", func(t *testing.T) { f(t, Open(t)) })
}
