package cuda

import (
	"math"
	"time"
)

var (
	cuStreamCreate             = declare("cuStreamCreate")
	cuStreamCreateWithPriority = declare("cuStreamCreateWithPriority")
	cuStreamDestroy            = declare("cuStreamDestroy_v2")
	cuStreamSynchronize        = declare("cuStreamSynchronize")
	cuStreamWaitEvent          = declare("cuStreamWaitEvent")
	cuEventCreate              = declare("cuEventCreate")
	cuEventDestroy             = declare("cuEventDestroy_v2")
	cuEventRecord              = declare("cuEventRecord")
	cuEventQuery               = declare("cuEventQuery")
	cuEventSynchronize         = declare("cuEventSynchronize")
	cuEventElapsedTime         = declare("cuEventElapsedTime")
)

// EventDisableTiming is the flag for an event that only orders work.
const EventDisableTiming = 2

const nonBlocking = 1

// NewStream makes a stream that does not wait for the default one.
func (x *Context) NewStream() (uintptr, error) { return x.get(cuStreamCreate, nonBlocking) }

// NewPriorityStream is NewStream with priority -1; a lower number is more urgent, and the default is 0.
func (x *Context) NewPriorityStream() (uintptr, error) {
	return x.get(cuStreamCreateWithPriority, nonBlocking, ^uintptr(0))
}

// DestroyStream undoes NewStream. Queued work still runs.
func (x *Context) DestroyStream(s uintptr) error { return x.do(cuStreamDestroy, s) }

// SynchronizeStream waits for the work queued on s.
func (x *Context) SynchronizeStream(s uintptr) error { return x.do(cuStreamSynchronize, s) }

// WaitEvent makes later work on s wait for e's latest record.
func (x *Context) WaitEvent(s, e uintptr) error { return x.do(cuStreamWaitEvent, s, e, 0) }

// NewEvent makes an event.
func (x *Context) NewEvent(flags uintptr) (uintptr, error) { return x.get(cuEventCreate, flags) }

// DestroyEvent undoes NewEvent.
func (x *Context) DestroyEvent(e uintptr) error { return x.do(cuEventDestroy, e) }

// Record makes e stand for the work now queued on s.
func (x *Context) Record(e, s uintptr) error { return x.do(cuEventRecord, e, s) }

// SynchronizeEvent waits for e.
func (x *Context) SynchronizeEvent(e uintptr) error { return x.do(cuEventSynchronize, e) }

// QueryEvent reports whether e's work is done.
func (x *Context) QueryEvent(e uintptr) (bool, error) {
	c := newCall(x)
	defer c.end()
	code := c.raw(cuEventQuery, e)
	if code == codeNotReady {
		return false, nil
	}
	return code == 0, c.check(cuEventQuery, code)
}

// Elapsed returns the time between two finished events that keep time.
func (x *Context) Elapsed(start, end uintptr) (time.Duration, error) {
	ms, err := x.get(cuEventElapsedTime, start, end)
	return time.Duration(float64(math.Float32frombits(uint32(ms))) * 1e6), err
}
