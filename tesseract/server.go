package tesseract

import (
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"runtime"
	"sync"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/guard"
	"github.com/photonflow/photonflow/internal/wire"
)

// Server serves one operation on one device. Besides the protocol's routes it has /docs, for people, and /metrics,
// for Prometheus.
type Server struct {
	core            *core
	policy          guard.Policy
	offer           offer
	document        []byte
	inputs, outputs *wire.Dir
	exports         *wire.Exports
	metrics         *metrics
	room            *room
	inUse           sync.RWMutex // read-locked by each call over HTTP, and locked for good by Close
}

// NewServer checks op's structs and returns its server. The caller closes it, and then dev.
func NewServer[In, Out any](dev *device.Device, op Operation[In, Out], options ServerOptions) (*Server, error) {
	if dev == nil || op.Name == "" || op.Apply == nil {
		return nil, errors.New("tesseract: a server needs a device, and an operation with a Name and an Apply")
	}
	k := &core{name: op.Name, description: op.Description, options: options, dev: dev, closing: make(chan struct{})}
	if err := k.options.fill(dev.Info().Memory); err != nil {
		return nil, fmt.Errorf("tesseract: %w", err)
	}
	var err error
	if k.in, err = newSchema(reflect.TypeFor[In](), false); err != nil {
		return nil, fmt.Errorf("tesseract: the inputs of %s: %w", op.Name, err)
	}
	if k.out, err = newSchema(reflect.TypeFor[Out](), true); err != nil {
		return nil, fmt.Errorf("tesseract: the outputs of %s: %w", op.Name, err)
	}
	if (op.JVP != nil || op.VJP != nil || op.Jacobian != nil) && min(len(k.in.differentiable), len(k.out.differentiable)) == 0 {
		return nil, fmt.Errorf("tesseract: %s has derivatives, and so needs a differentiable input and output", op.Name)
	}
	k.endpoints = endpointsOf(k, op)
	s := &Server{core: k, policy: guard.Policy{Token: options.Token, Insecure: options.Insecure}}
	if err := s.open(); err != nil {
		_ = s.free(len(k.turns))
		return nil, fmt.Errorf("tesseract: %w", err)
	}
	return s, nil
}

func (s *Server) open() (err error) {
	k, o := s.core, &s.core.options
	k.codec = wire.NewCodec(k.dev, wire.Options{MaxBody: int64(o.MaxCallBytes), MaxElements: o.MaxElements})
	s.exports = wire.NewExports(wire.ExportOptions{MaxBytes: int64(o.MaxExportBytes), MaxAge: o.Retention})
	s.metrics = newMetrics(s)
	s.offer = offer{Formats: []string{"json", "json+base64"}, Transports: []string{"none"}, Compressions: []string{"none", "lz4"}}
	if s.shares() {
		s.offer.Transports = append(s.offer.Transports, "cuda_ipc")
	}
	if o.InputPath != "" {
		if s.inputs, err = wire.OpenDir(o.InputPath, wire.DirOptions{}); err != nil {
			return fmt.Errorf("the input path: %w", err)
		}
	}
	if o.OutputPath != "" {
		if s.outputs, err = wire.OpenDir(o.OutputPath, wire.DirOptions{MaxAge: o.Retention, MaxBytes: int64(o.MaxOutputBytes)}); err != nil {
			return fmt.Errorf("the output path: %w", err)
		}
		s.offer.Formats = append(s.offer.Formats, "json+binref")
	}
	s.room = newRoom(o.MaxCalls)
	k.turns = make(chan *device.Stream, o.MaxCalls)
	for range o.MaxCalls {
		var stream *device.Stream
		if k.dev.IsGPU() {
			if stream, err = k.dev.NewStream(); err != nil {
				return err
			}
		}
		k.turns <- stream
	}
	s.document, err = k.openAPI(s.offer)
	return err
}

func (s *Server) shares() bool { return s.core.dev.IsGPU() && runtime.GOOS == "linux" }

// Listen opens a TCP address for Serve. It refuses one beyond loopback without a Token or Insecure.
func (s *Server) Listen(address string) (net.Listener, error) { return s.policy.Listen(address) }

// Serve answers on l until ctx ends, lets the calls in progress finish, and returns nil if they did. Their clients
// then have a second to read results on the GPU. It closes l, and refuses what Listen would.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	defer s.exports.Linger(time.Second)
	return s.policy.Serve(ctx, l, s, s.core.options.StallTimeout, s.core.options.DrainTimeout)
}

// Close refuses the calls that have not begun to compute, waits for the rest, and frees the server's memory, that lent
// to other processes included. Results of Local stay valid until their release.
func (s *Server) Close() (err error) {
	s.core.once.Do(func() {
		close(s.core.closing)
		s.inUse.Lock()
		err = s.free(cap(s.core.turns))
	})
	return err
}

func (s *Server) free(turns int) (err error) {
	for range turns {
		err = errors.Join(err, (<-s.core.turns).Close())
	}
	s.exports.Close()
	s.core.codec.Close()
	return errors.Join(err, s.inputs.Close(), s.outputs.Close())
}
