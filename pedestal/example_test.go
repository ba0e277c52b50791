package pedestal_test

import (
	"context"
	"fmt"
	"log"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/pedestal"
)

func Example() {
	// Two dark frames of 1×2 pixels. A real run has about a thousand.
	darks, err := frame.StackOf([]uint16{98, 200, 102, 206}, 1, 2, 0)
	if err != nil {
		log.Fatal(err)
	}
	p, err := pedestal.New(1, 2, pedestal.Options{})
	if err != nil {
		log.Fatal(err)
	}
	if err := p.Train(context.Background(), darks); err != nil {
		log.Fatal(err)
	}
	fmt.Println(p.Mean())
	fmt.Println(p.Noise())
	for _, w := range p.Stats().Warnings {
		fmt.Println(w.Code)
	}
	// Output:
	// [100 203] <nil>
	// [2 3] <nil>
	// few_darks
}
