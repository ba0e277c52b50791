package cuda

import (
	"bytes"
	"fmt"
	"runtime"
	"unsafe"
)

var (
	cuModuleLoadDataEx  = declare("cuModuleLoadDataEx")
	cuModuleUnload      = declare("cuModuleUnload")
	cuModuleGetFunction = declare("cuModuleGetFunction")
	cuFuncSetAttribute  = declare("cuFuncSetAttribute")
	cuLaunchKernel      = declare("cuLaunchKernel")
)

// pinned returns the address of b, which stays valid until p is unpinned.
func pinned(p *runtime.Pinner, b []byte) uintptr {
	p.Pin(&b[0])
	return uintptr(unsafe.Pointer(&b[0]))
}

// LoadModule compiles PTX. An error carries the compiler's log.
func (x *Context) LoadModule(ptx string) (uintptr, error) {
	var pins runtime.Pinner
	defer pins.Unpin()
	c := newCall(x)
	defer c.end()
	log := make([]byte, 4096)
	options := (*[2]int32)(unsafe.Pointer(&c.values))
	*options = [2]int32{5, 6} // ERROR_LOG_BUFFER and its size
	c.pointers[0], c.pointers[1] = pinned(&pins, log), uintptr(len(log))
	err := c.do(cuModuleLoadDataEx, c.out(0), pinned(&pins, []byte(ptx+"\x00")), uintptr(len(options)),
		uintptr(unsafe.Pointer(options)), uintptr(unsafe.Pointer(&c.pointers)))
	if log, _, _ = bytes.Cut(log, []byte{0}); err != nil && len(log) > 0 {
		err = fmt.Errorf("%w: %s", err, bytes.TrimSpace(log))
	}
	return uintptr(c.outs[0]), err
}

// UnloadModule undoes LoadModule.
func (x *Context) UnloadModule(m uintptr) error { return x.do(cuModuleUnload, m) }

// Function finds a kernel in a module.
func (x *Context) Function(m uintptr, name string) (uintptr, error) {
	var pins runtime.Pinner
	defer pins.Unpin()
	return x.get(cuModuleGetFunction, m, pinned(&pins, []byte(name+"\x00")))
}

// AllowSharedMemory lets launches of f ask for n bytes of dynamic shared memory, beyond the default 48 KiB.
func (x *Context) AllowSharedMemory(f uintptr, n int) error {
	const maxDynamicSharedSize = 8
	return x.do(cuFuncSetAttribute, f, maxDynamicSharedSize, uintptr(n))
}

// Launch queues a kernel. Each argument lies in the low bytes of its word; there are at most MaxArgs.
func Launch[A ~uint64](x *Context, f uintptr, grid, block [3]int, shared int, stream uintptr, args []A) error {
	c := newCall(x)
	defer c.end()
	for i, a := range args {
		c.values[i] = uint64(a)
		c.pointers[i] = uintptr(unsafe.Pointer(&c.values[i]))
	}
	return c.do(cuLaunchKernel, f,
		uintptr(grid[0]), uintptr(grid[1]), uintptr(grid[2]), uintptr(block[0]), uintptr(block[1]), uintptr(block[2]),
		uintptr(shared), stream, uintptr(unsafe.Pointer(&c.pointers)), 0)
}
