package tesseract

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/wire"
)

const maxWaiting = 1024

var (
	errBusy         = errors.New("too many calls are waiting")
	errServerClosed = errors.New("the server is closed")
)

// core runs an operation's calls, whether they come over HTTP or from this process.
type core struct {
	name, description string
	in, out           schema
	endpoints         map[string]endpoint
	options           ServerOptions
	dev               *device.Device
	codec             *wire.Codec

	// A call holds a turn while it is computed and encoded. A turn is a stream, or nil on the CPU.
	turns   chan *device.Stream
	waiting atomic.Int64
	closing chan struct{}
	once    sync.Once
}

// await takes a turn or a lane from those that are free.
func await[T any](ctx context.Context, k *core, free <-chan T) (none T, err error) {
	if err := k.health(); err != nil {
		return none, err
	}
	defer k.waiting.Add(-1)
	if k.waiting.Add(1) > maxWaiting {
		return none, errBusy
	}
	select {
	case got := <-free:
		return got, nil
	case <-k.closing:
		return none, errServerClosed
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// health returns why no call can succeed.
func (k *core) health() error {
	select {
	case <-k.closing:
		return errServerClosed
	default:
		return k.dev.Err()
	}
}

// run validates a request and computes its response, whose arrays are complete and valid until release. The
// request's arrays have been read by then, so the client may be answered.
func (k *core) run(ctx context.Context, stream *device.Stream, route string, request any, m *wire.Message) (tree object, release func(), err error) {
	c := &Call{ctx: ctx, core: k, stream: stream}
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the operation panicked: %v", p)
			k.options.Logger.Error("the operation panicked", "operation", k.name, "route", route, "panic", fmt.Sprint(p), "stack", string(debug.Stack()))
		} else if err != nil && ctx.Err() == nil && statusOf(err) >= 500 {
			k.options.Logger.Error("the call failed", "operation", k.name, "route", route, "error", err)
		}
		// Even after a failure, queued work may be using the memory.
		if stream != nil {
			if fault := stream.Synchronize(); fault != nil && err == nil {
				err = fault
				k.options.Logger.Error("the GPU failed", "operation", k.name, "route", route, "error", err)
			}
		}
		releaseAll(c.inputs)
		if release = func() { releaseAll(c.owned) }; err != nil {
			release()
			tree, release = nil, nil
		}
	}()

	e := k.endpoints[route]
	b := &binder{Call: c, message: m, abstract: route == "abstract_eval", arrays: Arrays{}}
	body, ok := b.object(bodyLoc, request, func(key string) bool { return slices.Contains(e.keys, key) })
	for _, key := range e.keys {
		if _, given := body[key]; ok && !given {
			b.missing(within(bodyLoc, key))
		}
	}
	in := reflect.New(k.in.typ)
	if inputs, given := body["inputs"]; given {
		b.bindStruct(k.in.field, in.Elem(), inputs, inputsLoc)
	}
	if err := b.err(); err != nil {
		return nil, nil, err
	}
	if tree, err = e.run(b, in.Interface(), body); err == nil {
		c.dropScratch(tree)
	}
	return tree, nil, err
}

// output returns a in memory that outlives the inputs and, on a GPU, that can be shared with the client.
func (c *Call) output(_ *field, a frame.Array) (frame.Array, error) {
	if err := a.Err(); err != nil {
		return a, err
	}
	if slices.ContainsFunc(c.owned, sameMemory(a)) {
		return a, nil
	}
	if err := a.Retain(); err != nil {
		return a, err
	}
	if !a.OnGPU() && !slices.ContainsFunc(c.inputs, sameMemory(a)) {
		return c.own(a, nil)
	}
	c.inputs = append(c.inputs, a)
	b, err := c.own(c.core.codec.New(a.DType(), a.Shape()...))
	if err != nil {
		return b, err
	}
	if c.stream == nil {
		return b, device.Copy(b.Buffer(), b.Offset(), a.Buffer(), a.Offset(), a.ByteSize())
	}
	if err := c.stream.After(a.Buffer().Ready()); err != nil {
		return b, err
	}
	return b, c.stream.Copy(b.Buffer(), b.Offset(), a.Buffer(), a.Offset(), a.ByteSize())
}

// dropScratch lets the arrays that are not in the response go with the inputs.
func (c *Call) dropScratch(tree object) {
	var outputs, kept []frame.Array
	eachLeaf(tree, "", func(_ string, v any) {
		if a, ok := v.(frame.Array); ok {
			outputs = append(outputs, a)
		}
	})
	for _, a := range c.owned {
		if slices.ContainsFunc(outputs, sameMemory(a)) {
			kept = append(kept, a)
		} else {
			c.inputs = append(c.inputs, a)
		}
	}
	c.owned = kept
}

func sameMemory(a frame.Array) func(frame.Array) bool {
	return func(b frame.Array) bool { return a.Buffer() == b.Buffer() }
}

func releaseAll(arrays []frame.Array) {
	for _, a := range arrays {
		a.Release()
	}
}
