package tesseract

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/wire"
)

// binrefFrom is the size of a message's arrays from which files are faster than base64.
const binrefFrom = 1 << 20

// A remote is a server in another process.
type remote struct {
	opt             ClientOptions
	link            *link
	codec           *wire.Codec
	inputs, outputs *wire.Dir // nil if not known
	child           *process  // nil unless Start began the server
	can             abilities
	ipc             bool

	// What earlier calls have shown, for a client that chooses its encoding.
	largeResults, binrefWorks, binrefFails atomic.Bool
}

// A plan is how the arrays of one call travel through the host each way, and whether those on a GPU avoid it.
type plan struct {
	in, out wire.Encoding
	ipc     bool
}

func (p plan) fastest() wire.Encoding {
	switch {
	case p.ipc:
		return wire.CUDAIPC
	case p.out == wire.Binref:
		return wire.Binref
	}
	return p.in
}

func (r *remote) plan(inputFiles, outputFiles bool) plan {
	p := plan{wire.Base64, wire.Base64, r.ipc}
	if r.opt.Encoding == string(wire.JSON) {
		p.in = wire.JSON
	}
	if p.in == wire.JSON || !r.can.writes(wire.Base64) {
		p.out = wire.JSON
	}
	if inputFiles && r.inputs != nil {
		p.in = wire.Binref
	}
	if outputFiles && r.outputs != nil && r.can.writes(wire.Binref) {
		p.out = wire.Binref
	}
	return p
}

// hostBytes returns the size of the arrays of a tree that cannot go as cuda_ipc.
func (r *remote) hostBytes(tree any) (n int) {
	switch tree := tree.(type) {
	case frame.Array:
		if tree.Err() == nil && (!r.ipc || !tree.OnGPU()) {
			n = tree.ByteSize()
		}
	case map[string]any:
		for _, v := range tree {
			n += r.hostBytes(v)
		}
	case []any:
		for _, v := range tree {
			n += r.hostBytes(v)
		}
	}
	return n
}

func (r *remote) call(ctx context.Context, route string, body map[string]any) (*Result, error) {
	result, err := r.try(ctx, route, body)
	if err == nil {
		return result, nil
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	} else if r.child != nil && isBrokenConnection(err) {
		err = r.child.explain(err)
	}
	return nil, fmt.Errorf("tesseract %s: %s: %w", r.link.name, route, err)
}

func isBrokenConnection(err error) bool {
	_, unanswered := errors.AsType[connectionError](err)
	_, cut := errors.AsType[*net.OpError](err)
	return unanswered || cut || errors.Is(err, io.ErrUnexpectedEOF)
}

func (r *remote) try(ctx context.Context, route string, body map[string]any) (*Result, error) {
	if r.can.Paths["/"+route] == nil {
		return nil, &StatusError{http.StatusNotFound, "the operation does not have it"}
	}
	if r.opt.Encoding != "" {
		files := r.opt.Encoding == string(wire.Binref)
		return r.exchange(ctx, route, body, r.plan(files, files))
	}
	plain, large := r.plan(false, false), r.hostBytes(body) >= binrefFrom
	best := r.plan(large, large || r.largeResults.Load())
	if best == plain || r.binrefFails.Load() {
		return r.exchange(ctx, route, body, plain)
	}
	result, err := r.exchange(ctx, route, body, best)
	_, refused := errors.AsType[*StatusError](err)
	if err == nil && large {
		r.binrefWorks.Store(true)
	}
	if err == nil || ctx.Err() != nil || isBrokenConnection(err) || refused && r.binrefWorks.Load() {
		return result, err
	}
	// The directories may be full, or not the server's.
	result, err = r.exchange(ctx, route, body, plain)
	if err == nil && !r.binrefWorks.Load() {
		r.binrefFails.Store(true)
	}
	return result, err
}

func (r *remote) accept(p plan) string {
	accept := "application/" + outputFormat(p.out)
	if r.opt.LZ4 && p.out != wire.JSON {
		accept += "; compression=lz4"
	} else if r.can.Formats != nil {
		accept += "; compression=none"
	}
	if p.ipc {
		accept += "; gpu_transport=cuda_ipc"
	}
	return accept
}

