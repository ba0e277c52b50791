package capi

// This file adds operations that panic, for the tests of package capi_test.

import "github.com/photonflow/photonflow/internal/parallel"

func explode() { panic("boom") }

// An explosive panics when it is put in a reply.
type explosive struct{}

func (explosive) MarshalJSON() ([]byte, error) {
	explode()
	return nil, nil
}

func init() {
	panics := func(request, struct{}) (any, error) {
		explode()
		return nil, nil
	}
	quick("test.quick", panics)
	slow("test.slow", panics)
	slow("test.worker", func(request, struct{}) (any, error) {
		helped := make(chan struct{})
		parallel.For(2, 2, func(worker, _ int) {
			if worker == 0 { // the operation's own goroutine leaves the other job to a helper
				<-helped
				return
			}
			close(helped)
			explode()
		})
		return nil, nil
	})
	quick("test.reply", func(request, struct{}) (any, error) { return explosive{}, nil })
	quick("test.handle", func(request, struct{}) (any, error) {
		return owned(nil, func() { panic("this test means to panic") }), nil
	})
}
