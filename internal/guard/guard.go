// Package guard keeps an HTTP server to those who should reach it, and keeps slow clients from holding it.
package guard

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

// ErrExposed is the refusal to listen beyond loopback unprotected.
var ErrExposed = errors.New("other machines could connect, and there is no token")

// Policy says who may use a server. The zero Policy admits the programs of this machine, and no web page but the
// server's own.
type Policy struct {
	// Token, if set, must come as a bearer token, or as the password of basic authentication, which a client that
	// takes only a URL can send.
	Token string
	// Insecure admits other machines and any host name without a token.
	Insecure bool
}

func (p Policy) open() bool { return p.Token != "" || p.Insecure }

// Listen opens a TCP address, unless the policy forbids it. A name is resolved once, and what it gave is judged.
func (p Policy) Listen(address string) (net.Listener, error) {
	addr, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("listening on %s: %w", address, err)
	}
	if err := p.allow(addr); err != nil {
		return nil, err
	}
	return net.Listen("tcp", addr.String())
}

func (p Policy) allow(addr net.Addr) error {
	if tcp, ok := addr.(*net.TCPAddr); ok && !tcp.IP.IsLoopback() && !p.open() {
		return fmt.Errorf("listening on %s: %w", addr, ErrExposed)
	}
	return nil
}

// Admit returns why r is forbidden wherever it leads, or nil. It does not look at the token.
func (p Policy) Admit(r *http.Request) error {
	if !p.open() {
		if peer, err := netip.ParseAddrPort(r.RemoteAddr); err == nil && !peer.Addr().IsLoopback() {
			return errors.New("this server answers only its own machine")
		}
		// A page whose name was pointed at loopback is of the same origin as its requests, but still sends that name.
		host := (&url.URL{Host: r.Host}).Hostname()
		if _, err := netip.ParseAddr(host); err != nil && !strings.EqualFold(host, "localhost") {
			return errors.New("this server answers only to localhost or an IP address")
		}
	}
	if foreign(r) {
		return errors.New("a web page of another origin may not use this server")
	}
	return nil
}

func foreign(r *http.Request) bool {
	if origin := r.Header.Get("Origin"); origin != "" {
		if u, err := url.Parse(origin); err != nil || u.Host == "" || !strings.EqualFold(u.Host, r.Host) {
			return true
		}
	}
	switch r.Header.Get("Sec-Fetch-Site") {
	case "", "same-origin", "none":
		return false
	}
	return r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Dest") != "document" // following a link is harmless
}

// Authorized reports whether r has the token, if one is needed.
func (p Policy) Authorized(r *http.Request) bool {
	if p.Token == "" {
		return true
	}
	_, given, ok := r.BasicAuth()
	if !ok {
		var scheme string
		if scheme, given, _ = strings.Cut(r.Header.Get("Authorization"), " "); !strings.EqualFold(scheme, "Bearer") {
			return false
		}
	}
	// Digests are of one length, so the time taken tells nothing of the token's.
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(p.Token))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

// Serve answers on l, which it closes, until ctx ends. Requests in progress then have drain to finish. A client
// has stall to send its headers; the handler bounds the rest with Pace.
func (p Policy) Serve(ctx context.Context, l net.Listener, h http.Handler, stall, drain time.Duration) error {
	if err := p.allow(l.Addr()); err != nil {
		_ = l.Close()
		return err
	}
	s := &http.Server{Handler: h, ReadHeaderTimeout: stall, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 256 << 10}
	failed := make(chan error, 1)
	go func() { failed <- s.Serve(l) }()
	select {
	case err := <-failed:
		_ = s.Close()
		return err
	case <-ctx.Done():
	}
	limit, cancel := context.WithTimeout(context.WithoutCancel(ctx), drain)
	defer cancel()
	err := s.Shutdown(limit)
	<-failed
	if errors.Is(err, context.DeadlineExceeded) {
		_ = s.Close()
		return fmt.Errorf("requests were still running %v after the stop, and were cut off", drain)
	}
	return nil
}
