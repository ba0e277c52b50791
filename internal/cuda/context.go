package cuda

import (
	"fmt"
	"sync/atomic"
)

var (
	cuDeviceGetCount          = declare("cuDeviceGetCount")
	cuDeviceGet               = declare("cuDeviceGet")
	cuDeviceGetName           = declare("cuDeviceGetName")
	cuDeviceGetUuid           = declare("cuDeviceGetUuid_v2")
	cuDeviceTotalMem          = declare("cuDeviceTotalMem_v2")
	cuDeviceGetAttribute      = declare("cuDeviceGetAttribute")
	cuDevicePrimaryCtxRetain  = declare("cuDevicePrimaryCtxRetain")
	cuDevicePrimaryCtxRelease = declare("cuDevicePrimaryCtxRelease_v2")
	cuCtxSynchronize          = declare("cuCtxSynchronize")
)

// Properties describes a GPU.
type Properties struct {
	Name            string
	UUID            string // lower-case 8-4-4-4-12 hex
	Memory          int
	Major, Minor    int
	Multiprocessors int
	SharedMemory    int // the most that a block may ask for
	handle          uintptr
}

// noContext makes the calls that need none.
var noContext *Context

// Count returns the number of GPUs.
func Count() (int, error) {
	if _, err := Load(); err != nil {
		return 0, err
	}
	n, err := noContext.get(cuDeviceGetCount)
	return int(n), err
}

// Describe returns the properties of a GPU without starting it.
func Describe(ordinal int) (p Properties, err error) {
	n, err := Count()
	if err != nil {
		return p, err
	}
	if ordinal < 0 || ordinal >= n {
		return p, fmt.Errorf("%w: the driver sees %d, numbered from 0", ErrNoDevice, n)
	}
	if p.handle, err = noContext.get(cuDeviceGet, uintptr(ordinal)); err != nil {
		return p, err
	}
	for attribute, dst := range map[uintptr]*int{16: &p.Multiprocessors, 75: &p.Major, 76: &p.Minor, 97: &p.SharedMemory} {
		v, err := noContext.get(cuDeviceGetAttribute, attribute, p.handle)
		if err != nil {
			return p, err
		}
		*dst = int(v)
	}
	memory, err := noContext.get(cuDeviceTotalMem, p.handle)
	if err != nil {
		return p, err
	}
	p.Memory = int(memory)

	c := newCall(nil)
	defer c.end()
	if err := c.do(cuDeviceGetName, c.textAddr(), uintptr(len(c.text)), p.handle); err != nil {
		return p, err
	}
	p.Name = cString(c.textAddr())
	if err := c.do(cuDeviceGetUuid, c.textAddr(), p.handle); err != nil {
		return p, err
	}
	u := c.text[:16]
	p.UUID = fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
	return p, nil
}

// Context is a GPU's primary context, the one in which PyTorch's, CuPy's and JAX's pointers are valid.
// Its methods may be called from any goroutine.
type Context struct {
	handle uintptr
	device uintptr
	fault  atomic.Pointer[Error]
}

// Retain starts the GPU, or joins those who already use it.
func Retain(p Properties) (*Context, error) {
	handle, err := noContext.get(cuDevicePrimaryCtxRetain, p.handle)
	if err != nil {
		return nil, err
	}
	return &Context{handle: handle, device: p.handle}, nil
}

// Release undoes Retain.
func (x *Context) Release() error { return noContext.do(cuDevicePrimaryCtxRelease, x.device) }

// Synchronize waits for all work in the context.
func (x *Context) Synchronize() error { return x.do(cuCtxSynchronize) }

// Fault returns the error that spoiled the context, if one has.
func (x *Context) Fault() error {
	if err := x.fault.Load(); err != nil {
		return err
	}
	return nil
}
