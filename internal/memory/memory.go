// Package memory refuses work that the host's memory cannot hold. Go ends the process when an
// allocation fails, and so does the system at a cgroup's limit, so callers must ask first.
package memory

import (
	"fmt"
	"math"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/photonflow/photonflow/internal/cuda"
)

// step is how much may be asked for between two looks at the system. Each limit keeps that spare.
const step = 16 << 20

var (
	unchecked  atomic.Int64 // bytes asked for since the last look
	allocating sync.Mutex   // so that two callers do not count on the same room
)

// A room is what one limit leaves.
type room struct {
	limit string // its name, for messages
	free  int
	// holes is address space that Go has and does not use. It takes many allocations, but no large
	// one.
	holes int
}

// fits reports whether there is room for n bytes, in pieces of at most that size.
func (r room) fits(n, piece int) bool {
	return n <= r.free || piece <= r.holes/4 && n <= r.free+r.holes
}

// Free returns how many bytes one allocation could have. Without a known limit it is math.MaxInt.
func Free() int {
	free := math.MaxInt
	for _, r := range rooms() {
		free = min(free, r.free)
	}
	return free
}

// Check returns an error that matches device.ErrOutOfMemory unless there is room for n more bytes,
// in several arrays. The format says what needs them, in the plural.
func Check(n int, format string, args ...any) error {
	const arrays = 8
	return check(n, n/arrays, format, args...)
}

// CheckArray is Check for bytes that must be in one piece.
func CheckArray(n int, format string, args ...any) error { return check(n, n, format, args...) }

// Bytes is make([]byte, n), with an error where that would end the process.
func Bytes(n int) ([]byte, error) {
	if n >= step {
		allocating.Lock()
		defer allocating.Unlock()
	}
	if err := CheckArray(n, "the arrays"); err != nil {
		return nil, err
	}
	return make([]byte, n), nil
}

func check(n, piece int, format string, args ...any) error {
	if n < step && unchecked.Add(int64(n)) < step {
		return nil
	}
	unchecked.Store(0)
	if _, short := tooSmall(n, piece); !short {
		return nil
	}
	debug.FreeOSMemory() // some of what is in use may be garbage
	r, short := tooSmall(n, piece)
	if !short {
		return nil
	}
	unchecked.Store(step) // the next caller looks too
	return fmt.Errorf("%w: %s need %s more, and %s leaves %s",
		cuda.ErrOutOfMemory, fmt.Sprintf(format, args...), size(n), r.limit, size(r.free))
}

// tooSmall returns the tightest limit that has no room.
func tooSmall(n, piece int) (tightest room, found bool) {
	const addressable = 1 << 46
	for _, r := range append(rooms(), room{limit: "the processor", free: addressable}) {
		if !r.fits(n, piece) && (!found || r.free < tightest.free) {
			tightest, found = r, true
		}
	}
	return tightest, found
}

func size(bytes int) string {
	if bytes < 1<<30 {
		return fmt.Sprintf("%.0f MiB", float64(bytes)/(1<<20))
	}
	return fmt.Sprintf("%.2f GiB", float64(bytes)/(1<<30))
}
