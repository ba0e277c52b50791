package guard

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// Addresses are only judged here: nothing listens beyond loopback.
func TestListening(t *testing.T) {
	for ip, local := range map[string]bool{"127.0.0.1": true, "::1": true, "": false, "0.0.0.0": false, "::": false, "192.0.2.1": false} {
		addr := &net.TCPAddr{IP: net.ParseIP(ip)}
		if err := (Policy{}).allow(addr); errors.Is(err, ErrExposed) == local {
			t.Errorf("%q: %v", ip, err)
		}
		if err := errors.Join(Policy{Token: "t"}.allow(addr), Policy{Insecure: true}.allow(addr)); err != nil {
			t.Error(err)
		}
	}
}

func TestAdmit(t *testing.T) {
	const here, there = "127.0.0.1:9", "192.0.2.1:9"
	link := http.Header{"Sec-Fetch-Site": {"cross-site"}, "Sec-Fetch-Dest": {"document"}}
	for _, c := range []struct {
		policy             Policy
		method, peer, host string
		header             http.Header
		want               bool
	}{
		{Policy{}, "POST", here, "LocalHost:80", nil, true},
		{Policy{}, "POST", "[::1]:9", "[::1]:80", http.Header{"Origin": {"http://[::1]:80"}}, true},
		{Policy{}, "POST", there, "localhost", nil, false},
		{Policy{}, "GET", here, "localhost.page.example", nil, false},
		{Policy{}, "POST", here, "localhost:80", http.Header{"Origin": {"http://localhost:81"}}, false},
		{Policy{}, "POST", here, "localhost", http.Header{"Origin": {"null"}}, false},
		{Policy{}, "GET", here, "localhost", http.Header{"Sec-Fetch-Site": {"same-site"}, "Sec-Fetch-Dest": {"image"}}, false},
		{Policy{}, "GET", here, "localhost", link, true},
		{Policy{}, "POST", here, "localhost", link, false},
		{Policy{Token: "t"}, "POST", there, "node.example", nil, true},
		{Policy{Insecure: true}, "POST", there, "node.example", nil, true},
		{Policy{Insecure: true}, "POST", there, "node.example", http.Header{"Origin": {"http://page.example"}}, false},
	} {
		if err := c.policy.Admit(&http.Request{Method: c.method, RemoteAddr: c.peer, Host: c.host, Header: c.header}); (err == nil) != c.want {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestAuthorized(t *testing.T) {
	for header, want := range map[string]bool{
		"Bearer sesame": true, "bearer sesame": true, "Basic dTpzZXNhbWU=": true, // u:sesame
		"": false, "Bearer": false, "Bearer sesam": false, "sesame": false, "Basic sesame": false, "Basic c2VzYW1lOg==": false,
	} {
		if got := (Policy{Token: "sesame"}).Authorized(&http.Request{Header: http.Header{"Authorization": {header}}}); got != want {
			t.Errorf("%q: %v", header, got)
		}
	}
}

func TestPaceBoundsABodyOfUnknownLength(t *testing.T) {
	for size, over := range map[int]bool{1000: false, 1001: true} {
		r := httptest.NewRequest("POST", "/", strings.NewReader(strings.Repeat("x", size)))
		r.ContentLength = -1
		got, err := io.ReadAll(Pace(httptest.NewRecorder(), r, time.Minute, 1000))
		if _, large := errors.AsType[*http.MaxBytesError](err); large != over || len(got) != 1000 {
			t.Errorf("%d bytes: read %d, %v", size, len(got), err)
		}
	}
}
