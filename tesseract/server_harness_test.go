package tesseract_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/tesseract"
)

type affineIn struct {
	X      frame.Array `tesseract:"x,differentiable" dtype:"float32" shape:"[*]" doc:"The <b>vector</b>."`
	Offset frame.Array `tesseract:",optional" dtype:"uint8" shape:"[2,3]"`
	Tuning struct {
		ADUScale float32 `default:"2" min:"-100" max:"100"`
		Repeats  *int8
	}
	Mode string `default:""`
}

type affineOut struct {
	Y      frame.Array `tesseract:"y,differentiable" dtype:"float32" shape:"[*]"`
	Offset frame.Array `tesseract:",optional"`
	Stats  struct{ Repeats *int8 }
}

func timesScale(c *tesseract.Call, x frame.Array, in *affineIn) (frame.Array, error) {
	y, err := c.New(frame.Float32, x.Shape()...)
	xs, _ := frame.Data[float32](x)
	ys, _ := frame.Data[float32](y)
	for i := range ys {
		ys[i] = in.Tuning.ADUScale * xs[i]
	}
	return y, err
}

// affine is y = scale·x on the CPU. Its modes are the ways in which an operation goes wrong.
func affine() tesseract.Operation[affineIn, affineOut] {
	return tesseract.Operation[affineIn, affineOut]{
		Name: "affine",
		Apply: func(c *tesseract.Call, in *affineIn) (_ *affineOut, err error) {
			out := &affineOut{Offset: in.Offset}
			out.Stats.Repeats = in.Tuning.Repeats
			switch in.Mode {
			case "panic":
				panic("a slip")
			case "error":
				return nil, io.ErrNoProgress
			case "invalid":
				return nil, fmt.Errorf("wrapped: %w", tesseract.Invalid("tuning.repeats", "is odd"))
			case "nothing":
				return nil, nil
			case "unset":
			case "dtype":
				out.Y, err = c.New(frame.Int32, 1)
			case "rank":
				out.Y, err = c.New(frame.Float32, 1, 1)
			case "abstract":
				out.Y, err = frame.Abstract(frame.Float32, 1)
			case "huge":
				out.Y, err = c.New(frame.Float32, 1<<40)
			default:
				out.Y, err = timesScale(c, in.X, in)
			}
			return out, err
		},
		AbstractEval: func(in *affineIn) (*affineOut, error) { return &affineOut{Y: in.X, Offset: in.Offset}, nil },
		JVP: func(c *tesseract.Call, in *affineIn, t tesseract.Arrays, _ []string) (tesseract.Arrays, error) {
			y, err := timesScale(c, t["x"], in)
			return tesseract.Arrays{"y": y, "unasked": y}, err
		},
		VJP: func(c *tesseract.Call, in *affineIn, t tesseract.Arrays, _ []string) (tesseract.Arrays, error) {
			x, err := timesScale(c, t["y"], in)
			if in.Mode == "short" {
				x, err = x.Slice(0, 1)
			}
			return tesseract.Arrays{"x": x}, err
		},
		Jacobian: func(c *tesseract.Call, in *affineIn, _, _ []string) (map[string]tesseract.Arrays, error) {
			n := in.X.Size()
			j, err := c.New(frame.Float32, n, n)
			js, _ := frame.Data[float32](j)
			clear(js)
			for i := 0; i < len(js); i += n + 1 {
				js[i] = in.Tuning.ADUScale
			}
			return map[string]tesseract.Arrays{"y": {"x": j}}, err
		},
	}
}

// site is a server on a port of loopback.
type site struct {
	*tesseract.Server
	address string
	stop    func() error // returns what Serve did
}

func openSite[In, Out any](t testing.TB, dev *device.Device, op tesseract.Operation[In, Out], o tesseract.ServerOptions) site {
	t.Helper()
	o.Logger = slog.New(slog.DiscardHandler)
	s, err := tesseract.NewServer(dev, op, o)
	if err != nil {
		t.Fatal(err)
	}
	l, err := s.Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- s.Serve(ctx, l) }()
	stop := sync.OnceValue(func() error { http.DefaultClient.CloseIdleConnections(); cancel(); return <-done })
	t.Cleanup(func() {
		_ = stop()
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return site{s, l.Addr().String(), stop}
}

func affineSite(t testing.TB, o tesseract.ServerOptions) site {
	return openSite(t, device.CPU(), affine(), o)
}

type answer struct {
	status int
	header http.Header
	text   string
}

// ask sends a request such as "POST /apply", with headers as names and values.
func (s site) ask(t testing.TB, line, body string, headers ...string) answer {
	t.Helper()
	method, path, _ := strings.Cut(line, " ")
	r, _ := http.NewRequest(method, "http://"+s.address+path, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	if host := r.Header.Get("Host"); host != "" {
		r.Host = host
	}
	resp, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Error(err)
		return answer{}
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Error(err)
	}
	return answer{resp.StatusCode, resp.Header, string(text)}
}

// at prints the value under some keys of a JSON body.
func (a answer) at(keys ...string) string {
	var v any
	_ = json.Unmarshal([]byte(a.text), &v)
	for _, key := range keys {
		m, _ := v.(map[string]any)
		v = m[key]
	}
	return fmt.Sprint(v)
}

// faults lists a 422's entries as "type loc".
func (a answer) faults() string {
	var body struct {
		Detail []struct {
			Type string
			Loc  []any
		}
	}
	if err := json.Unmarshal([]byte(a.text), &body); err != nil || a.status != http.StatusUnprocessableEntity {
		return fmt.Sprint(a.status, " ", a.text)
	}
	var entries []string
	for _, d := range body.Detail {
		entries = append(entries, fmt.Sprint(d.Type, " ", d.Loc))
	}
	return strings.Join(entries, "; ")
}

func float32Text(values ...float32) string {
	var b bytes.Buffer
	_ = binary.Write(&b, binary.LittleEndian, values)
	return base64.StdEncoding.EncodeToString(b.Bytes())
}

func vectorJSON(n int, encoding, buffer string) string {
	return fmt.Sprintf(`{"shape":[%d],"dtype":"float32","data":{"encoding":%q,"buffer":%q}}`, n, encoding, buffer)
}

func applyJSON(values ...float32) string {
	return `{"inputs":{"x":` + vectorJSON(len(values), "base64", float32Text(values...)) + `}}`
}

func expectText(t testing.TB, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %.500s\nwant %.500s", what, got, want)
	}
}

func (a answer) expect(t testing.TB, status int, part string) {
	t.Helper()
	if a.status != status || !strings.Contains(a.text, part) {
		t.Errorf("got %d %.500s, want %d with %.500q", a.status, a.text, status, part)
	}
}
