// Package capi is the library as Python sees it: named operations that take and return JSON, over handles to Go
// objects and descriptions of arrays. lib/ puts a C face on it, and python/photonflow/_native.py is its other end.
//
// Go never calls Python, which could deadlock on the GIL or run after the interpreter has gone. Instead each reply
// lists the lent arrays that Go has finished with.
package capi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/fault"
	"github.com/photonflow/photonflow/internal/memory"
	"github.com/photonflow/photonflow/internal/setting"
)

// A request is one call of an operation.
type request struct {
	context.Context
	// arrays are the array arguments, by name. They are released after the call: Retain one to keep it.
	arrays map[string]frame.Array
}

type operation struct {
	run  func(r request, args json.RawMessage) (any, error)
	slow bool
}

// The library has a Go runtime to itself, whose collector it may set.
func init() { memory.KeepWithinLimits() }

var operations = map[string]operation{}

// quick adds an operation that ends soon whatever it is given.
func quick[A any](name string, run func(request, A) (any, error)) {
	operations[name] = operation{run: func(r request, text json.RawMessage) (any, error) {
		var args A
		if err := json.Unmarshal(text, &args); err != nil {
			return nil, err
		}
		return run(r, args)
	}}
}

// slow adds an operation that may take long, and ends soon after its context does. It runs beside the caller, who
// comes back to Python now and then, so that Ctrl-C is seen.
func slow[A any](name string, run func(request, A) (any, error)) {
	quick(name, run)
	operations[name] = operation{operations[name].run, true}
}

type reply struct {
	Value    any      `json:"value"`
	Error    string   `json:"error,omitempty"`
	Kind     string   `json:"kind,omitempty"`
	Pending  handle   `json:"pending,omitempty"`
	Returned []uint64 `json:"returned,omitempty"`
}

// errorKinds choose Python's exception.
var errorKinds = []struct {
	cause error
	kind  string
}{
	{fs.ErrNotExist, "not_found"}, {fs.ErrExist, "exists"}, {fs.ErrPermission, "permission"},
	{device.ErrOutOfMemory, "memory"}, {context.Canceled, "canceled"}, {setting.ErrUsage, "usage"},
}

func replyOf(value any, err error) reply {
	if err == nil {
		return reply{Value: value}
	}
	for _, k := range errorKinds {
		if errors.Is(err, k.cause) {
			return reply{Error: setting.Keywords(err), Kind: k.kind}
		}
	}
	return reply{Error: setting.Keywords(err)}
}

// guarded turns a panic, which would take the interpreter down, into an error.
func guarded(run func() (any, error)) (r reply) {
	if err := fault.Try(func() { r = replyOf(run()) }); err != nil {
		return reply{Error: err.Error()}
	}
	return r
}

// Call runs an operation. The message has its arguments and its arrays; the result is a reply.
func Call(name string, message []byte) []byte {
	var r reply
	if err := fault.Try(func() { r = dispatch(name, message) }); err != nil {
		r = reply{Error: err.Error()}
	}
	r.Returned = loans.takeReturned()
	var text []byte
	err := fault.Catch(func() (err error) { // a value's own MarshalJSON may panic
		text, err = json.Marshal(r)
		return err
	})
	if err != nil {
		text, _ = json.Marshal(reply{Error: name + ": " + err.Error(), Returned: r.Returned})
	}
	return text
}

func dispatch(name string, message []byte) reply {
	var m struct {
		Args   json.RawMessage
		Arrays map[string]lentArray
	}
	if err := json.Unmarshal(message, &m); err != nil {
		return replyOf(nil, err)
	}
	op := operations[name]
	// This is the caller's thread, which matters: CUDA's stream 2 is another stream on each.
	arrays, giveBack, err := borrowAll(m.Arrays)
	run := func(ctx context.Context) reply {
		return guarded(func() (any, error) {
			defer giveBack()
			if err != nil {
				return nil, err
			}
			if op.run == nil {
				return nil, fmt.Errorf("the library has no operation %q; reinstall photonflow", name)
			}
			return op.run(request{ctx, arrays}, m.Args)
		})
	}
	if !op.slow {
		r := run(context.Background())
		if w, ok := r.Value.(waited); ok {
			return reply(w)
		}
		return r
	}
	ctx, cancel := context.WithCancel(context.Background())
	t := &task{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(t.done)
		defer cancel()
		t.reply = run(ctx)
	}()
	return t.wait()
}

// A task is a slow operation under way.
type task struct {
	cancel func()
	done   chan struct{}
	reply  reply
	handle handle
}

// waited is the reply of a task, which "wait" passes on as its own.
type waited reply

func (t *task) wait() reply {
	select {
	case <-t.done:
		release(t.handle)
		return t.reply
	case <-time.After(50 * time.Millisecond):
		if t.handle == 0 {
			t.handle = keep(t, nil)
		}
		return reply{Pending: t.handle}
	}
}

func init() {
	quick("wait", func(_ request, a struct {
		Task   ref[*task]
		Cancel bool
	}) (any, error) {
		if a.Cancel {
			a.Task.v.cancel()
		}
		return waited(a.Task.v.wait()), nil
	})
}
