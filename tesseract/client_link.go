package tesseract

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/photonflow/photonflow/internal/wire"
)

// smallBody is the most that is sent in one write with its headers.
const smallBody = 60 << 10

// A link is the HTTP side of a client.
type link struct {
	base   *url.URL
	name   string // the URL without its password
	token  string
	client *http.Client

	mu     sync.Mutex
	done   []string // exports that the server may take back, and has not been told of
	closed bool
}

func newLink(address, token string) (*link, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("the server's URL must be like http://HOST:PORT")
	}
	dialer := net.Dialer{Timeout: 30 * time.Second}
	return &link{base: base, name: base.Redacted(), token: token, client: &http.Client{
		CheckRedirect: checkRedirect,
		Transport: &http.Transport{
			Proxy: func(req *http.Request) (*url.URL, error) {
				if isThisHost(req.URL.Hostname()) {
					return nil, nil
				}
				return http.ProxyFromEnvironment(req)
			},
			DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := dialer.DialContext(ctx, network, address)
				return wideConn{conn}, err
			},
			DisableCompression:     true,
			MaxIdleConnsPerHost:    64,
			IdleConnTimeout:        50 * time.Second, // servers wait 60
			TLSHandshakeTimeout:    30 * time.Second,
			MaxResponseHeaderBytes: 1 << 20,
			ReadBufferSize:         64 << 10,
			WriteBufferSize:        64 << 10,
		},
	}}, nil
}

func isThisHost(host string) bool {
	ip := net.ParseIP(host)
	return ip.IsLoopback() || ip.IsUnspecified() || strings.HasSuffix("."+strings.TrimSuffix(strings.ToLower(host), "."), ".localhost")
}

// checkRedirect keeps the token and the arrays with the server that the user named.
func checkRedirect(req *http.Request, via []*http.Request) error {
	const most = 5
	switch first := via[0]; {
	case req.URL.Scheme != first.URL.Scheme || req.URL.Host != first.URL.Host:
		return fmt.Errorf("not following a redirect to another host, %s://%s", req.URL.Scheme, oneLine(req.URL.Host))
	case req.Method != first.Method:
		return errors.New("not following a redirect that drops the inputs")
	case len(via) > most:
		return fmt.Errorf("over %d redirects", most)
	}
	return nil
}

// A wideConn sends a body in large writes, where net/http would make them 32 KiB.
type wideConn struct{ net.Conn }

var wideBuffers = sync.Pool{New: func() any { return new([512 << 10]byte) }}

func (c wideConn) ReadFrom(r io.Reader) (int64, error) {
	buf := wideBuffers.Get().(*[512 << 10]byte)
	defer wideBuffers.Put(buf)
	return io.CopyBuffer(struct{ io.Writer }{c.Conn}, r, buf[:])
}

// connectionError is a request that got no reply.
type connectionError struct{ error }

func (e connectionError) Unwrap() error { return e.error }

// send posts body, or gets the route if that is nil, and returns a reply of status 200.
func (l *link) send(ctx context.Context, route, accept string, body *wire.Body) (*http.Response, error) {
	req, err := l.request(ctx, route, body)
	if err != nil {
		return nil, err
	}
	done := l.takeDone()
	req.Header.Set("Accept", accept)
	// Even empty, this tells the server to keep its GPU outputs until they are named.
	req.Header.Set(wire.DoneHeader, strings.Join(done, ","))
	// Calls are pure. This is not sent: it lets net/http try again when an idle connection turns out to be closed.
	req.Header["Idempotency-Key"] = nil
	if l.token != "" {
		req.Header.Set("Authorization", "Bearer "+l.token)
	}
	resp, err := l.client.Do(req)
	if err != nil {
		l.addDone(done...)
		if e, ok := errors.AsType[*url.Error](err); ok {
			err = e.Err
		}
		return nil, connectionError{err}
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		return nil, readStatusError(resp)
	}
	return resp, nil
}

func (l *link) request(ctx context.Context, route string, body *wire.Body) (*http.Request, error) {
	address := l.base.JoinPath(route).String()
	if body == nil {
		return http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	}
	var small io.Reader
	if n := body.Len(); n >= 0 && n <= smallBody {
		text := bytes.NewBuffer(make([]byte, 0, n))
		if _, err := body.WriteTo(text); err != nil {
			return nil, err
		}
		small = text
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, small)
	if err != nil {
		return nil, err
	}
	if small == nil {
		req.Body, req.ContentLength = body.Reader(), body.Len()
		req.GetBody = func() (io.ReadCloser, error) { return body.Reader(), nil }
	}
	req.Header.Set("Content-Type", "application/json")
	return req, nil
}

func (l *link) health(ctx context.Context) error {
	resp, err := l.send(ctx, "health", "application/json", nil)
	if err != nil {
		return err
	}
	_, _ = io.CopyN(io.Discard, resp.Body, 4<<10) // so that the connection is kept
	return resp.Body.Close()
}

// takeDone returns as many ids as any server takes in a header.
func (l *link) takeDone() []string {
	const most = 100
	l.mu.Lock()
	defer l.mu.Unlock()
	n := min(len(l.done), most)
	done := l.done[:n:n]
	l.done = l.done[n:]
	return done
}

// addDone queues ids, and returns whether the link is closed.
func (l *link) addDone(ids ...string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.done = append(l.done, ids...)
	return l.closed
}

// acknowledge lets the server have an export back: with the next request, or now if there will be none.
func (l *link) acknowledge(id string) {
	const longest = 128
	if id != "" && len(id) <= longest && l.addDone(id) {
		l.close()
	}
}

// close sends the last acknowledgements. A server that does not hear them takes its memory back in time.
func (l *link) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	for more := true; more; {
		l.mu.Lock()
		l.closed, more = true, len(l.done) > 0
		l.mu.Unlock()
		more = more && l.health(ctx) == nil
	}
	l.client.CloseIdleConnections()
}
