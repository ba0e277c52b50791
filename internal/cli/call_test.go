package cli

import (
	"encoding/json"
	"fmt"
	"image/png"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/bench"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/internal/ops"
	"github.com/photonflow/photonflow/tesseract"
)

func TestCall(t *testing.T) {
	t.Chdir(t.TempDir())
	sh := shell{t}
	sh.must(os.Mkdir("refs", 0o777))
	server, err := ops.NewServer(device.CPU(), "double", tesseract.ServerOptions{InputPath: "refs", OutputPath: "refs", Token: "the-token-of-this-test"})
	sh.must(err)
	defer server.Close()
	web := httptest.NewServer(server)
	defer web.Close()
	call := "call " + web.URL + " "
	saveNpy(sh, "x.npy", []float32{1, -2.5}, 2)
	saveNpy(sh, "v.npy", []float32{3, 4}, 2)
	holds := func(path string, want ...float32) {
		t.Helper()
		if got := loadNpy[float32](sh, path); !slices.Equal(got, want) {
			t.Errorf("%s has %v, want %v", path, got, want)
		}
		sh.must(os.Remove(path))
	}

	t.Setenv("PHOTONFLOW_TOKEN", "")
	sh.fails(1, call+"x=x.npy -o y=y.npy", "$PHOTONFLOW_TOKEN")
	t.Setenv("PHOTONFLOW_TOKEN", "for-another-server")
	sh.ok(strings.Replace(call, "//", "//any:the-token-of-this-test@", 1)+"x=x.npy", "float32 [2]")
	t.Setenv("PHOTONFLOW_TOKEN", "the-token-of-this-test")
	sh.has(sh.json(call+"x=x.npy --input-path refs --output-path refs"), "encoding", "base64")
	for _, encoding := range []string{"json", "base64", "binref"} {
		r := sh.json(call + "x=x.npy -o y=y.npy --input-path refs --output-path refs --encoding " + encoding)
		sh.has(r, "encoding", encoding, "arrays.y.shape", []int{2}, "arrays.y.dtype", "float32", "outputs", []string{"y.npy"})
		holds("y.npy", 2, -5)
	}
	sh.ok(call+"x=[5,6] --lz4 --output-dir out", "float32 [2]")
	holds("out/y.npy", 10, 12)
	sh.ok(call + "x=x.npy --tangent x=v.npy --of y -o y=d.npy")
	holds("d.npy", 6, 8)
	sh.ok(call + "x=x.npy --cotangent y=v.npy --wrt x -o x=d.npy")
	holds("d.npy", 6, 8)
	sh.ok(call + "x=x.npy --of y --wrt x -o y.x=d.npy")
	holds("d.npy", 2, 0, 0, 2)

	sh.fails(1, call+"z=x.npy -o y=y.npy", "inputs.x: ")
	sh.fails(1, call+"x=x.npy -o z=y.npy", `no array "z"`)
	sh.fails(1, call+"x=absent.npy", "absent.npy")
	sh.fails(1, call+"x=x.npy -o y=v.npy", "v.npy")
	sh.fails(2, call+"x=x.npy -o y=x.npy --force", "would replace the input")
	sh.fails(2, call+"x=x.npy -o y.npy", "want PATH=FILE.npy")
	sh.fails(2, call+"x.npy", "want PATH=FILE.npy")
	sh.fails(2, call+"x=1 x.a=2", "taken its place")
	sh.fails(2, call+"x.[1]=1", "the next item of the list is [0]")
	sh.fails(2, call+"x=x.npy --of y", "a derivative takes")
	for _, timeout := range []string{"-1s", "0", "30"} {
		sh.fails(2, call+"x=x.npy --timeout "+timeout, "want a time above 0")
	}
	sh.fails(1, call+"x=x.npy --timeout 1ns", "no answer within --timeout 1ns")
	sh.fails(2, "call x=x.npy", "URL is missing")
}

func TestCallPaths(t *testing.T) {
	t.Chdir(t.TempDir())
	sh := shell{t}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/openapi.json" {
			fmt.Fprint(w, `{"paths":{"/apply":{}}}`)
			return
		}
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, `{"got":%s,"../up":{"shape":[],"dtype":"uint8","data":{"encoding":"base64","buffer":"Bw=="}}}`, body)
	}))
	defer web.Close()
	r := sh.json("call " + web.URL + ` a.b=1.5 a.c=true l.[0].k=word l.[1]="2" m.{p.q}=null --output-dir out`)
	got, _ := json.Marshal(r["values"])
	if want := `{"got.inputs.a.b":1.5,"got.inputs.a.c":true,"got.inputs.l.[0].k":"word","got.inputs.l.[1]":"2","got.inputs.m.p.q":null}`; string(got) != want {
		t.Errorf("the server got %s", got)
	}
	if sh.list("*") != "out" || !slices.Equal(loadNpy[uint8](sh, "out/%2E.%2Fup.npy"), []uint8{7}) {
		t.Errorf("it wrote %s", sh.list("*"))
	}
}

func TestBenchCall(t *testing.T) {
	t.Setenv("PHOTONFLOW_TEST_MAIN", "1")
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		t.Chdir(t.TempDir())
		sh := shell{t}
		status, table, notes := sh.run("bench call --processes 1 --sizes 1e3,2e5 --min-calls 2 --min-time 0 --allow-busy --save t.json --device " + dev.Info().ID)
		if status != 0 || strings.Contains(notes, "skipping cuda_ipc") == dev.IsGPU() {
			t.Fatalf("status %d\n%s%s", status, table, notes)
		}
		times, err := bench.ParseCallTimes(sh.read("t.json"))
		sh.must(err)
		for _, setup := range bench.CallSetups {
			if measured := times.Medians[setup][200_000] > 0; measured != (setup != "cuda_ipc" || dev.IsGPU()) {
				t.Errorf("%s was measured: %v", setup, measured)
			}
		}
		sh.ok("bench call --from t.json --plot t.png", strings.TrimSuffix(table, "wrote t.json\n"))
		_, err = png.Decode(strings.NewReader(string(sh.read("t.png"))))
		sh.must(err)
		sh.fails(2, "bench call --from t.json --sizes 10", "takes no --sizes")
		sh.fails(2, "bench call --sizes 1.5", "whole numbers")
		sh.fails(2, "bench call --min-time -1s", "want a time of 0 or more")
		sh.fails(2, "bench call --setups pigeon", "pigeon")
		sh.fails(1, "bench call --from t.png", "t.png")
	})
}
