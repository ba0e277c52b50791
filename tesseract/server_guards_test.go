package tesseract_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/tesseract"
)

func TestServerRefusesOtherOrigins(t *testing.T) {
	s := affineSite(t, tesseract.ServerOptions{})
	s.ask(t, "POST /apply", applyJSON(1), "Origin", "http://"+s.address).expect(t, 200, "")
	s.ask(t, "POST /apply", applyJSON(1), "Origin", "http://page.example").expect(t, 403, "another origin")
	s.ask(t, "POST /apply", applyJSON(1), "Origin", "http://page.example", "Host", "page.example").expect(t, 403, "localhost")
}

func TestServerToken(t *testing.T) {
	s := affineSite(t, tesseract.ServerOptions{Token: "sesame"})
	s.ask(t, "GET /health", "").expect(t, 200, "ok")
	for _, line := range []string{"POST /apply", "GET /metrics", "GET /openapi.json"} {
		s.ask(t, line, applyJSON(1)).expect(t, 401, "token")
		s.ask(t, line, applyJSON(1), "Authorization", "Bearer sesame").expect(t, 200, "")
	}
}

func TestServerLimits(t *testing.T) {
	s := affineSite(t, tesseract.ServerOptions{MaxBodyBytes: 32 << 20, MaxElements: 10})
	s.ask(t, "POST /apply", applyJSON(make([]float32, 10)...)).expect(t, 200, "")
	s.ask(t, "POST /apply", applyJSON(make([]float32, 11)...)).expect(t, 422, "too_long")
	// The error of an early byte reaches a client that writes everything before it reads.
	conn := s.begin(t, 16<<20)
	if _, err := io.WriteString(conn, "]"+strings.Repeat(" ", 16<<20-1)); err != nil {
		t.Fatal(err)
	}
	answerOn(t, conn).expect(t, 422, "json_invalid")
	answerOn(t, s.begin(t, 32<<20+1)).expect(t, 413, "limit")
}

// begin sends the headers of a call.
func (s site) begin(t *testing.T, length int, headers ...string) net.Conn {
	conn, err := net.Dial("tcp", s.address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	fmt.Fprintf(conn, "POST /apply HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n%s\r\n",
		length, strings.Join(append(headers, ""), "\r\n"))
	return conn
}

func answerOn(t *testing.T, conn net.Conn) answer {
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, resp.Header, string(text)}
}

func TestServerDropsStalledClients(t *testing.T) {
	s := affineSite(t, tesseract.ServerOptions{MaxCalls: 1, StallTimeout: 500 * time.Millisecond})
	conn := s.begin(t, 1<<20)
	go func() { // never silent, and never done
		for _, err := conn.Write([]byte(" ")); err == nil; _, err = conn.Write([]byte(" ")) {
			time.Sleep(20 * time.Millisecond)
		}
	}()
	answerOn(t, conn).expect(t, 408, "")

	large := applyJSON(make([]float32, 4<<20)...)
	if _, err := io.WriteString(s.begin(t, len(large)), large); err != nil { // and it never reads
		t.Fatal(err)
	}
	s.showsMetric(t, `requests_total{code="200",route="apply"} 1`) // counted when it is dropped
	s.ask(t, "POST /apply", applyJSON(1)).expect(t, 200, float32Text(2))
}

func TestServerWaitsForSteadyClientsAndSlowOperations(t *testing.T) {
	const stall = time.Second
	op := affine()
	apply := op.Apply
	op.Apply = func(c *tesseract.Call, in *affineIn) (*affineOut, error) {
		time.Sleep(stall + stall/5)
		if err := c.Context().Err(); err != nil {
			return nil, err
		}
		return apply(c, in)
	}
	s := openSite(t, device.CPU(), op, tesseract.ServerOptions{StallTimeout: stall})
	piece, last := strings.Repeat(" ", 256<<10), applyJSON(1)
	conn := s.begin(t, 12*len(piece)+len(last))
	for range 12 {
		_, _ = io.WriteString(conn, piece)
		time.Sleep(stall / 10)
	}
	_, _ = io.WriteString(conn, last)
	answerOn(t, conn).expect(t, 200, float32Text(2))
}

// gatedSite runs calls that announce themselves and wait for the gate to close.
func gatedSite(t *testing.T, o tesseract.ServerOptions) (s site, entered, gate chan struct{}) {
	op, entered, gate := affine(), make(chan struct{}, 100), make(chan struct{})
	apply := op.Apply
	op.Apply = func(c *tesseract.Call, in *affineIn) (*affineOut, error) {
		entered <- struct{}{}
		select {
		case <-gate:
		case <-c.Context().Done():
		}
		return apply(c, in)
	}
	return openSite(t, device.CPU(), op, o), entered, gate
}

