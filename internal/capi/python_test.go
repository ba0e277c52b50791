package capi_test

// This file stands in for python/photonflow/_native.py, so that the race detector sees what Python's threads do.

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/capi"
	"github.com/photonflow/photonflow/internal/cuda"
	"github.com/photonflow/photonflow/internal/raw"
)

// patience is the deadline of whatever should happen at once.
const patience = time.Minute

// args are the arguments of an operation. A value of type pyArray goes as an array.
type args map[string]any

// A pyArray is memory that Python lends. It is on Go's heap, where the race detector watches it.
type pyArray struct {
	bytes []byte
	dtype frame.DType
	shape []int
	input bool
}

// output lends values for an operation to write.
func output[T frame.Element](values []T, shape ...int) pyArray {
	a, err := frame.Of(values, shape...)
	if err != nil {
		panic(err)
	}
	return pyArray{bytes: raw.Bytes(values), dtype: a.DType(), shape: shape}
}

// input lends a copy of values, which is overwritten when the loan comes back, as if Python had freed it.
func input[T frame.Element](values []T, shape ...int) pyArray {
	a := output(slices.Clone(values), shape...)
	a.input = true
	return a
}

// A python is one interpreter. Its methods may be called from several goroutines.
type python struct {
	*testing.T
	mu       sync.Mutex
	loans    map[uint64]pyArray
	lastLoan uint64
}

// newPython wants every handle released, and every loan returned, by the end of the test.
func newPython(t *testing.T) *python {
	py := &python{T: t, loans: map[uint64]pyArray{}}
	before := call[int](py, "objects", nil)
	t.Cleanup(func() {
		if left := call[int](py, "objects", nil) - before; left != 0 || py.lent() != 0 {
			t.Errorf("%d objects and %d loans are left", left, py.lent())
		}
	})
	return py
}

func (py *python) lent() int {
	py.mu.Lock()
	defer py.mu.Unlock()
	return len(py.loans)
}

func (py *python) lend(a pyArray) args {
	py.mu.Lock()
	defer py.mu.Unlock()
	py.lastLoan++
	py.loans[py.lastLoan] = a
	return args{"loan": py.lastLoan, "address": addressOf(a.bytes), "dtype": a.dtype, "shape": a.shape}
}

func addressOf[T any](values []T) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(values))) }

func (py *python) takeBack(loan uint64) {
	py.mu.Lock()
	a, ok := py.loans[loan]
	delete(py.loans, loan)
	py.mu.Unlock()
	if !ok {
		py.Errorf("loan %d came back twice", loan)
	}
	if a.input {
		copy(a.bytes, slices.Repeat([]byte{0xEE}, len(a.bytes)))
	}
}

type pyReply struct {
	Value       json.RawMessage
	Error, Kind string
	Pending     uint64
	Returned    []uint64
}

// begin makes one call of the library. A slow operation may still be pending after it.
func (py *python) begin(name string, given args) (r pyReply) {
	plain, arrays := args{}, args{}
	for key, value := range given {
		if a, ok := value.(pyArray); ok {
			arrays[key] = py.lend(a)
		} else {
			plain[key] = value
		}
	}
	message, err := json.Marshal(args{"args": plain, "arrays": arrays})
	py.must(err)
	py.must(json.Unmarshal(capi.Call(name, message), &r))
	for _, loan := range r.Returned {
		py.takeBack(loan)
	}
	return r
}

// await waits for the end of a pending operation. To cancel is what Ctrl-C does.
func (py *python) await(r pyReply, cancel bool) pyReply {
	for deadline := time.Now().Add(patience); r.Pending != 0; {
		if time.Now().After(deadline) {
			py.Fatal("an operation does not end")
		}
		r = py.begin("wait", args{"task": r.Pending, "cancel": cancel})
	}
	return r
}

// try runs an operation to its end.
func try[T any](py *python, name string, given args) (value T, err error) {
	r := py.await(py.begin(name, given), false)
	if r.Error != "" {
		return value, fmt.Errorf("%s: %s", name, r.Error)
	}
	err = json.Unmarshal(r.Value, &value)
	return value, err
}

func call[T any](py *python, name string, given args) T {
	py.Helper()
	value, err := try[T](py, name, given)
	py.must(err)
	return value
}

func (py *python) do(name string, given args) {
	py.Helper()
	call[any](py, name, given)
}

// must ends the goroutine that calls it, which may be one of py.threads.
func (py *python) must(err error) {
	py.Helper()
	if err != nil {
		py.Fatal(err)
	}
}

// wantError looks for a pattern in the first line of err, and so not in the stack of a panic.
func (py *python) wantError(err error, pattern string) {
	py.Helper()
	line, _, _ := strings.Cut(fmt.Sprint(err), "\n")
	if !regexp.MustCompile(pattern).MatchString(line) {
		py.Errorf("want an error with %q, got %v", pattern, err)
	}
}

func (py *python) wantReleased(err error) {
	py.Helper()
	py.wantError(err, "used after its release|closed")
}

func (r pyReply) err() error {
	if r.Error == "" {
		return nil
	}
	return errors.New(r.Error)
}

// threads runs n goroutines at once, and waits for them.
func (py *python) threads(n int, run func(thread int)) {
	var wg sync.WaitGroup
	for thread := range n {
		wg.Go(func() { run(thread) })
	}
	wg.Wait()
}

// A pyHandle comes as {"$handle": id}, and goes back as id.
type pyHandle struct {
	ID uint64 `json:"$handle"`
}

func (h pyHandle) MarshalJSON() ([]byte, error) { return json.Marshal(h.ID) }

func (h pyHandle) release() { capi.Release(h.ID) }

// A goArray is memory that the library gives.
type goArray struct {
	Handle  uint64 `json:"$array"`
	Address uintptr
	Shape   []int
}

// take copies an array's values, and releases it.
func take[T frame.Element](a goArray) []T {
	defer capi.Release(a.Handle)
	n := 1
	for _, length := range a.Shape {
		n *= length
	}
	if n == 0 {
		return nil
	}
	return slices.Clone(unsafe.Slice((*T)(cuda.Pointer(a.Address)), n))
}

// untilReleased repeats step on several threads, and meanwhile calls release, as Python's close may at any time.
// Each thread must then get an error that says so.
func (py *python) untilReleased(release func(), step func() error) {
	const threads = 3
	var running sync.WaitGroup
	running.Add(threads)
	py.threads(threads+1, func(thread int) {
		if thread == threads {
			running.Wait()
			release()
			return
		}
		started := sync.OnceFunc(running.Done)
		defer started()
		err := step()
		if err != nil {
			py.Errorf("before the release: %v", err)
		}
		started()
		for deadline := time.Now().Add(patience); err == nil && time.Now().Before(deadline); {
			err = step()
		}
		py.wantReleased(err)
	})
}
