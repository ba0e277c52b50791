package tesseract

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/guard"
	"github.com/photonflow/photonflow/internal/memory"
	"github.com/photonflow/photonflow/internal/wire"
)

const checkRoute = "check_gpu_transport"

// refusal is an error with a status of its own, and the detail of its body.
type refusal struct {
	status int
	detail any
}

func (r *refusal) Error() string { return fmt.Sprint(r.detail) }

// ServeHTTP answers one request.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	route := strings.TrimPrefix(r.URL.Path, "/")
	method := s.methodOf(route)
	if method == "" {
		route = "other" // for the metrics, whose labels a client must not choose
	}
	e := guard.Pace(w, r, s.core.options.StallTimeout, s.core.options.MaxBodyBytes)
	defer func() { s.metrics.observe(route, e, time.Since(start)) }()
	e.Header().Set("X-Content-Type-Options", "nosniff")

	if err := s.policy.Admit(r); err != nil {
		writeError(e, &refusal{http.StatusForbidden, err.Error()})
		return
	}
	if s.policy.Authorized(r) {
		s.exports.Done(r.Header.Values(wire.DoneHeader)...)
	} else if route != "health" {
		e.Header().Set("WWW-Authenticate", "Bearer")
		writeError(e, &refusal{http.StatusUnauthorized, "this server needs its token"})
		return
	}
	var err error
	switch {
	case method == "":
		err = &refusal{http.StatusNotFound, "Not Found"}
	case method != r.Method && (method != http.MethodGet || r.Method != http.MethodHead):
		e.Header().Set("Allow", method)
		err = &refusal{http.StatusMethodNotAllowed, "Method Not Allowed"}
	case method == http.MethodGet:
		err = s.get(e, r, route)
	default:
		err = s.post(e, r, route)
	}
	if err != nil {
		// A client that is still sending would see a broken connection, and not the error.
		if s.policy.Authorized(r) && (e.Received > 0 || r.Header.Get("Expect") == "") {
			_, _ = io.Copy(io.Discard, e)
		}
		writeError(e, err)
	}
}

// methodOf returns "" for a route that the server lacks.
func (s *Server) methodOf(route string) string {
	switch _, computes := s.core.endpoints[route]; {
	case computes || route == checkRoute:
		return http.MethodPost
	case route == "health" || route == "openapi.json" || route == "docs" || route == "metrics":
		return http.MethodGet
	}
	return ""
}

func (s *Server) get(w http.ResponseWriter, r *http.Request, route string) error {
	switch route {
	case "health":
		if dev := s.core.dev; dev.IsGPU() {
			// Only a call into the driver shows a GPU that was lost while idle.
			_, _ = dev.FreeMemory()
		}
		if err := s.core.health(); err != nil {
			return unavailable(err)
		}
		writeBody(w, http.StatusOK, "application/json", []byte(`{"status":"ok"}`))
	case "openapi.json":
		writeBody(w, http.StatusOK, "application/json", s.document)
	case "docs":
		writeBody(w, http.StatusOK, "text/plain; charset=utf-8", s.core.manual())
	default:
		s.metrics.handler.ServeHTTP(w, r)
	}
	return nil
}

// format settles how the response will be written, before any work is done.
func (s *Server) format(r *http.Request) (f wire.Format, media string, err error) {
	accept := strings.Join(r.Header.Values("Accept"), ",")
	c, ok := s.offer.negotiate(accept)
	if !ok {
		detail := s.offer
		detail.Message = fmt.Sprintf("no encoding on offer is accepted by %q", clipped(accept))
		return f, "", &refusal{http.StatusNotAcceptable, detail}
	}
	f = wire.Format{Encoding: wire.Encoding(strings.TrimPrefix(c.format, "json+")), IPC: c.transport == "cuda_ipc"}
	f.LZ4 = c.compression == "lz4" && f.Encoding != wire.JSON
	if ids := r.URL.Query()["run_id"]; len(ids) > 0 {
		f.RunID = ids[len(ids)-1]
		if err := wire.CheckRunID(f.RunID); err != nil {
			if fault, ok := errors.AsType[*wire.Error](err); ok {
				err = &violation{fault.Type, []any{"query", "run_id"}, fault.Msg}
			}
			return f, "", err
		}
	}
	if f.Encoding == wire.Binref {
		if f.Dir = s.outputs; f.RunID == "" {
			f.RunID = rand.Text()
		}
	}
	return f, "application/" + c.format, nil
}

