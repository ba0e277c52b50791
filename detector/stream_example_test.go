package detector_test

import (
	"context"
	"fmt"
	"log"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func ExampleSubscribe() {
	ctx := context.Background()
	// A publisher of simulated frames stands in for the receiver.
	src := must(detector.NewSimulator(detector.DefaultSimulation())).DataSource(5)
	pub := must(detector.Listen("127.0.0.1:0", src))
	defer pub.Close()
	go func() { _ = pub.Replay(ctx, src, detector.ReplayOptions{FileName: "copper"}) }()

	stream := must(detector.Subscribe(pub.Address(), pub.StreamOptions()))
	defer stream.Close()
	acquisition := must(stream.Next(ctx))
	info := acquisition.Info()
	into := must(frame.New(device.CPU(), info.DType, 8, info.Rows, info.Cols))
	defer into.Release()
	for {
		stack, err := acquisition.Read(ctx, into)
		if err != nil {
			fmt.Println(acquisition.FileName(), acquisition.Stats().Delivered, err)
			return
		}
		stack.Release()
	}
	// Output: copper 5 EOF
}
