package tesseract

import (
	"context"
	"errors"
	"net"
	"net/http"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/stage"
)

type core struct {
	dev     *device.Device
	options ServerOptions
	pool    *stage.Pool
}

// Server serves one operation on one device.
type Server struct{ core *core }

// NewServer checks op's structs and returns its server. The caller closes it, and then dev.
func NewServer[In, Out any](dev *device.Device, op Operation[In, Out], options ServerOptions) (*Server, error) {
	return nil, errors.Join(options.fill(0), errors.ErrUnsupported)
}

// Listen opens a TCP address for Serve. It refuses one beyond loopback without a Token or Insecure.
func (s *Server) Listen(address string) (net.Listener, error) { return nil, errors.ErrUnsupported }

// Serve answers on l until ctx ends, lets the calls in progress finish, and returns nil if they did.
func (s *Server) Serve(ctx context.Context, l net.Listener) error { return errors.ErrUnsupported }

// ServeHTTP answers one request.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {}

// Close frees the server's memory and removes its binref files.
func (s *Server) Close() error { return nil }
