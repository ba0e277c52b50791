package ring_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/ring"
)

// The two sides are usually two programs. With a GPU for the device, the frames stay in its memory.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx, dev, name := context.Background(), device.CPU(), fmt.Sprint("example-", os.Getpid())

	spec := ring.Spec{Name: name, Height: 2, Width: 2, DType: frame.Uint16}
	exporter, err := ring.NewExporter(dev, spec, ring.Policy{Mode: ring.Lossless})
	check(err)
	defer exporter.Close()
	importer, err := ring.NewImporter(dev, name, ring.ImporterOptions{})
	check(err)
	defer importer.Close()

	pixels, err := frame.Of([]uint16{10, 20, 30, 40}, 2, 2)
	check(err)
	check(exporter.Export(ctx, pixels, nil, ring.Meta{}))

	f, outcome, err := importer.Next(ctx, ring.Forever)
	check(err)
	got, err := frame.Data[uint16](f.Array)
	check(err)
	fmt.Println(outcome, f.Numbers, got)
	check(f.Release(nil))
	// Output: new frame [1] [10 20 30 40]
}
