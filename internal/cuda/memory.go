package cuda

import (
	"fmt"
	"unsafe"
)

var (
	cuMemAlloc             = declare("cuMemAlloc_v2")
	cuMemFree              = declare("cuMemFree_v2")
	cuMemHostAlloc         = declare("cuMemHostAlloc")
	cuMemFreeHost          = declare("cuMemFreeHost")
	cuMemHostRegister      = declare("cuMemHostRegister_v2")
	cuMemHostUnregister    = declare("cuMemHostUnregister")
	cuMemGetInfo           = declare("cuMemGetInfo_v2")
	cuMemcpyAsync          = declare("cuMemcpyAsync")
	cuMemsetD8Async        = declare("cuMemsetD8Async")
	cuPointerGetAttributes = declare("cuPointerGetAttributes")
)

const portable = 1 // pinned for every context

// Alloc allocates GPU memory.
func (x *Context) Alloc(n int) (uintptr, error) { return x.get(cuMemAlloc, uintptr(n)) }

// Free undoes Alloc.
func (x *Context) Free(addr uintptr) error { return x.do(cuMemFree, addr) }

// AllocHost allocates pinned host memory.
func (x *Context) AllocHost(n int) (uintptr, error) {
	return x.get(cuMemHostAlloc, uintptr(n), portable)
}

// FreeHost undoes AllocHost.
func (x *Context) FreeHost(addr uintptr) error { return x.do(cuMemFreeHost, addr) }

// Register pins host memory.
func (x *Context) Register(addr uintptr, n int) error {
	return x.do(cuMemHostRegister, addr, uintptr(n), portable)
}

// Unregister undoes Register.
func (x *Context) Unregister(addr uintptr) error { return x.do(cuMemHostUnregister, addr) }

// FreeMemory returns the bytes of GPU memory not in use.
func (x *Context) FreeMemory() (int, error) {
	c := newCall(x)
	defer c.end()
	err := c.do(cuMemGetInfo, c.out(0), c.out(1))
	return int(c.outs[0]), err
}

// Copy queues a copy; the driver tells the direction from the addresses.
func (x *Context) Copy(dst, src uintptr, n int, stream uintptr) error {
	return x.do(cuMemcpyAsync, dst, src, uintptr(n), stream)
}

// Fill queues the setting of n bytes of GPU memory.
func (x *Context) Fill(dst uintptr, value byte, n int, stream uintptr) error {
	return x.do(cuMemsetD8Async, dst, uintptr(value), uintptr(n), stream)
}

// Values of CUmemorytype. Memory that the driver does not know has type 0.
const (
	MemoryHost   = 1
	MemoryDevice = 2
)

// Allocation is what the driver knows of an address.
type Allocation struct {
	Type    int
	Ordinal int
	Start   uintptr
	Size    int
}

// Lookup finds the allocation that holds addr. Unlike its siblings, this call does not fail on an unknown address.
func (x *Context) Lookup(addr uintptr) (Allocation, error) {
	c := newCall(x)
	defer c.end()
	wanted := (*[4]int32)(unsafe.Pointer(&c.values))
	*wanted = [4]int32{2, 9, 11, 12} // MEMORY_TYPE, DEVICE_ORDINAL, RANGE_START_ADDR, RANGE_SIZE
	for i := range wanted {
		c.pointers[i] = c.out(i)
	}
	err := c.do(cuPointerGetAttributes, uintptr(len(wanted)),
		uintptr(unsafe.Pointer(wanted)), uintptr(unsafe.Pointer(&c.pointers)), addr)
	return Allocation{int(c.outs[0]), int(int32(c.outs[1])), uintptr(c.outs[2]), int(c.outs[3])}, err
}

// OrdinalOf returns the GPU whose memory holds addr.
func OrdinalOf(addr uintptr) (int, error) {
	if _, err := Load(); err != nil {
		return 0, err
	}
	a, err := noContext.Lookup(addr)
	if err == nil && a.Type != MemoryDevice {
		err = fmt.Errorf("address %#x is not in a GPU's memory", addr)
	}
	return a.Ordinal, err
}
