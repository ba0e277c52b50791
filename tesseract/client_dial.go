package tesseract

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/wire"
)

// Dial asks the Tesseract at url what it can do, chooses an encoding, and returns its client. Ctx bounds only that.
// The client follows no redirect to another host, and uses no proxy for loopback.
func Dial(ctx context.Context, url string, opt ClientOptions) (*Client, error) {
	if err := opt.check(); err != nil {
		return nil, err
	}
	r, err := newRemote(url, opt)
	if err != nil {
		return nil, err
	}
	return r.connect(ctx)
}

func newRemote(url string, opt ClientOptions) (_ *remote, err error) {
	if opt.Encoding == string(wire.Binref) && opt.InputPath == "" && opt.OutputPath == "" {
		return nil, errors.New("tesseract: binref needs the server's input or output directory")
	}
	if opt.Device == nil {
		opt.Device = device.CPU()
	}
	r := &remote{opt: opt}
	if r.link, err = newLink(url, opt.Token); err != nil {
		return nil, fmt.Errorf("tesseract: %w", err)
	}
	if opt.InputPath != "" {
		r.inputs, err = wire.OpenDir(opt.InputPath, wire.DirOptions{})
	}
	if opt.OutputPath != "" && err == nil {
		r.outputs, err = wire.OpenDir(opt.OutputPath, wire.DirOptions{})
	}
	if err != nil {
		_ = r.inputs.Close()
		return nil, fmt.Errorf("tesseract: %w", err)
	}
	most := cmp.Or(opt.MaxReplyBytes, 4<<30)
	r.codec = wire.NewCodec(opt.Device, wire.Options{MaxBody: int64(most), MaxElements: most})
	return r, nil
}

// connect returns the client of r, or closes r.
func (r *remote) connect(ctx context.Context) (_ *Client, err error) {
	if r.child != nil {
		err = r.child.await(ctx, r.link.health)
	}
	var fallback error
	if err == nil {
		fallback, err = r.negotiate(ctx)
	}
	if err != nil {
		_ = r.close()
		return nil, fmt.Errorf("tesseract %s: %w", r.link.name, err)
	}
	return newClient(r, fallback), nil
}

// abilities are what a client needs of the OpenAPI document. Before version 1.13 it had none of the lists.
type abilities struct {
	Paths        map[string]json.RawMessage `json:"paths"`
	Formats      []string                   `json:"x-supported-output-formats"`
	Transports   []string                   `json:"x-supported-gpu-transports"`
	Compressions []string                   `json:"x-supported-compressions"`
}

func (a abilities) writes(e wire.Encoding) bool {
	return a.Formats == nil || slices.Contains(a.Formats, outputFormat(e))
}

func outputFormat(e wire.Encoding) string {
	if e == wire.JSON {
		return "json"
	}
	return "json+" + string(e)
}

func (r *remote) negotiate(ctx context.Context) (fallback, err error) {
	const mostDocument = 64 << 20
	resp, err := r.link.send(ctx, "openapi.json", "application/json", nil)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(io.LimitReader(resp.Body, mostDocument))
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, &r.can); err != nil || r.can.Paths["/apply"] == nil {
		return nil, errors.New("it is not a Tesseract: its openapi.json lists no /apply")
	}
	encoding := wire.Encoding(r.opt.Encoding)
	if r.opt.LZ4 && !slices.Contains(r.can.Compressions, "lz4") {
		return nil, errors.New("it does not offer lz4")
	}
	if (encoding == wire.JSON || encoding == wire.Base64 || encoding == wire.Binref && r.outputs != nil) && !r.can.writes(encoding) {
		return nil, fmt.Errorf("it does not offer %s, only %q", encoding, r.can.Formats)
	}
	if !r.opt.wantsIPC() {
		return nil, nil
	}
	if fallback = r.checkTransport(ctx); fallback == nil {
		r.ipc = true
	} else if encoding == wire.CUDAIPC || ctx.Err() != nil {
		return nil, fmt.Errorf("cannot use cuda_ipc: %w", fallback)
	}
	return fallback, nil
}

// checkTransport has the server read random bytes of GPU memory, and reads them back reversed from the server's.
func (r *remote) checkTransport(ctx context.Context) error {
	if !slices.Contains(r.can.Transports, string(wire.CUDAIPC)) {
		return errors.New("the server does not offer it")
	}
	sent := make([]byte, 256)
	_, _ = rand.Read(sent)
	probe, err := frame.Of(sent, len(sent))
	if err == nil {
		probe, err = r.codec.ToDevice(probe, nil)
	}
	if err != nil {
		return err
	}
	defer probe.Release()
	result, err := r.exchange(ctx, "check_gpu_transport", map[string]any{
		"gpu_transport": string(wire.CUDAIPC), "array": probe, "expected": base64.StdEncoding.EncodeToString(sent),
	}, plan{in: wire.Base64, out: wire.Base64, ipc: true})
	if status, ok := errors.AsType[*StatusError](err); ok && status.Status == http.StatusNotFound {
		return nil // the protocol trusts a server that offers cuda_ipc and has no check
	}
	if err != nil {
		return err
	}
	defer result.Release()
	if result.Values["ok"] != true {
		reason, _ := result.Values["reason"].(string)
		return fmt.Errorf("the server's check failed: %s", oneLine(reason))
	}
	back, err := result.Array("array")
	if err == nil {
		back, err = r.codec.ToHost(back)
	}
	if err != nil {
		return err
	}
	defer back.Release()
	if slices.Reverse(sent); !bytes.Equal(back.Bytes(), sent) {
		return errors.New("the server's GPU memory does not hold what it should")
	}
	return nil
}
