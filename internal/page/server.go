package page

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"path"
	"sync"
	"time"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/guard"
)

//go:embed static
var static embed.FS

const (
	stall   = 10 * time.Second // that a client has for each 256 KiB
	drain   = 2 * time.Second
	maxBody = 1 << 10

	securityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

// The system's table is not asked: that of Windows may call a script text/plain, which a browser then refuses.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
	"":      "text/plain; charset=utf-8",
}

// Server is the page of one Engine.
type Server struct {
	engine  Engine
	policy  guard.Policy
	routes  *http.ServeMux
	started time.Time
	history history

	status    turn
	lastKnown Status
	idle      idleClock

	feeds            map[string]*feed
	pixels, energies turn
	readers          chan struct{} // a place for each feed being sent
	control          sync.Mutex
}

// New returns the page of engine, for those whom policy admits.
func New(engine Engine, policy guard.Policy) *Server {
	s := &Server{
		engine: engine, policy: policy, routes: http.NewServeMux(), started: time.Now(),
		status: newTurn(), pixels: newTurn(), energies: newTurn(), readers: make(chan struct{}, maxReaders),
	}
	s.feeds = s.newFeeds()
	for pattern, h := range map[string]handler{
		"GET /":                 serveStatic,
		"GET /status":           s.serveStatus,
		"GET /history":          func(w http.ResponseWriter, _ *http.Request) error { return writeJSON(w, s.history.all()) },
		"GET /feed/{name}":      s.serveFeed,
		"GET /pixel":            s.servePixel,
		"GET /energy-image":     s.serveEnergyImage,
		"GET /spectrum.csv":     s.serveCSV,
		"POST /reset-sums":      s.button(engine.ResetSums),
		"POST /retake-pedestal": s.button(engine.RetakePedestal),
		"POST /cancel-retake":   s.button(engine.CancelRetake),
		"POST /n-sigma":         s.controlled(s.setNSigma),
	} {
		s.routes.Handle(pattern, h)
	}
	s.routes.Handle("GET /metrics", newMetrics(s))
	return s
}

// Serve answers on l, which comes from the policy's Listen and which it closes, until ctx ends.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	ctx, cancel := context.WithCancel(ctx)
	var sampler sync.WaitGroup
	defer sampler.Wait()
	defer cancel()
	sampler.Go(func() { s.sample(ctx) })
	err := s.policy.Serve(ctx, l, s, stall, drain)
	if ctx.Err() != nil {
		return nil //nolint:nilerr // a stalled browser that was cut off has lost nothing, and must not fail the run
	}
	return err
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e := guard.Pace(w, r, stall, maxBody)
	h := e.Header()
	h.Set("Content-Security-Policy", securityPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	if err := s.policy.Admit(r); err != nil {
		http.Error(e, err.Error(), http.StatusForbidden)
		return
	}
	if !s.policy.Authorized(r) {
		// The browser asks for the token once, and then sends it with each request. The page's own
		// requests get no challenge: each would open a prompt, and the page says what to do.
		if r.Header.Get("X-Requested-With") != "photonflow" {
			h.Set("WWW-Authenticate", `Basic realm="photonflow", charset="UTF-8"`)
		}
		http.Error(e, "this page needs its token: give it as the password, with any user name", http.StatusUnauthorized)
		return
	}
	s.routes.ServeHTTP(e, r)
}

// A refusal is an error with a status of its own.
type refusal struct {
	status int
	text   string
}

func (r refusal) Error() string { return r.text }

func refuse(status int, format string, args ...any) error {
	return refusal{status, fmt.Sprintf(format, args...)}
}

// A handler returns an error only if it has written nothing.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var refused refusal
	switch err := h(w, r); {
	case err == nil:
	case errors.As(err, &refused):
		http.Error(w, refused.text, refused.status)
	case errors.Is(err, ErrNoData):
		w.WriteHeader(http.StatusNoContent)
	default:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func send(w http.ResponseWriter, mediaType string, body []byte) {
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Content-Length", fmt.Sprint(len(body)))
	_, _ = w.Write(body) // a client that has left needs no answer
}

func writeJSON(w http.ResponseWriter, v any) error {
	body, err := json.Marshal(v)
	if err == nil {
		send(w, "application/json", body)
	}
	return err
}

func serveStatic(w http.ResponseWriter, r *http.Request) error {
	name := r.URL.Path
	if name == "/" {
		name = "/index.html"
	}
	body, err := fs.ReadFile(static, "static"+name)
	if err != nil {
		return refuse(http.StatusNotFound, "there is no such page")
	}
	send(w, mediaTypes[path.Ext(name)], body)
	return nil
}

// currentStatus is at most statusPeriod old, however many ask.
func (s *Server) currentStatus() Status {
	_ = s.status.take(context.Background())
	defer s.status.give()
	if now := time.Now(); !now.Before(s.status.due) {
		s.lastKnown, s.status.due = s.engine.Status(), now.Add(statusPeriod)
		s.lastKnown.IdleSeconds = s.idle.observe(s.lastKnown, now)
		if s.lastKnown.Warnings == nil {
			s.lastKnown.Warnings = []frame.Warning{} // a list in JSON
		}
	}
	return s.lastKnown
}

func (s *Server) serveStatus(w http.ResponseWriter, _ *http.Request) error {
	s.engine.Watch()
	return writeJSON(w, struct {
		Status
		Started int64 `json:"started"` // tells a browser that this is another run
	}{s.currentStatus(), s.started.UnixMilli()})
}
