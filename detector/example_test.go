package detector_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Write five simulated frames as a run, and read them back two at a time.
func Example() {
	dir, err := os.MkdirTemp("", "run")
	check(err)
	defer os.RemoveAll(dir)
	master := filepath.Join(dir, "copper_master_0.json")

	sim, err := detector.NewSimulator(detector.DefaultSimulation())
	check(err)
	pixels := make([]uint16, 5*400*400)
	check(sim.Data(pixels, 0))
	stack, err := frame.StackOf(pixels, 400, 400, 1)
	check(err)
	w, err := detector.Create(master, detector.WriterOptions{Rows: 400, Cols: 400})
	check(err)
	check(w.Write(stack))
	check(w.Commit())

	run, err := detector.Open(master, detector.Options{})
	check(err)
	defer run.Close()
	info := run.Info()
	batch, err := frame.NewHost(device.CPU(), info.DType, 2, info.Rows, info.Cols)
	check(err)
	defer batch.Release()
	for {
		stack, err := run.Read(context.Background(), batch)
		if errors.Is(err, io.EOF) {
			break
		}
		check(err)
		fmt.Println(stack.Array, stack.Numbers)
		stack.Release()
	}
	// Output:
	// uint16 [2 400 400] [1 2]
	// uint16 [2 400 400] [3 4]
	// uint16 [1 400 400] [5]
}
