package tesseract

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"

	"github.com/photonflow/photonflow/frame"
)

// Local returns a client that calls the operation in this process, with the same validation and errors and no
// encoding. Inputs that are on the server's device are read where they lie, and results stay where the operation
// put them. Closing the client leaves the server open.
func (s *Server) Local() *Client { return newClient(localPeer{s.core}, nil) }

type localPeer struct{ core *core }

func (localPeer) close() error { return nil }

func (p localPeer) call(ctx context.Context, route string, body map[string]any) (*Result, error) {
	tree, release, err := p.run(ctx, route, body)
	if err == nil {
		return &Result{Values: tree, done: release}, nil
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	status, _, text := errorBody(err)
	return nil, newStatusError(status, text)
}

func (p localPeer) run(ctx context.Context, route string, body object) (object, func(), error) {
	if _, ok := p.core.endpoints[route]; !ok {
		return nil, nil, &refusal{http.StatusNotFound, p.core.name + " has no " + route}
	}
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	stream, err := await(ctx, p.core, p.core.turns)
	if err != nil {
		return nil, nil, unavailable(err)
	}
	defer func() { p.core.turns <- stream }()
	return p.core.run(ctx, stream, route, body, nil)
}

// decodePlain makes an array of a Go number or slice, as if it had been sent.
func (k *core) decodePlain(v any, want frame.DType) (frame.Array, error) {
	text, err := json.Marshal(v)
	if err != nil {
		return frame.Array{}, violated("array_non_numeric", "%v", err)
	}
	m, err := k.codec.Parse(bytes.NewReader(text), int64(len(text)))
	if err != nil {
		return frame.Array{}, err
	}
	defer m.Release()
	return m.Array(m.Root, want)
}
