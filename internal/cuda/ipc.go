package cuda

import (
	"encoding/binary"
	"runtime"
)

var (
	cuIpcGetMemHandle    = declare("cuIpcGetMemHandle")
	cuIpcOpenMemHandle   = declare("cuIpcOpenMemHandle_v2")
	cuIpcCloseMemHandle  = declare("cuIpcCloseMemHandle")
	cuIpcGetEventHandle  = declare("cuIpcGetEventHandle")
	cuIpcOpenEventHandle = declare("cuIpcOpenEventHandle")
)

// EventInterprocess is the flag, beside EventDisableTiming, for an event that can be shared.
const EventInterprocess = 4

// Handle names an allocation or an event to another process.
type Handle = [64]byte

// ShareMemory returns the handle of the allocation that starts at addr.
func (x *Context) ShareMemory(addr uintptr) (Handle, error) { return x.share(cuIpcGetMemHandle, addr) }

// ShareEvent returns the handle of an event.
func (x *Context) ShareEvent(e uintptr) (Handle, error) { return x.share(cuIpcGetEventHandle, e) }

func (x *Context) share(p *proc, object uintptr) (h Handle, err error) {
	c := newCall(x)
	defer c.end()
	clear(c.text[:len(h)]) // the driver may not fill all of it, and callers compare handles
	err = c.do(p, c.textAddr(), object)
	return Handle(c.text[:]), err
}

// OpenMemory maps another process's allocation.
func (x *Context) OpenMemory(h Handle) (uintptr, error) {
	const lazyEnablePeerAccess = 1
	return x.open(cuIpcOpenMemHandle, h, lazyEnablePeerAccess)
}

// CloseMemory undoes OpenMemory.
func (x *Context) CloseMemory(addr uintptr) error { return x.do(cuIpcCloseMemHandle, addr) }

// OpenEvent opens another process's event. DestroyEvent undoes it.
func (x *Context) OpenEvent(h Handle) (uintptr, error) { return x.open(cuIpcOpenEventHandle, h, 0) }

// open passes a handle by value, which each calling convention does in its own way.
func (x *Context) open(p *proc, h Handle, flags uintptr) (uintptr, error) {
	c := newCall(x)
	defer c.end()
	var err error
	if runtime.GOARCH == "amd64" && runtime.GOOS != "windows" {
		// System V puts a large struct on the stack, which starts after the six arguments in registers.
		args := [6 + 8]uintptr{c.out(0), flags}
		for i := range 8 {
			args[6+i] = uintptr(binary.LittleEndian.Uint64(h[8*i:]))
		}
		err = c.do(p, args[:]...)
	} else {
		copy(c.text[:], h[:])
		err = c.do(p, c.out(0), c.textAddr(), flags)
	}
	return uintptr(c.outs[0]), err
}
