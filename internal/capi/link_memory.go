package capi

import "github.com/photonflow/photonflow/frame"

// These stand for cudaMalloc and cudaMemcpy, in programs that have no array library.
func init() {
	quick("link.malloc", func(_ request, a struct {
		Device deviceName
		Size   int
	}) (any, error) {
		dev, err := a.Device.open()
		if err != nil {
			return nil, err
		}
		memory, err := frame.New(dev, frame.Uint8, a.Size)
		if err != nil {
			return nil, err
		}
		return struct {
			Owner   givenArray `json:"owner"`
			Address uintptr    `json:"address"`
		}{give(memory), memory.Buffer().Addr()}, nil
	})
	quick("link.memcpy", func(r request, a struct{ Device deviceName }) (any, error) {
		dev, err := a.Device.open()
		if err != nil {
			return nil, err
		}
		stream, err := dev.BorrowStream(0)
		if err != nil {
			return nil, err
		}
		defer stream.Close()
		dst, src := r.arrays["dst"], r.arrays["src"]
		if err := stream.Copy(dst.Buffer(), 0, src.Buffer(), 0, src.ByteSize()); err != nil {
			return nil, err
		}
		return nil, stream.Synchronize()
	})
}
