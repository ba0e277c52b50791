package npy

import "github.com/photonflow/photonflow/frame"

// Floats returns a copy of a host array of integers, float32 or float64, and false for any other.
func Floats(a frame.Array) ([]float64, bool) {
	for _, convert := range []func(frame.Array) ([]float64, bool){
		widen[float64], widen[float32], widen[int64], widen[int32], widen[int16], widen[int8],
		widen[uint64], widen[uint32], widen[uint16], widen[uint8],
	} {
		if out, ok := convert(a); ok {
			return out, true
		}
	}
	return nil, false
}

func widen[T float64 | float32 | int64 | int32 | int16 | int8 | uint64 | uint32 | uint16 | uint8](a frame.Array) ([]float64, bool) {
	in, err := frame.Data[T](a)
	out := make([]float64, len(in))
	for i, x := range in {
		out[i] = float64(x)
	}
	return out, err == nil
}

// Scalar returns an array of no dimensions.
func Scalar[T int64 | float64](x T) frame.Array {
	a, _ := frame.Of([]T{x}) // one element always fills the empty shape
	return a
}
