package cli

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/ops"
	"github.com/photonflow/photonflow/tesseract"
)

// makeLongHistogram writes long.npy, whose counts are a hole in the file, with the sidecar of another histogram.
func (sh shell) makeLongHistogram(like string) {
	const side, bins = 16384, 20
	var b bytes.Buffer
	sh.must(npy.WriteHeader(&b, frame.Uint32, side, side, bins))
	sh.write("long.npy", b.Bytes())
	sh.must(os.Truncate("long.npy", int64(b.Len())+4*side*side*bins))
	sidecar := sh.sidecar(like)
	sidecar["rows"], sidecar["cols"] = side, side
	text, err := json.Marshal(sidecar)
	sh.must(err)
	sh.write("long.npy.json", text)
}

func TestKilledMerge(t *testing.T) {
	sh := newShell(t)
	sh.ok("hist data.npy -o a.npy --bins 20 --range 0:20000")
	sh.ok("hist dark.npy -o b.npy --range-from a.npy")
	sh.makeLongHistogram("a.npy")
	kill := func(flags, want string) {
		cmd, stderr := sh.process("", "merge -o sum.npy long.npy"+flags)
		if status := sh.stop(cmd, "sum.npy.partial", 1<<20, syscall.SIGKILL); status != -1 || sh.list("sum.*") != want {
			t.Fatalf("status %d, and it left %s\n%s", status, sh.list("sum.*"), stderr)
		}
	}
	kill("", "sum.npy.json.partial sum.npy.partial")
	sh.fails(1, "merge -o other.npy sum.npy.partial", "follow the header")
	sh.fails(1, "merge -o sum.npy a.npy b.npy", "sum.npy.partial holds the data of an unfinished run")
	sh.ok("merge -o sum.npy a.npy b.npy --force") // no stale lock
	if sh.values("sum.npy") != (150+200)*testPixels || sh.list("sum.*") != "sum.npy sum.npy.json" {
		t.Errorf("%d values in %s", sh.values("sum.npy"), sh.list("sum.*"))
	}

	counts, sidecar := sh.read("sum.npy"), sh.read("sum.npy.json")
	kill(" --force", "sum.npy sum.npy.json sum.npy.json.partial sum.npy.partial")
	if !bytes.Equal(sh.read("sum.npy"), counts) || !bytes.Equal(sh.read("sum.npy.json"), sidecar) {
		t.Error("the earlier sum has changed")
	}
}

func TestKilledCall(t *testing.T) {
	t.Chdir(t.TempDir())
	sh := shell{t}
	server, err := ops.NewServer(device.CPU(), "double", tesseract.ServerOptions{})
	sh.must(err)
	defer server.Close()
	var hang atomic.Bool
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost || !hang.Swap(false) {
			server.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		_ = os.WriteFile("arrived", nil, 0o666)
		<-r.Context().Done()
	}))
	defer web.Close()
	const n = 8 << 20
	saveNpy(sh, "x.npy", slices.Repeat([]float32{3}, n), n)
	line := "call " + web.URL + " x=x.npy -o y=y.npy"
	doubled := func() bool { return slices.Equal(loadNpy[float32](sh, "y.npy"), slices.Repeat([]float32{6}, n)) }

	hang.Store(true)
	cmd, stderr := sh.process("", line)
	if status := sh.stop(cmd, "arrived", 0, syscall.SIGKILL); status != -1 || sh.list("y.*") != "y.npy.partial" {
		t.Fatalf("status %d, and it left %s\n%s", status, sh.list("y.*"), stderr)
	}
	if sh.ok(line); !doubled() || sh.list("y.*") != "y.npy" { // no stale lock, and no data to need --force
		t.Errorf("the rerun is wrong, or left %s", sh.list("y.*"))
	}

	// While it writes, over an earlier result. The kill may come too late, and then the result is whole.
	saveNpy(sh, "y.npy", []float32{7}, 1)
	earlier := sh.read("y.npy")
	cmd, _ = sh.process("", line+" --force")
	sh.must(cmd.Start())
	for deadline := time.Now().Add(time.Minute); bytes.Equal(sh.read("y.npy"), earlier); time.Sleep(time.Millisecond) {
		if info, err := os.Stat("y.npy.partial"); err == nil && info.Size() > 0 {
			break
		} else if time.Now().After(deadline) {
			t.Fatal("nothing was written")
		}
	}
	sh.must(cmd.Process.Kill())
	if _ = cmd.Wait(); !bytes.Equal(sh.read("y.npy"), earlier) && !doubled() {
		t.Error("y.npy is neither the earlier result nor the new one")
	}
	if sh.ok(line + " --force"); !doubled() || sh.list("y.*") != "y.npy" {
		t.Errorf("the rerun is wrong, or left %s", sh.list("y.*"))
	}
}
