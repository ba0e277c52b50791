// Package device is where frames are held and worked on: the CPU, or an NVIDIA GPU.
//
// Both have buffers. A GPU also has streams, events and kernels loaded from PTX; the CPU does not pretend to.
// The driver is loaded at run time, so one binary runs with or without a GPU. Everything here may be used from
// any goroutine.
package device

import (
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/photonflow/photonflow/internal/cuda"
	"github.com/photonflow/photonflow/internal/memory"
)

// Causes of failure, for errors.Is.
var (
	ErrNoDriver    = cuda.ErrNoDriver
	ErrOldDriver   = cuda.ErrOldDriver
	ErrNoDevice    = cuda.ErrNoDevice
	ErrOutOfMemory = cuda.ErrOutOfMemory
	// ErrReleased is the use of something that was released or closed.
	ErrReleased = errors.New("used after its release")

	errNotGPU = errors.New("device: only a GPU has streams, events and kernels")
)

// Info describes a device. The fields after Processors are set for a GPU only.
type Info struct {
	ID         string `json:"id"` // "cpu" or "cuda:N", as Open takes it
	Name       string `json:"name"`
	Processors int    `json:"processors"` // usable cores, or multiprocessors
	Ordinal    int    `json:"-"`
	UUID       string `json:"uuid,omitempty"`
	Memory     int    `json:"memory_bytes,omitempty"`
	// SharedMemory is the most that one block of a kernel may use.
	SharedMemory int    `json:"shared_memory_bytes,omitempty"`
	Capability   string `json:"compute_capability,omitempty"`
	CUDA         string `json:"cuda_version,omitempty"` // of the driver
}

// Device is the CPU or one GPU.
type Device struct {
	info     Info
	ctx      *cuda.Context // nil on the CPU
	fallback error

	users   atomic.Int64 // the opener, and each buffer, stream, event and module
	closing sync.Once
	copier  struct { // the stream of the blocking Copy
		sync.Mutex
		handle uintptr
	}
}

// CPU returns the host as a device. It need not be closed.
func CPU() *Device {
	return &Device{info: Info{ID: "cpu", Name: cpuName(), Processors: runtime.GOMAXPROCS(0)}}
}

// Open opens "cpu", "cuda", "cuda:N" or "auto". Auto, or an empty name, is the first GPU if that
// opens and can compile kernels, and otherwise the CPU, whose Fallback says why.
func Open(name string) (*Device, error) {
	switch name {
	case "cpu":
		return CPU(), nil
	case "auto", "":
		d, err := openGPU(0)
		if err == nil {
			if err = d.checkCompiler(); err != nil {
				_ = d.Close()
			}
		}
		if err != nil {
			d = CPU()
			d.fallback = err
		}
		return d, nil
	case "cuda":
		name = "cuda:0"
	}
	digits, ok := strings.CutPrefix(name, "cuda:")
	ordinal, err := strconv.ParseUint(digits, 10, 16)
	if !ok || err != nil {
		return nil, fmt.Errorf("device %q: want auto, cpu, cuda or cuda:N", name)
	}
	d, err := openGPU(int(ordinal))
	if err != nil {
		return nil, fmt.Errorf("device %s: %w", name, err)
	}
	return d, nil
}

func openGPU(ordinal int) (*Device, error) {
	p, err := cuda.Describe(ordinal)
	if err != nil {
		return nil, err
	}
	if p.Major < 7 {
		return nil, fmt.Errorf("%w: %s has compute capability %d.%d, and 7.0 is needed", ErrNoDevice, p.Name, p.Major, p.Minor)
	}
	ctx, err := cuda.Retain(p)
	if err != nil {
		return nil, err
	}
	d := &Device{info: gpuInfo(ordinal, p), ctx: ctx}
	d.users.Store(1)
	return d, nil
}

func gpuInfo(ordinal int, p cuda.Properties) Info {
	version, _ := cuda.Load()
	return Info{
		ID: fmt.Sprintf("cuda:%d", ordinal), Name: p.Name, Processors: p.Multiprocessors, Ordinal: ordinal,
		UUID: p.UUID, Memory: p.Memory, SharedMemory: p.SharedMemory,
		Capability: fmt.Sprintf("%d.%d", p.Major, p.Minor), CUDA: cuda.VersionString(version),
	}
}

// GPUs lists the GPUs without starting them. With none, the error says why.
func GPUs() ([]Info, error) {
	n, err := cuda.Count()
	if err != nil {
		return nil, err
	}
	infos := make([]Info, n)
	for i := range infos {
		p, err := cuda.Describe(i)
		if err != nil {
			return nil, err
		}
		infos[i] = gpuInfo(i, p)
	}
	return infos, nil
}

// IsGPU reports whether d is a GPU.
func (d *Device) IsGPU() bool { return d.ctx != nil }

// Info describes d.
func (d *Device) Info() Info { return d.info }

// String returns the ID and the name, as in "cuda:0 (NVIDIA H100)".
func (d *Device) String() string { return d.info.ID + " (" + d.info.Name + ")" }

// Fallback returns why "auto" took the CPU, and nil for any other device.
func (d *Device) Fallback() error { return d.fallback }

// Err returns the kernel fault that has spoiled the GPU for this process, if there was one.
func (d *Device) Err() error {
	if !d.IsGPU() {
		return nil
	}
	return d.ctx.Fault()
}

// FreeMemory returns how many bytes Alloc could still give. On the CPU it is Linux's estimate,
// held to the limits of ulimit and of a cgroup; elsewhere there is no bound.
func (d *Device) FreeMemory() (int, error) {
	if !d.IsGPU() {
		return memory.Free(), nil
	}
	if err := d.join(); err != nil {
		return 0, err
	}
	defer d.leave()
	return d.ctx.FreeMemory()
}

// Synchronize waits for all work on a GPU, that of other libraries in this process too.
func (d *Device) Synchronize() error {
	if !d.IsGPU() {
		return nil
	}
	if err := d.join(); err != nil {
		return err
	}
	defer d.leave()
	return d.ctx.Synchronize()
}

// Close gives up the device. Buffers, streams, events and modules made on it stay valid until their own release.
func (d *Device) Close() error {
	if d.IsGPU() {
		d.closing.Do(d.leave)
	}
	return nil
}

// join keeps the context alive until leave.
func (d *Device) join() error {
	if !d.IsGPU() {
		return errNotGPU
	}
	if !increment(&d.users) {
		return fmt.Errorf("device %s: %w", d.info.ID, ErrReleased)
	}
	return nil
}

func (d *Device) leave() {
	if d.users.Add(-1) > 0 {
		return
	}
	if d.copier.handle != 0 {
		_ = d.ctx.DestroyStream(d.copier.handle)
	}
	_ = d.ctx.Release()
}

// increment adds a reference to a count that has not yet reached zero.
func increment(count *atomic.Int64) bool {
	for {
		n := count.Load()
		if n <= 0 {
			return false
		}
		if count.CompareAndSwap(n, n+1) {
			return true
		}
	}
}
