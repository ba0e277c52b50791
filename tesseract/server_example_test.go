package tesseract_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/tesseract"
)

func ExampleNewServer() {
	type input struct {
		Energy    frame.Array `dtype:"float32" shape:"[*]"`
		Threshold float32     `default:"5" min:"0"`
	}
	type output struct{ Photons int }
	count := func(_ *tesseract.Call, in *input) (*output, error) {
		energies, err := frame.Data[float32](in.Energy)
		out := new(output)
		for _, e := range energies {
			if e > in.Threshold {
				out.Photons++
			}
		}
		return out, err
	}
	server, err := tesseract.NewServer(device.CPU(), tesseract.Operation[input, output]{Name: "count", Apply: count}, tesseract.ServerOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	listener, err := server.Listen("127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() { _ = server.Serve(ctx, listener) }()

	for _, call := range []string{`{"inputs": {"energy": [0.2, 8.1, 7.9]}}`, `{"inputs": {}}`} {
		resp, err := http.Post("http://"+listener.Addr().String()+"/apply", "application/json", strings.NewReader(call))
		if err != nil {
			log.Fatal(err)
		}
		text, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		fmt.Println(resp.StatusCode, string(text))
	}
	// Output:
	// 200 {"photons":2}
	// 422 {"detail":[{"type":"missing","loc":["body","inputs","energy"],"msg":"is required"}]}
}
