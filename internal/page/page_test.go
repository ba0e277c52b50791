package page

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/guard"
	"github.com/photonflow/photonflow/internal/result"
)

type fakeEngine struct {
	mu     sync.Mutex
	status Status
	frame  Frame
	counts []uint64
	err    error
	cost   time.Duration
	calls  map[string]int
}

func newFake() *fakeEngine {
	return &fakeEngine{
		status: Status{State: Running, Rows: 2, Cols: 3, NSigma: 5, Pedestal: Retaking},
		frame:  Frame{Image{2, 3, []float32{1, -2.5, 3, 4, 5, 600}}, 1<<63 + 1, [][2]uint16{{2, 1}}},
		counts: []uint64{7, 1 << 40},
		calls:  map[string]int{},
	}
}

func (e *fakeEngine) call(name string) func() {
	time.Sleep(e.cost)
	e.mu.Lock()
	e.calls[name]++
	return e.mu.Unlock
}

func (e *fakeEngine) Status() Status {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.status
}

func (e *fakeEngine) advance() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.status.Frames.Processed++
	e.frame.Number++
}

func (e *fakeEngine) Frame(context.Context) (Frame, error) {
	defer e.call("frame")()
	return e.frame, e.err
}

func (*fakeEngine) Watch()         {}
func (*fakeEngine) Survey()        {}
func (*fakeEngine) Sums() []string { return []string{"spectrum", "hitmap"} }

func (e *fakeEngine) EnergyImage(window [2]float64) (*result.Result, error) {
	hits := result.Of(nil, []uint64{6, 5, 4, 3, 2, 1}, result.PixelAxes(2, 3)...)
	hits.Windows = [][2]float64{window}
	return hits, e.err
}

func (e *fakeEngine) NoiseMap() (Image, error) {
	defer e.call("noise-map")()
	return e.frame.Image, e.err
}

func (e *fakeEngine) Sum(name string) (*result.Result, error) {
	defer e.call(name)()
	if name == "hitmap" {
		hits := result.Of(nil, []uint64{1, 2, 3, 4, 5, 6}, result.PixelAxes(2, 3)...)
		hits.Mask = []uint8{0, 0, 1, 0, 0, 0}
		return hits, e.err
	}
	spectrum := result.Of(nil, e.counts, result.Axis{Bins: len(e.counts), Lo: -1, Hi: 2, Unit: "ADU"})
	spectrum.Below, spectrum.Above = 3, 4
	return spectrum, e.err
}

func (e *fakeEngine) Pixel(x, y int) (cluster.Spectrum, error) {
	defer e.call("pixel")()
	return cluster.Spectrum{Hi: 2, Counts: []uint64{uint64(x), uint64(y)}}, e.err
}

func (e *fakeEngine) ResetSums() error {
	defer e.call("reset")()
	e.counts = []uint64{0, 0}
	return e.err
}

func (e *fakeEngine) RetakePedestal() error {
	defer e.call("retake")()
	return e.err
}

func (e *fakeEngine) CancelRetake() error {
	defer e.call("cancel")()
	return e.err
}

func (e *fakeEngine) SetNSigma(n float64) error {
	defer e.call("n-sigma")()
	e.status.NSigma = n
	return e.err
}

// ask takes "METHOD /path", and headers as pairs.
func ask(s *Server, line, body string, headers ...string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, "http://127.0.0.1:8080"+path, strings.NewReader(body))
	r.RemoteAddr = "127.0.0.1:1"
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	return w
}

func unpack(t *testing.T, w *httptest.ResponseRecorder) (header string, payload []byte) {
	t.Helper()
	b := w.Body.Bytes()
	if w.Code != http.StatusOK {
		t.Fatalf("status %d: %s", w.Code, b)
	}
	start := 4 + binary.LittleEndian.Uint32(b)
	if start%8 != 0 {
		t.Errorf("the arrays start at byte %d", start)
	}
	return strings.TrimSpace(string(b[4:start])), b[start:]
}

func packed(values ...any) (b []byte) {
	for _, v := range values {
		b, _ = binary.Append(b, binary.LittleEndian, v)
	}
	return b
}

func TestFeedsCarryTheValues(t *testing.T) {
	e := newFake()
	e.frame.Values[0] = float32(math.NaN())
	s := New(e, guard.Policy{})
	for _, c := range []struct {
		path, header string
		payload      []byte
	}{
		{"/feed/frame", `{"clusters":1,"cols":3,"number":"9223372036854775809","rows":2}`, packed(e.frame.Values, []uint16{2, 1})},
		{"/feed/hitmap", `{"clusters":0,"cols":3,"number":"0","rows":2}`, packed([]float32{1, 2, float32(math.NaN()), 4, 5, 6})},
		{"/feed/spectrum", `{"above":4,"below":3,"bins":2,"hi":2,"lo":-1,"unit":"ADU"}`, packed([]float64{7, 1 << 40})},
		{"/energy-image?lo=7&hi=9.5", `{"clusters":0,"cols":3,"number":"0","rows":2,"windows":[[7,9.5]]}`, packed([]float32{6, 5, 4, 3, 2, 1})},
		{"/pixel?x=2&y=1", `{"above":0,"below":0,"bins":2,"hi":2,"lo":0}`, packed([]float64{2, 1})},
	} {
		if header, payload := unpack(t, ask(s, "GET "+c.path, "")); header != c.header || !slices.Equal(payload, c.payload) {
			t.Errorf("%s: %s %v, want %s %v", c.path, header, payload, c.header, c.payload)
		}
	}
}