func (s *Server) post(e *guard.Exchange, r *http.Request, route string) (err error) {
	format, media, holder := wire.Format{}, "application/json", wire.Acknowledging
	if route != "abstract_eval" && route != checkRoute {
		if format, media, err = s.format(r); err != nil {
			return err
		}
		if _, acknowledges := r.Header[wire.DoneHeader]; !acknowledges {
			holder = wire.Silent
		}
	}
	// This also makes a browser ask before it posts for another origin.
	if sent, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); sent != "application/json" {
		return violated("model_attributes_type", "the Content-Type must be application/json").at(bodyLoc)
	}
	if err := s.readFault(e); err != nil {
		return err
	}
	if holder == wire.Silent {
		s.exports.ReleaseSilent()
	}
	if !s.inUse.TryRLock() {
		return unavailable(errServerClosed)
	}
	defer s.inUse.RUnlock()
	place := place{room: s.room}
	defer place.leave()
	m, text, err := s.receive(e, r, &place)
	if err != nil {
		return err
	}
	stream, err := await(r.Context(), s.core, s.core.turns)
	if err != nil {
		m.Release()
		return unavailable(err)
	}
	endTurn := sync.OnceFunc(func() { s.core.turns <- stream })
	defer endTurn()
	if m == nil {
		if m, err = s.parse(e, bytes.NewReader(text), r.ContentLength); err != nil {
			return err
		}
	}

	if route == checkRoute {
		format.IPC, holder = true, wire.Check
	}
	tree, release, err := s.answer(r.Context(), route, stream, m)
	if err != nil {
		return err
	}
	body, id, err := s.encode(tree, format, holder)
	release()
	if err != nil {
		s.core.options.Logger.Error("the result could not be encoded", "operation", s.core.name, "route", route, "error", err)
		return err
	}
	defer body.Release()
	if place.fit(body.Memory()) { // if not, it is the turn that bounds the memory
		endTurn()
	}
	e.Header().Set("Content-Type", media)
	if n := body.Len(); n >= 0 {
		e.Header().Set("Content-Length", strconv.FormatInt(n, 10))
	}
	if id != "" {
		e.Header().Set(wire.ExportsHeader, id)
	}
	e.WriteHeader(http.StatusOK)
	if _, err := body.WriteTo(e); err != nil {
		s.exports.Done(id)
		panic(http.ErrAbortHandler) // or a chunked response would end as if it were whole
	}
	return nil
}

func unavailable(err error) error { return &refusal{http.StatusServiceUnavailable, err.Error()} }

// receive reads a request. With only a share of the room it returns the text, which could parse to many times its size.
func (s *Server) receive(e *guard.Exchange, r *http.Request, p *place) (m *wire.Message, text []byte, err error) {
	if err := p.enter(r.Context(), s.core, r.ContentLength); err != nil {
		return nil, nil, unavailable(err)
	}
	if p.lane {
		m, err = s.parse(e, e, r.ContentLength)
		return m, nil, err
	}
	if text, err = memory.Bytes(int(r.ContentLength)); err != nil {
		return nil, nil, err
	}
	_, _ = io.ReadFull(e, text) // e keeps the error
	return nil, text, s.readFault(e)
}

func (s *Server) parse(e *guard.Exchange, body io.Reader, size int64) (*wire.Message, error) {
	m, err := s.core.codec.Parse(body, size)
	if err == nil {
		return m, nil
	}
	if fault := s.readFault(e); fault != nil {
		return nil, fault
	}
	if v, ok := errors.AsType[*violation](blame(err)); ok {
		return nil, v.at(bodyLoc)
	}
	return nil, err
}

func (s *Server) answer(ctx context.Context, route string, stream *device.Stream, m *wire.Message) (object, func(), error) {
	defer m.Release()
	m.Dir, m.IPC = s.inputs, s.shares()
	if route == checkRoute {
		tree, release := s.checkTransport(m)
		return tree, release, nil
	}
	return s.core.run(ctx, stream, route, m.Root, m)
}

// readFault returns what has gone wrong with the transfer of the request.
func (s *Server) readFault(e *guard.Exchange) error {
	_, large := errors.AsType[*http.MaxBytesError](e.ReadErr)
	switch {
	case e.ReadErr == nil || errors.Is(e.ReadErr, io.EOF):
		return nil
	case large:
		return &refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over the limit of %d bytes", s.core.options.MaxBodyBytes)}
	case errors.Is(e.ReadErr, os.ErrDeadlineExceeded):
		return &refusal{http.StatusRequestTimeout, "the body came too slowly"}
	}
	return &refusal{http.StatusBadRequest, "reading the body: " + e.ReadErr.Error()}
}

// encode returns a response and, if it lends GPU memory, the id to acknowledge. When no more can be lent, the
// arrays go through the host, which clients accept.
func (s *Server) encode(tree object, f wire.Format, holder wire.Holder) (*wire.Body, string, error) {
	body, err := s.core.codec.Encode(tree, f)
	if err != nil || !body.Shares() {
		return body, "", err
	}
	id, err := s.exports.Hold(body, holder)
	if err == nil {
		return body, id, nil
	}
	body.Release()
	if !errors.Is(err, wire.ErrExportsFull) || holder == wire.Check {
		return nil, "", err
	}
	f.IPC = false
	return s.encode(tree, f, holder)
}

func statusOf(err error) int {
	status, _ := detailOf(err)
	return status
}

// detailOf returns an error's status and, unless it is a failure, the detail of its JSON body.
func detailOf(err error) (int, any) {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status, r.detail
	}
	if vs, ok := errors.AsType[violations](err); ok {
		return http.StatusUnprocessableEntity, vs
	}
	if v, ok := errors.AsType[*violation](err); ok {
		return http.StatusUnprocessableEntity, violations{v}
	}
	if errors.Is(err, context.Canceled) {
		return http.StatusServiceUnavailable, err.Error()
	}
	return http.StatusInternalServerError, nil
}

func errorBody(err error) (status int, media string, body []byte) {
	status, detail := detailOf(err)
	if detail == nil {
		return status, "text/plain; charset=utf-8", []byte(err.Error())
	}
	body, _ = json.Marshal(object{"detail": detail}) // of strings and integers only
	return status, "application/json", body
}

func writeError(w http.ResponseWriter, err error) {
	status, media, body := errorBody(err)
	writeBody(w, status, media, body)
}

func writeBody(w http.ResponseWriter, status int, media string, body []byte) {
	w.Header().Set("Content-Type", media)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body)
}