// exchange is one request and its reply.
func (r *remote) exchange(ctx context.Context, route string, tree map[string]any, p plan) (*Result, error) {
	body, err := r.codec.Encode(tree, wire.Format{Encoding: p.in, LZ4: r.opt.LZ4, IPC: p.ipc, Dir: r.inputs, Reuse: true})
	if err != nil {
		return nil, err
	}
	defer body.Release()
	resp, err := r.link.send(ctx, route, r.accept(p), body)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()

	d := &replyDecoder{remote: r, abstract: route == "abstract_eval", export: resp.Header.Get(wire.ExportsHeader)}
	values, err := d.read(resp, p)
	if err != nil {
		d.release()
		return nil, fmt.Errorf("reading the reply: %w", err)
	}
	if !d.borrows {
		d.acknowledge()
	}
	if !d.abstract {
		r.largeResults.Store(d.hostBytes >= binrefFrom)
	}
	return &Result{Values: values, Encoding: string(p.fastest()), done: d.release}, nil
}

// A replyDecoder turns the envelopes of one reply into arrays on the client's device.
type replyDecoder struct {
	*remote
	message   *wire.Message
	abstract  bool
	export    string
	arrays    []frame.Array
	borrows   bool
	hostBytes int
}

func (d *replyDecoder) read(resp *http.Response, p plan) (_ map[string]any, err error) {
	if d.message, err = d.codec.Parse(resp.Body, resp.ContentLength); err != nil {
		return nil, err
	}
	defer d.message.Release()
	d.message.IPC = p.ipc
	if p.out == wire.Binref {
		d.message.Dir, d.message.Consume = d.outputs, true
	}
	root, err := d.decode(d.message.Root)
	values, ok := root.(map[string]any)
	if err == nil && !ok {
		err = errors.New("it is not an object of outputs")
	}
	return values, err
}

func (d *replyDecoder) decode(tree any) (_ any, err error) {
	switch tree := tree.(type) {
	case map[string]any:
		if tree["shape"] != nil && tree["dtype"] != nil && (d.abstract || tree["data"] != nil) {
			return d.array(tree)
		}
		for key, v := range tree {
			if tree[key], err = d.decode(v); err != nil {
				return nil, wire.At(err, key)
			}
		}
	case []any:
		for i, v := range tree {
			if tree[i], err = d.decode(v); err != nil {
				return nil, wire.At(err, i)
			}
		}
	}
	return tree, nil
}

func (d *replyDecoder) array(envelope map[string]any) (frame.Array, error) {
	if d.abstract {
		a, _, err := wire.Describe(envelope)
		return a, err
	}
	sent, err := d.message.Array(envelope, 0)
	if err != nil {
		return sent, err
	}
	defer sent.Release()
	var a frame.Array
	switch {
	case !sent.OnGPU():
		d.hostBytes += sent.ByteSize()
		a, err = d.codec.ToDevice(sent, nil)
	case d.opt.Borrow:
		a, err, d.borrows = sent, sent.Retain(), true
	default:
		if a, err = d.codec.New(sent.DType(), sent.Shape()...); err == nil {
			d.arrays = append(d.arrays, a)
			return a, device.Copy(a.Buffer(), a.Offset(), sent.Buffer(), sent.Offset(), sent.ByteSize())
		}
	}
	if err == nil {
		d.arrays = append(d.arrays, a)
	}
	return a, err
}

func (d *replyDecoder) acknowledge() {
	d.link.acknowledge(d.export)
	d.export = ""
}

func (d *replyDecoder) release() {
	for _, a := range d.arrays {
		a.Release()
	}
	d.acknowledge()
}

func (r *remote) close() error {
	// The mappings go first: CUDA does not let a server free memory that another process has open.
	r.codec.Close()
	r.link.close()
	err := errors.Join(r.inputs.Close(), r.outputs.Close())
	if r.child != nil {
		err = errors.Join(err, r.child.stop())
	}
	return err
}
