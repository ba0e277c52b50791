// Threshold serves an operation of your own, with its own kernel: go run ./examples/threshold 127.0.0.1:8000
package main

import (
	"context"
	_ "embed"
	"log"
	"os"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/tesseract"
)

//go:generate ../../scripts/ptx.sh threshold.cu threshold.ptx
//go:embed threshold.ptx
var ptx string

type input struct {
	X   frame.Array `dtype:"float32"`
	Cut float32     `default:"0"`
}
type output struct{ Y frame.Array }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err) // in a call, the client gets a 500
	}
	return value
}

func main() {
	dev, kernel := must(device.Open("auto")), (*device.Kernel)(nil)
	if dev.IsGPU() {
		kernel = must(must(dev.Load(ptx)).Kernel("threshold"))
	}
	apply := func(c *tesseract.Call, in *input) (*output, error) {
		y := must(c.New(frame.Float32, in.X.Shape()...))
		if dev.IsGPU() {
			grid := device.Grid{Blocks: [3]int{y.Size()/256 + 1}, Threads: [3]int{256}}
			return &output{y}, c.Stream().Launch(kernel, grid, in.X.Arg(), y.Arg(), device.Arg(y.Size()), device.Float32(in.Cut))
		}
		ys := must(frame.Data[float32](y))
		for i, x := range must(frame.Data[float32](in.X)) {
			if ys[i] = 0; x > in.Cut {
				ys[i] = x
			}
		}
		return &output{y}, nil
	}
	shapes := func(in *input) (*output, error) {
		return &output{must(frame.Abstract(frame.Float32, in.X.Shape()...))}, nil
	}
	op := tesseract.Operation[input, output]{Name: "threshold", Apply: apply, AbstractEval: shapes}
	server := must(tesseract.NewServer(dev, op, tesseract.ServerOptions{}))
	listener := must(server.Listen(os.Args[len(os.Args)-1]))
	log.Printf("serving on %v at http://%v", dev, listener.Addr())
	log.Fatal(server.Serve(context.Background(), listener))
}
