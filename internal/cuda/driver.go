// Package cuda binds the CUDA driver at run time, so that a build needs neither cgo nor a toolkit.
package cuda

import (
	"errors"
	"fmt"
	"sync"
)

// MinVersion is the oldest driver that loads our PTX: CUDA 12.4, which came with driver 550.
const MinVersion = 12040

// The causes that callers tell apart.
var (
	ErrNoDriver    = errors.New("no NVIDIA driver")
	ErrOldDriver   = errors.New("NVIDIA driver too old")
	ErrNoDevice    = errors.New("no such GPU")
	ErrOutOfMemory = errors.New("out of memory")
)

// A proc is one entry point of the driver.
type proc struct {
	name string
	addr uintptr
}

var procs []*proc

func declare(name string) *proc {
	p := &proc{name: name}
	procs = append(procs, p)
	return p
}

var (
	cuInit             = declare("cuInit")
	cuDriverGetVersion = declare("cuDriverGetVersion")
	cuGetErrorName     = declare("cuGetErrorName")
	cuGetErrorString   = declare("cuGetErrorString")
)

// Load opens the driver, once for the process, and returns its CUDA version as 1000·major + 10·minor.
var Load = sync.OnceValues(func() (int, error) {
	lookup, err := openLibrary()
	if err != nil {
		return 0, fmt.Errorf("%w: %w", ErrNoDriver, err)
	}
	var missing []string
	for _, p := range procs {
		if p.addr = lookup(p.name); p.addr == 0 {
			missing = append(missing, p.name)
		}
	}
	if len(missing) > 0 {
		return 0, fmt.Errorf("%w: %s lacks %s; install driver 550 or later", ErrOldDriver, libraryName, missing[0])
	}
	c := newCall(nil)
	defer c.end()
	if err := c.do(cuDriverGetVersion, c.out(0)); err != nil {
		return 0, err
	}
	version := int(int32(c.outs[0]))
	if version < MinVersion {
		return 0, fmt.Errorf("%w: it has CUDA %s and %s is needed; install driver 550 or later",
			ErrOldDriver, VersionString(version), VersionString(MinVersion))
	}
	return version, c.do(cuInit, 0)
})

// VersionString formats a CUDA version, as in "12.4".
func VersionString(v int) string { return fmt.Sprintf("%d.%d", v/1000, v%1000/10) }
