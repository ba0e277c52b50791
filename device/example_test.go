package device_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/photonflow/photonflow/device"
)

// The same code runs with or without a GPU.
func Example() {
	dev, err := device.Open("auto")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	if why := dev.Fallback(); why != nil {
		log.Printf("using the CPU: %v", why)
	}

	in, out := []byte("photons"), make([]byte, 7)
	buf, err := dev.Alloc(len(in))
	if err != nil {
		log.Fatal(err)
	}
	defer buf.Release()
	err = errors.Join(device.Copy(buf, 0, device.Wrap(in), 0, 7), device.Copy(device.Wrap(out), 0, buf, 0, 7))
	fmt.Println(string(out), err)
	// Output: photons <nil>
}

func ExampleBuffer_Slice() {
	pool := device.Wrap([]byte("one two"))
	loan, err := pool.Slice(4, 3, func() { fmt.Println("returned") })
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(loan.Bytes()))
	loan.Release()
	// Output:
	// two
	// returned
}