func TestStatuses(t *testing.T) {
	broken := errors.New("the device is gone")
	for _, c := range []struct {
		line, body string
		err        error
		want       int
	}{
		{"GET /", "", nil, 200},
		{"GET /uplot/LICENSE", "", nil, 200},
		{"GET /uplot", "", nil, 404},
		{"GET /feed/other", "", nil, 404},
		{"GET /reset-sums", "", nil, 404},
		{"POST /status", "", nil, 405},
		{"GET /feed/frame", "", ErrNoData, 204},
		{"GET /feed/noise-map", "", broken, 500},
		{"GET /spectrum.csv", "", ErrNoData, 409},
		{"GET /pixel?x=3&y=0", "", nil, 400},
		{"GET /pixel?x=0&y=2", "", nil, 400},
		{"GET /pixel?x=-1&y=0", "", nil, 400},
		{"GET /pixel?x=1", "", nil, 400},
		{"POST /retake-pedestal", "", nil, 204},
		{"POST /retake-pedestal", "", broken, 409},
		{"POST /cancel-retake", "", nil, 204},
		{"POST /cancel-retake", "", broken, 409},
		{"POST /n-sigma", `{"n_sigma": 4.5}`, nil, 204},
		{"POST /n-sigma", `{"n_sigma": 0}`, nil, 400},
		{"POST /n-sigma", `{"n_sigma": 1e999}`, nil, 400},
		{"POST /n-sigma", `{"n_sigma": "5"}`, nil, 400},
		{"POST /n-sigma", `{"n_sigma": 5}` + strings.Repeat(" ", maxBody), nil, 400},
	} {
		e := newFake()
		e.err = c.err
		w := ask(New(e, guard.Policy{}), c.line, c.body)
		if w.Code != c.want || errors.Is(c.err, broken) && !strings.Contains(w.Body.String(), broken.Error()) {
			t.Errorf("%s %.20s: %d %.60q, want %d", c.line, c.body, w.Code, w.Body, c.want)
		}
		if got := e.status.NSigma; (got == 4.5) != (c.line == "POST /n-sigma" && c.want == 204) {
			t.Errorf("%s %.20s left n-sigma at %v", c.line, c.body, got)
		}
		if !strings.HasPrefix(w.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s has no security policy", c.line)
		}
	}
}

func TestOtherOriginsAndTheToken(t *testing.T) {
	e := newFake()
	open, locked := New(e, guard.Policy{}), New(e, guard.Policy{Token: "sesame"})
	for _, line := range []string{
		"POST /reset-sums", "POST /retake-pedestal", "POST /cancel-retake", "POST /n-sigma",
		"GET /", "GET /metrics", "GET /feed/frame",
	} {
		const body = `{"n_sigma": 3}`
		for _, from := range [][]string{{"Origin", "http://127.0.0.1:9090"}, {"Origin", "null"}, {"Sec-Fetch-Site", "cross-site"}} {
			if w := ask(locked, line, body, append(from, "Authorization", "Bearer sesame")...); w.Code != 403 {
				t.Errorf("%s with the token and %v: %d", line, from, w.Code)
			}
			if w := ask(open, line, body, from...); w.Code != 403 {
				t.Errorf("%s with %v: %d", line, from, w.Code)
			}
		}
		w := ask(locked, line, body, "Authorization", "Bearer barley")
		if w.Code != 401 || !strings.HasPrefix(w.Header().Get("WWW-Authenticate"), "Basic ") {
			t.Errorf("%s with the wrong token: %d %v", line, w.Code, w.Header())
		}
	}
	if len(e.calls) != 0 {
		t.Errorf("refused requests reached the engine: %v", e.calls)
	}
	if w := ask(locked, "POST /reset-sums", "", "Origin", "http://127.0.0.1:8080", "Authorization", "Basic OnNlc2FtZQ=="); w.Code != 204 {
		t.Errorf("the page's own request: %d", w.Code)
	}
}

