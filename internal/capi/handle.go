package capi

import (
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/fault"
)

// A handle stands for a Go object until Python releases it. None is used twice, so a stale one is an error.
type handle uint64

type object struct {
	value any
	close func()
}

var (
	objects    sync.Map
	lastHandle atomic.Uint64
)

// keep returns a handle to value. Close, which may be nil, runs at its release, and may find value still in use.
func keep(value any, close func()) handle {
	h := handle(lastHandle.Add(1))
	objects.Store(h, object{value, close})
	return h
}

// An ownedHandle reaches Python as a Handle, which releases it even if Ctrl-C has the reply dropped.
type ownedHandle struct {
	ID handle `json:"$handle"`
}

func owned(value any, close func()) ownedHandle { return ownedHandle{keep(value, close)} }

func release(h handle) {
	if o, ok := objects.LoadAndDelete(h); ok && o.(object).close != nil {
		o.(object).close()
	}
}

// Release gives up a handle. A second release does nothing. Python's finalizers call it, and they cannot raise an
// exception, so a panic is only printed.
func Release(h uint64) {
	fault.Log(func() { release(handle(h)) })
}

func lookup[T any](h handle) (value T, err error) {
	o, _ := objects.Load(h)
	kept, _ := o.(object)
	value, ok := kept.value.(T)
	if !ok {
		return value, fmt.Errorf("the object was %w", device.ErrReleased)
	}
	return value, nil
}

// A ref is an argument that is the handle of a T. Null leaves v at zero.
type ref[T any] struct{ v T }

func (r *ref[T]) UnmarshalJSON(text []byte) error {
	var h *handle
	err := json.Unmarshal(text, &h)
	if err == nil && h != nil {
		r.v, err = lookup[T](*h)
	}
	return err
}

// A deviceName is an argument that names a device. Devices stay open for the life of the process.
type deviceName string

var devices struct {
	sync.Mutex
	open map[deviceName]*device.Device
}

func (name deviceName) open() (*device.Device, error) {
	devices.Lock()
	defer devices.Unlock()
	if dev := devices.open[name]; dev != nil {
		return dev, nil
	}
	dev, err := device.Open(string(name))
	if err != nil {
		return nil, err
	}
	if devices.open == nil {
		devices.open = map[deviceName]*device.Device{}
	}
	devices.open[name] = dev
	return dev, nil
}

func init() {
	quick("device.open", func(_ request, a struct{ Device deviceName }) (any, error) {
		dev, err := a.Device.open()
		if err != nil {
			return nil, err
		}
		var fallback string
		if err := dev.Fallback(); err != nil {
			fallback = err.Error()
		}
		return struct {
			device.Info
			Fallback string `json:"fallback"`
		}{dev.Info(), fallback}, nil
	})
	quick("device.list", func(request, struct{}) (any, error) {
		gpus, _ := device.GPUs()
		return append([]device.Info{device.CPU().Info()}, gpus...), nil
	})
	// Its reply, like any other, returns loans.
	quick("nothing", func(request, struct{}) (any, error) { return nil, nil })
	// For the tests of leaks.
	quick("objects", func(request, struct{}) (any, error) {
		n := 0
		for range objects.Range {
			n++
		}
		return n, nil
	})
}
