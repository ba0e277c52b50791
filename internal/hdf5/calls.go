package hdf5

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// An id is the library's hid_t. It has the type of an argument, so that it needs no conversion.
type id = uintptr

// defaults is H5P_DEFAULT, H5E_DEFAULT and H5S_ALL.
const defaults id = 0

var (
	h5EsetAuto = declare("H5Eset_auto2")
	h5Ewalk    = declare("H5Ewalk2")
	h5IdecRef  = declare("H5Idec_ref")
)

// calls makes calls into the library. After the first that fails, the others do nothing and
// return 0, so a series of them needs one check.
//
// Pass memory as uintptr(unsafe.Pointer(p)), written in the argument list itself. Only that form
// keeps it in place during the call.
type calls struct {
	err   error
	temps []id
	texts [][]byte
}

// locked loads the library if need be, and runs f as its only user. It returns the first error.
// It must not be nested.
func locked(f func(c *calls)) error {
	mu.Lock()
	defer mu.Unlock()
	if err := load(); err != nil {
		return err
	}
	return withCalls(f)
}

func withCalls(f func(c *calls)) error {
	// A thread-safe build keeps its errors, and whether it prints them, for each thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	c := new(calls)
	c.raw(h5EsetAuto, defaults, 0, 0)
	defer func() {
		for i := len(c.temps) - 1; i >= 0; i-- {
			c.release(c.temps[i])
		}
	}()
	f(c)
	return c.err
}

// raw makes a call even after an error, and does not check its result.
//
//go:uintptrescapes
func (c *calls) raw(s *symbol, args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(s.addr, args...)
	return result
}

// do calls a function that returns herr_t, htri_t, int or an enum, which is negative on failure.
//
//go:uintptrescapes
func (c *calls) do(s *symbol, args ...uintptr) int {
	if c.err != nil {
		return 0
	}
	return c.check(s, int(int32(c.raw(s, args...))))
}

// long calls a function that returns 64 bits, such as ssize_t, which are negative on failure.
//
//go:uintptrescapes
func (c *calls) long(s *symbol, args ...uintptr) int {
	if c.err != nil {
		return 0
	}
	return c.check(s, int(c.raw(s, args...)))
}

// open calls a function that returns an identifier. The caller releases it.
//
//go:uintptrescapes
func (c *calls) open(s *symbol, args ...uintptr) id { return id(c.long(s, args...)) }

// temp is open for an identifier that is released when locked returns.
//
//go:uintptrescapes
func (c *calls) temp(s *symbol, args ...uintptr) id {
	object := c.open(s, args...)
	c.temps = append(c.temps, object)
	return object
}

// release closes an identifier of any kind, or nothing if it is 0. It reports no error, so a file
// that was written needs H5Fclose.
func (c *calls) release(object id) {
	if object != 0 {
		c.raw(h5IdecRef, object)
	}
}

// text returns a C string that lasts until locked returns.
func (c *calls) text(s string) uintptr {
	if strings.ContainsRune(s, 0) {
		c.fail(fmt.Errorf("%q has a zero byte", s))
	}
	b := append([]byte(s), 0)
	c.texts = append(c.texts, b)
	return uintptr(unsafe.Pointer(&b[0]))
}

// fail keeps err, unless there is an earlier one.
func (c *calls) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

func (c *calls) check(s *symbol, result int) int {
	if result >= 0 {
		return result
	}
	reason = ""
	const innermostFirst = 0
	c.raw(h5Ewalk, defaults, innermostFirst, noteReason(), 0)
	if reason == "" {
		reason = s.names[0] + " failed"
	}
	c.fail(errors.New(reason))
	return 0
}

// reason is the innermost message on the library's error stack. It is guarded by mu.
var reason string

// errorRecord is H5E_error2_t.
type errorRecord struct {
	class, major, minor     id
	line                    uint32
	function, file, message uintptr
}

var noteReason = sync.OnceValue(func() uintptr {
	return purego.NewCallback(func(_, record, _ uintptr) uintptr {
		if reason == "" {
			reason = tidy(goString((*errorRecord)(pointer(record)).message))
		}
		return 0
	})
})

// tidy shortens the message of a failed system call, which lists all its arguments, to one line.
func tidy(message string) string {
	if _, rest, ok := strings.Cut(message, "error message = '"); ok {
		what := message[:strings.IndexAny(message, ":,=")]
		why, _, _ := strings.Cut(rest, "'")
		return what + ": " + why
	}
	return strings.Join(strings.Fields(message), " ")
}

// pointer turns the address of memory that Go does not manage into a pointer.
func pointer(addr uintptr) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&addr)) }

// goString copies a string that the library owns.
func goString(addr uintptr) string {
	if addr == 0 {
		return ""
	}
	p, n := pointer(addr), 0
	for *(*byte)(unsafe.Add(p, n)) != 0 {
		n++
	}
	return string(unsafe.Slice((*byte)(p), n))
}