func untilTrue(t *testing.T, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			t.Errorf("never saw %s", what)
			return
		}
	}
}

func (s site) showsMetric(t *testing.T, line string) {
	t.Helper()
	untilTrue(t, line, func() bool { return strings.Contains(s.ask(t, "GET /metrics", "").text, "\nphotonflow_"+line+"\n") })
}

func TestServerBoundsConcurrency(t *testing.T) {
	s, entered, gate := gatedSite(t, tesseract.ServerOptions{MaxCalls: 3})
	var clients sync.WaitGroup
	for i := range 8 {
		clients.Go(func() {
			for j := range 10 {
				x := float32(100*i + j)
				s.ask(t, "POST /apply", applyJSON(x, -1)).expect(t, 200, float32Text(2*x, -2))
			}
		})
	}
	s.showsMetric(t, "calls_waiting 5")
	untilTrue(t, "3 calls running", func() bool { return len(entered) == 3 })
	s.ask(t, "GET /health", "").expect(t, 200, "ok")
	close(gate)
	clients.Wait()
	s.ask(t, "GET /unheard-of", "")
	s.showsMetric(t, `requests_total{code="200",route="apply"} 80`)
	s.showsMetric(t, `requests_total{code="404",route="other"} 1`)
}

func TestServerDrains(t *testing.T) {
	s, entered, gate := gatedSite(t, tesseract.ServerOptions{})
	var call sync.WaitGroup
	var stopped atomic.Bool
	call.Go(func() { s.ask(t, "POST /apply", applyJSON(1)).expect(t, 200, float32Text(2)) })
	<-entered
	call.Go(func() { _ = s.stop(); stopped.Store(true) })
	if time.Sleep(100 * time.Millisecond); stopped.Load() {
		t.Error("Serve returned during a call")
	}
	close(gate)
	if call.Wait(); s.stop() != nil {
		t.Error(s.stop())
	}

	s, entered, _ = gatedSite(t, tesseract.ServerOptions{DrainTimeout: 50 * time.Millisecond})
	_, _ = io.WriteString(s.begin(t, len(applyJSON(1))), applyJSON(1))
	if <-entered; s.stop() == nil {
		t.Error("Serve did not report the call that it cut off")
	}
}

func TestServerStaysInItsDirectories(t *testing.T) {
	top := t.TempDir()
	in, out, private := filepath.Join(top, "in"), filepath.Join(top, "out"), filepath.Join(top, "private.bin")
	one := []byte{0, 0, 0x80, 0x3f}
	for _, err := range []error{
		os.Mkdir(in, 0o700), os.Mkdir(out, 0o700), os.WriteFile(private, one, 0o600), os.WriteFile(filepath.Join(in, "x.bin"), one, 0o600),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	// Where links cannot be made, the names are refused for being absent.
	_ = os.Symlink(private, filepath.Join(in, "link.bin"))
	linked := os.Symlink(top, filepath.Join(out, "run_link")) == nil
	s := affineSite(t, tesseract.ServerOptions{InputPath: in, OutputPath: out})
	call := func(path, run string) answer {
		return s.ask(t, "POST /apply?run_id="+url.QueryEscape(run), `{"inputs":{"x":`+vectorJSON(1, "binref", path)+`}}`, "Accept", "application/json+binref")
	}
	name, _, _ := strings.Cut(call("x.bin:0", "mine").at("y", "data", "buffer"), ":")
	if got, err := os.ReadFile(filepath.Join(out, name)); !strings.HasPrefix(name, "run_mine/") || string(got) != "\x00\x00\x00\x40" {
		t.Errorf("%s holds %v, %v", name, got, err)
	}
	for _, path := range []string{"../private.bin", private, "link.bin", "file://" + private} {
		call(path, "mine").expect(t, 422, `"x"`)
	}
	for _, run := range []string{"/../..", "a/b", `a\b`} {
		call("x.bin", run).expect(t, 422, `["query","run_id"]`)
	}
	if a := call("x.bin", "link"); linked && a.status == 200 {
		t.Errorf("wrote through a link: %s", a.text)
	}
	if entries, _ := os.ReadDir(top); len(entries) != 3 {
		t.Errorf("outside the directories: %v", entries)
	}
}

func TestServerOutputsDoNotPileUp(t *testing.T) {
	out := t.TempDir()
	s := affineSite(t, tesseract.ServerOptions{OutputPath: out, MaxOutputBytes: 3 << 16})
	for range 20 {
		s.ask(t, "POST /apply", applyJSON(make([]float32, 1<<14)...), "Accept", "application/json+binref").expect(t, 200, "")
		s.ask(t, "POST /apply?run_id=nothing", applyJSON(1)).expect(t, 200, "")
	}
	untilTrue(t, "at most 3 folders", func() bool { entries, _ := os.ReadDir(out); return len(entries) <= 3 })
}
