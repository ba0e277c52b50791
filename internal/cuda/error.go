package cuda

import "fmt"

// Values of CUresult.
const (
	codeOutOfMemory    = 2
	codeStubLibrary    = 34
	codeNoDevice       = 100
	codeInvalidDevice  = 101
	codeUnsupportedPTX = 222
	codeNotReady       = 600
)

// Error is a driver call that failed.
type Error struct {
	Call string
	Code int
	text string
}

func (e *Error) Error() string {
	msg := e.Call + ": " + e.text
	if e.spoils() {
		msg += "; the GPU cannot be used again in this process"
	}
	if cause := e.Unwrap(); cause != nil && e.Code != codeOutOfMemory {
		return cause.Error() + ": " + msg
	}
	return msg
}

// Unwrap returns the package's error for this cause, if it has one.
func (e *Error) Unwrap() error {
	switch e.Code {
	case codeOutOfMemory:
		return ErrOutOfMemory
	case codeStubLibrary:
		return ErrNoDriver
	case codeNoDevice, codeInvalidDevice:
		return ErrNoDevice
	case codeUnsupportedPTX:
		return ErrOldDriver
	}
	return nil
}

// spoils reports whether the context is lost for good. These are an uncorrectable memory error,
// and the codes after which cuda.h says that the process must be relaunched.
func (e *Error) spoils() bool {
	switch e.Code {
	case 214, // ECC_UNCORRECTABLE
		226,                                         // CONTAINED
		700, 702, 710, 714, 715, 716, 717, 718, 719, // a kernel's faults
		721, // TENSOR_MEMORY_LEAK
		810, // MPS_CLIENT_TERMINATED
		911: // EXTERNAL_DEVICE
		return true
	}
	return false
}

func (c *call) describe(code int) string {
	c.raw(cuGetErrorName, uintptr(code), c.out(5))
	c.raw(cuGetErrorString, uintptr(code), c.out(6))
	if c.outs[5] == 0 {
		return fmt.Sprintf("CUDA error %d", code)
	}
	return fmt.Sprintf("%s (%s)", cString(uintptr(c.outs[6])), cString(uintptr(c.outs[5])))
}
