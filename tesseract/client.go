package tesseract

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/wire"
)

// ClientOptions are the settings of Dial and Start. The zero value sends base64 and puts results on the host.
type ClientOptions struct {
	// Device is where the arrays of a result are put; nil is the host. Inputs may be anywhere.
	Device *device.Device
	// Encoding is "json", "base64", "binref" or "cuda_ipc", and it is an error if the server cannot use it. Left
	// empty it is the fastest that works: cuda_ipc if Device is a GPU that the server shares, else base64, with
	// binref from 1 MiB if the server's directories are known.
	Encoding string
	// Borrow leaves the results of cuda_ipc in the server's memory, which saves a copy. Do not write to them, and
	// release them soon: a server takes them back after five minutes, without a word.
	Borrow bool
	// LZ4 compresses base64 and binref, both ways. It pays on a slow link only.
	LZ4 bool
	// InputPath and OutputPath are the server's two directories for binref, as this process sees them. With only one,
	// arrays go the other way as base64. The client removes the files that it has read from OutputPath.
	InputPath, OutputPath string
	// Token is sent as a bearer token.
	Token string
	// MaxReplyBytes bounds a reply, and its arrays together. The default is 4 GiB.
	MaxReplyBytes int
}

func (o ClientOptions) check() error {
	switch encoding := wire.Encoding(o.Encoding); {
	case !slices.Contains([]wire.Encoding{"", wire.JSON, wire.Base64, wire.Binref, wire.CUDAIPC}, encoding):
		return fmt.Errorf("tesseract: encoding %q: want json, base64, binref or cuda_ipc", encoding)
	case encoding == wire.CUDAIPC && !o.wantsIPC():
		return errors.New("tesseract: cuda_ipc needs a GPU as the client's device")
	case encoding == wire.JSON && o.LZ4:
		return errors.New("tesseract: lz4 needs base64 or binref, not json")
	case o.MaxReplyBytes < 0:
		return errors.New("tesseract: MaxReplyBytes is negative")
	}
	return nil
}

func (o ClientOptions) wantsIPC() bool {
	return o.Device != nil && o.Device.IsGPU() && (o.Encoding == "" || o.Encoding == string(wire.CUDAIPC))
}

// Client calls a Tesseract, from any number of goroutines.
//
// Inputs are a tree of map[string]any and []any, whose leaves are frame.Array or anything that encoding/json can
// write. A call only reads them, and they must not change until it returns.
type Client struct {
	peer peer

	mu       sync.Mutex
	closed   bool
	calls    sync.WaitGroup
	ending   context.Context
	end      context.CancelFunc
	fallback error
}

// A peer is a server, in this process or another.
type peer interface {
	call(ctx context.Context, route string, body map[string]any) (*Result, error)
	close() error
}

func newClient(p peer, fallback error) *Client {
	c := &Client{peer: p, fallback: fallback}
	c.ending, c.end = context.WithCancel(context.Background())
	return c
}

// Fallback returns why a client on a GPU chose to copy arrays through the host, and otherwise nil.
func (c *Client) Fallback() error { return c.fallback }

// Apply runs the operation.
func (c *Client) Apply(ctx context.Context, inputs map[string]any) (*Result, error) {
	return c.call(ctx, "apply", inputs, map[string]any{})
}

// AbstractEval returns the outputs with abstract arrays. It needs only the type and shape of an input array.
func (c *Client) AbstractEval(ctx context.Context, inputs map[string]any) (*Result, error) {
	return c.call(ctx, "abstract_eval", inputs, map[string]any{})
}

// JVP returns the derivatives of some outputs along tangents of the inputs. Both are named by path.
func (c *Client) JVP(ctx context.Context, inputs map[string]any, tangents map[string]frame.Array, outputs []string) (*Result, error) {
	return c.call(ctx, "jacobian_vector_product", inputs, map[string]any{
		"jvp_inputs": anyList(slices.Sorted(maps.Keys(tangents))), "jvp_outputs": anyList(outputs), "tangent_vector": arrayTree(tangents),
	})
}

// VJP pulls cotangents of the outputs back to the inputs in wrt. Both are named by path.
func (c *Client) VJP(ctx context.Context, inputs map[string]any, cotangents map[string]frame.Array, wrt []string) (*Result, error) {
	return c.call(ctx, "vector_jacobian_product", inputs, map[string]any{
		"vjp_inputs": anyList(wrt), "vjp_outputs": anyList(slices.Sorted(maps.Keys(cotangents))), "cotangent_vector": arrayTree(cotangents),
	})
}

// Jacobian returns the derivatives of some outputs with respect to the inputs in wrt, by output and then by input.
func (c *Client) Jacobian(ctx context.Context, inputs map[string]any, wrt, outputs []string) (*Result, error) {
	return c.call(ctx, "jacobian", inputs, map[string]any{"jac_inputs": anyList(wrt), "jac_outputs": anyList(outputs)})
}

func anyList[T any](items []T) []any {
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = item
	}
	return list
}

func arrayTree(arrays map[string]frame.Array) map[string]any {
	tree := make(map[string]any, len(arrays))
	for path, a := range arrays {
		tree[path] = a
	}
	return tree
}

var errClientClosed = errors.New("tesseract: the client is closed")

func (c *Client) call(ctx context.Context, route string, inputs, body map[string]any) (*Result, error) {
	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		return nil, errClientClosed
	}
	c.calls.Add(1)
	c.mu.Unlock()
	defer c.calls.Done()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.ending, cancel)()
	var err error
	if body["inputs"], err = prepareInputs(inputs, route == "abstract_eval", 0); err != nil {
		return nil, fmt.Errorf("tesseract: %w", err)
	}
	result, err := c.peer.call(ctx, route, body)
	if err != nil && c.ending.Err() != nil {
		err = errClientClosed
	}
	return result, err
}

// prepareInputs copies a tree into the plain form that a peer takes.
func prepareInputs(tree any, abstract bool, depth int) (_ any, err error) {
	const mostDepth = 100
	if depth > mostDepth {
		return nil, fmt.Errorf("the inputs are nested over %d deep", mostDepth)
	}
	switch tree := tree.(type) {
	case frame.Array:
		if abstract {
			return frame.Abstract(tree.DType(), tree.Shape()...)
		}
	case map[string]frame.Array:
		return prepareInputs(arrayTree(tree), abstract, depth)
	case Arrays:
		return prepareInputs(arrayTree(tree), abstract, depth)
	case []frame.Array:
		return prepareInputs(anyList(tree), abstract, depth)
	case map[string]any:
		object := make(map[string]any, len(tree))
		for key, v := range tree {
			if object[key], err = prepareInputs(v, abstract, depth+1); err != nil {
				return nil, err
			}
		}
		return object, nil
	case []any:
		list := make([]any, len(tree))
		for i, v := range tree {
			if list[i], err = prepareInputs(v, abstract, depth+1); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
	return tree, nil
}

// Close ends the calls in progress, tells the server which results are released, and stops a server that Start
// began. Release borrowed results first: they end with their server.
func (c *Client) Close() error {
	c.mu.Lock()
	closed := c.closed
	c.closed = true
	c.mu.Unlock()
	if closed {
		return nil
	}
	c.end()
	c.calls.Wait()
	return c.peer.close()
}