// The clock of these tests is synctest's, so they take no real time.
func TestManyBrowsersCostAsMuchAsOne(t *testing.T) {
	for cost, want := range map[time.Duration]map[string]int{
		0:                      {"frame": 40, "hitmap": 4, "spectrum": 4},
		250 * time.Millisecond: {"frame": 2, "hitmap": 2, "spectrum": 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			e := newFake()
			e.cost = cost
			s, end := New(e, guard.Policy{}), time.Now().Add(2*time.Second)
			var browsers sync.WaitGroup
			for name := range want {
				for range 5 {
					browsers.Go(func() {
						for ; time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
							e.advance()
							ask(s, "GET /feed/"+name, "")
						}
					})
				}
			}
			browsers.Wait()
			if fmt.Sprint(e.calls) != fmt.Sprint(want) {
				t.Errorf("at a cost of %v: calls %v, want %v", cost, e.calls, want)
			}
		})
	}
}

func TestOnlyNewAnswersAreSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newFake()
		s := New(e, guard.Policy{})
		tag := ask(s, "GET /feed/frame", "").Header().Get("ETag")
		time.Sleep(framePeriod)
		if w := ask(s, "GET /feed/frame", "", "If-None-Match", tag); w.Code != 304 || e.calls["frame"] != 1 {
			t.Errorf("the same frame: %d after %v", w.Code, e.calls)
		}
		e.advance()
		time.Sleep(statusPeriod)
		if w := ask(s, "GET /feed/frame", "", "If-None-Match", tag); w.Code != 200 {
			t.Errorf("a new frame: %d", w.Code)
		}

		ask(s, "GET /feed/spectrum", "")
		e.counts = []uint64{8, 9}
		const want = "lo_adu,hi_adu,count,below,above\n-1,0.5,8,3,0\n0.5,2,9,0,4\n"
		if got := ask(s, "GET /spectrum.csv", "").Body.String(); got != want {
			t.Errorf("the CSV is %q, want %q", got, want)
		}
		ask(s, "POST /reset-sums", "")
		if _, payload := unpack(t, ask(s, "GET /feed/spectrum", "")); !slices.Equal(payload, make([]byte, 16)) {
			t.Errorf("after a reset the spectrum is %v", payload)
		}
	})
}

func TestHistoryIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newFake()
		s := New(e, guard.Policy{})
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour+time.Second/2)
		defer cancel()
		s.sample(ctx)
		var got []sample
		if err := json.Unmarshal(ask(s, "GET /history", "").Body.Bytes(), &got); err != nil {
			t.Fatal(err)
		}
		if len(got) != 601 || got[0].Seconds != 3000 || got[600].Seconds != 3600 || len(e.calls) != 0 {
			t.Errorf("%d samples from %v, and with nobody watching the calls %v", len(got), got[0], e.calls)
		}
	})
}

func TestAStalledBrowserHoldsNothingUp(t *testing.T) {
	e := newFake()
	e.frame.Image = Image{2048, 2048, make([]float32, 2048*2048)} // more than the sockets hold
	l, err := guard.Policy{}.Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	served := make(chan error, 1)
	go func() { served <- New(e, guard.Policy{}).Serve(ctx, l) }()
	stalled, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer stalled.Close()
	_, _ = io.WriteString(stalled, "GET /feed/frame HTTP/1.1\r\nHost: localhost\r\n\r\n")
	if _, err := stalled.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	r, err := (&http.Client{Timeout: stall - time.Second}).Get("http://" + l.Addr().String() + "/feed/frame")
	if err != nil {
		t.Fatal(err)
	}
	defer r.Body.Close()
	if n, err := io.Copy(io.Discard, r.Body); err != nil || n < 4*2048*2048 {
		t.Errorf("the other browser got %d bytes: %v", n, err)
	}
	cancel()
	if err := <-served; err != nil {
		t.Errorf("the stalled browser failed the run: %v", err)
	}
}

func TestMetrics(t *testing.T) {
	e := newFake()
	e.status.Frames, e.status.Clusters, e.status.Name = Frames{1, 2, 3, 4, 5, 7}, 6, "from the stream"
	e.status.Warnings = []frame.Warning{{Code: "drift"}, {Code: "drift"}}
	text := ask(New(e, guard.Policy{}), "GET /metrics", "").Body.String()
	for _, want := range []string{
		`frames_total{outcome="processed"} 1`, `frames_total{outcome="dark"} 2`, `frames_total{outcome="incomplete"} 3`,
		`frames_total{outcome="missing"} 4`, `frames_total{outcome="dropped"} 5`, `frames_total{outcome="refused"} 7`, `clusters_total 6`, `n_sigma 5`,
		`state{state="running"} 1`, `state{state="ended"} 0`, `connected 0`, `warning{code="drift"} 1`,
		`pedestal{state="retaking"} 1`, `pedestal{state="ready"} 0`,
	} {
		if !strings.Contains(text, "\nphotonflow_live_"+want+"\n") {
			t.Errorf("no line %s", want)
		}
	}
	if strings.Contains(text, e.status.Name) {
		t.Error("a name from the stream is in the metrics")
	}
}
