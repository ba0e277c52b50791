package cluster_test

import (
	"context"
	"fmt"
	"log"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

func Example() {
	ctx := context.Background()
	dev, err := device.Open("auto")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	finder, err := cluster.NewFinder(dev, 1, 4, cluster.Options{Size: 3, NSigma: 5})
	if err != nil {
		log.Fatal(err)
	}
	defer finder.Close()

	darks, _ := frame.StackOf([]uint16{
		990, 990, 990, 990,
		1010, 1010, 1010, 1010,
	}, 1, 4, 0)
	if err := finder.Train(ctx, darks); err != nil {
		log.Fatal(err)
	}

	data, _ := frame.StackOf([]uint16{1002, 1300, 1900, 997}, 1, 4, 7)
	found, err := finder.Find(ctx, data)
	if err != nil {
		log.Fatal(err)
	}
	for _, c := range found {
		for i := range c.Len() {
			x, y := c.XY(i)
			fmt.Printf("frame %d: %v ADU at column %d, row %d\n", c.Number, c.Sum(i), x, y)
		}
	}
	// Output: frame 7: 1197 ADU at column 2, row 0
}
