package page

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/photonflow/photonflow/internal/guard"
)

// Server is the page of one Engine.
type Server struct {
	engine Engine
	policy guard.Policy
}

// New returns the page of engine, for those whom policy admits.
func New(engine Engine, policy guard.Policy) *Server { return &Server{engine: engine, policy: policy} }

// Serve answers on l, which comes from the policy's Listen and which it closes, until ctx ends.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	return s.policy.Serve(ctx, l, http.NotFoundHandler(), 10*time.Second, time.Second)
}
