package cuda

import (
	"runtime"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// MaxArgs is the most arguments that a kernel may take.
const MaxArgs = 32

// A call is heap memory for the arguments and results of driver calls. The driver gets its addresses as
// integers, which would go stale if they pointed into a goroutine's stack.
type call struct {
	ctx      *Context
	args     [16]uintptr
	outs     [8]uint64
	values   [MaxArgs]uint64
	pointers [MaxArgs]uintptr
	text     [256]byte
}

var calls = sync.Pool{New: func() any { return new(call) }}

var (
	cuCtxPushCurrent = declare("cuCtxPushCurrent_v2")
	cuCtxPopCurrent  = declare("cuCtxPopCurrent_v2")
)

// newCall makes ctx, if any, current until end. A context belongs to an OS thread, and goroutines move.
func newCall(ctx *Context) *call {
	c := calls.Get().(*call)
	c.ctx = nil
	if ctx != nil {
		runtime.LockOSThread()
		if c.raw(cuCtxPushCurrent, ctx.handle) == 0 {
			c.ctx = ctx
		} else {
			runtime.UnlockOSThread() // the call itself then fails, and says why
		}
	}
	return c
}

func (c *call) end() {
	if c.ctx != nil {
		c.raw(cuCtxPopCurrent, c.out(len(c.outs)-1))
		runtime.UnlockOSThread()
	}
	calls.Put(c)
}

// out clears result i and returns its address.
func (c *call) out(i int) uintptr {
	c.outs[i] = 0
	return uintptr(unsafe.Pointer(&c.outs[i]))
}

func (c *call) textAddr() uintptr { return uintptr(unsafe.Pointer(&c.text)) }

func (c *call) raw(p *proc, args ...uintptr) int {
	n := copy(c.args[:], args)
	r, _, _ := purego.SyscallN(p.addr, c.args[:n]...)
	return int(int32(r))
}

func (c *call) do(p *proc, args ...uintptr) error { return c.check(p, c.raw(p, args...)) }

func (c *call) check(p *proc, code int) error {
	if code == 0 {
		return nil
	}
	err := &Error{Call: p.name, Code: code, text: c.describe(code)}
	if c.ctx != nil && err.spoils() {
		c.ctx.fault.CompareAndSwap(nil, err)
	}
	return err
}

// do makes one call that returns nothing.
func (x *Context) do(p *proc, args ...uintptr) error {
	c := newCall(x)
	defer c.end()
	return c.do(p, args...)
}

// get makes one call whose first argument receives the result.
func (x *Context) get(p *proc, args ...uintptr) (uintptr, error) {
	c := newCall(x)
	defer c.end()
	var all [len(c.args)]uintptr
	all[0] = c.out(0)
	err := c.do(p, all[:1+copy(all[1:], args)]...)
	return uintptr(c.outs[0]), err
}

// Pointer turns the address of memory that Go does not manage into a pointer.
func Pointer(addr uintptr) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&addr)) }

// cString copies a string that the driver owns.
func cString(addr uintptr) string {
	if addr == 0 {
		return ""
	}
	p, n := Pointer(addr), 0
	for *(*byte)(unsafe.Add(p, n)) != 0 {
		n++
	}
	return string(unsafe.Slice((*byte)(p), n))
}
