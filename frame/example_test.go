package frame_test

import (
	"fmt"
	"log"

	"github.com/photonflow/photonflow/frame"
)

func Example() {
	// Three frames of 1×2 pixels, numbered from 100. Nothing is copied.
	stack, err := frame.StackOf([]uint16{1, 2, 3, 4, 5, 6}, 1, 2, 100)
	if err != nil {
		log.Fatal(err)
	}
	last, err := stack.Slice(1, 3)
	if err != nil {
		log.Fatal(err)
	}
	pixels, err := frame.Data[uint16](last.Array)
	fmt.Println(last.Array, last.Numbers, pixels, err)
	// Output: uint16 [2 1 2] [101 102] [3 4 5 6] <nil>
}
