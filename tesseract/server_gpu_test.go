package tesseract_test

import (
	"encoding/base64"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/tesseract"
)

type justX struct {
	X frame.Array `dtype:"float32"`
}

var identity = tesseract.Operation[justX, justX]{
	Name: "identity", Apply: func(_ *tesseract.Call, in *justX) (*justX, error) { return in, nil },
}

// The reader of exported memory must be another process. These tests follow the addresses only.
func TestServerKeepsExportsUntilAcknowledged(t *testing.T) {
	dev := gputest.Open(t)
	if runtime.GOOS != "linux" {
		t.Skip("cuda_ipc needs Linux")
	}
	const ipc, done = "application/*; gpu_transport=cuda_ipc", "Tesseract-Exports-Done"
	s := openSite(t, dev, identity, tesseract.ServerOptions{})
	s.ask(t, "POST /apply", applyJSON(1, 2)).expect(t, 200, float32Text(1, 2))
	var ids []string
	places := map[string]bool{}
	for range 8 {
		a := s.ask(t, "POST /apply", applyJSON(1), "Accept", ipc, done, "")
		a.expect(t, 200, dev.Info().UUID) // ordinals differ between containers
		ids, places[a.at("x", "data", "buffer")] = append(ids, a.header.Get("Tesseract-Exports")), true
	}
	if len(places) != 8 {
		t.Errorf("8 unacknowledged results lie in %d places", len(places))
	}
	for range 3 { // each ends the loan of the one before, and no other
		s.ask(t, "POST /apply", applyJSON(1), "Accept", ipc).expect(t, 200, "cuda_ipc")
	}
	s.showsMetric(t, "exports 9")
	s.ask(t, "GET /health", "", done, strings.Join(ids, ",")+",unknown")
	s.showsMetric(t, "exports 1")

	handle := base64.StdEncoding.EncodeToString(make([]byte, 64))
	for _, buffer := range []string{"00000000-0000-0000-0000-000000000000:" + handle + ":0:4", dev.Info().UUID + ":" + handle + ":0:4"} {
		s.ask(t, "POST /apply", `{"inputs":{"x":`+vectorJSON(1, "cuda_ipc", buffer)+`}}`).expect(t, 422, `"x"`)
		s.ask(t, "POST /apply", applyJSON(3)).expect(t, 200, float32Text(3)) // no error is left behind
	}

	full := openSite(t, dev, identity, tesseract.ServerOptions{MaxExportBytes: 2 << 20})
	full.ask(t, "POST /apply", applyJSON(1), "Accept", ipc, done, "").expect(t, 200, "cuda_ipc")
	full.ask(t, "POST /apply", applyJSON(5, 6), "Accept", ipc, done, "").expect(t, 200, float32Text(5, 6))
}

const strayStorePTX = `.version 7.0
.target sm_70
.address_size 64
.visible .entry stray(.param .u64 p) {
	.reg .b64 %a;
	ld.param.u64 %a, [p];
	st.global.u64 [%a], %a;
	ret;
}
`

// A fault spoils the GPU for the whole process, so it happens in one of its own.
func TestServerReportsASpoiledGPU(t *testing.T) {
	dev := gputest.Open(t)
	const inChild = "PHOTONFLOW_TEST_SPOIL"
	if os.Getenv(inChild) == "" {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), inChild+"=1")
		if text, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, text)
		}
		return
	}
	op := identity
	op.Apply = func(c *tesseract.Call, in *justX) (*justX, error) {
		module, err := c.Device().Load(strayStorePTX)
		if err != nil {
			return nil, fmt.Errorf("loading: %w", err)
		}
		kernel, err := module.Kernel("stray")
		if err != nil {
			return nil, err
		}
		return in, c.Stream().Launch(kernel, device.Grid{}, 0)
	}
	s, err := tesseract.NewServer(dev, op, tesseract.ServerOptions{})
	if err != nil {
		t.Fatal(err)
	}
	web := httptest.NewServer(s)
	defer web.Close()
	at := site{address: web.Listener.Addr().String()}
	at.ask(t, "GET /health", "").expect(t, 200, "ok")
	at.ask(t, "POST /apply", applyJSON(1)).expect(t, 500, "")
	at.ask(t, "GET /health", "").expect(t, 503, "")
	at.ask(t, "POST /apply", applyJSON(1)).expect(t, 503, "")
}
