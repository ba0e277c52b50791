package hdf5

import (
	"fmt"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
)

type number interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

// convert changes the type of numbers, and refuses one that would change its value.
func convert(dst []byte, to frame.DType, src []byte, from frame.DType) error {
	switch to {
	case frame.Int8:
		return convertTo(raw.As[int8](dst), src, from)
	case frame.Int16:
		return convertTo(raw.As[int16](dst), src, from)
	case frame.Int32:
		return convertTo(raw.As[int32](dst), src, from)
	case frame.Int64:
		return convertTo(raw.As[int64](dst), src, from)
	case frame.Uint8:
		return convertTo(dst, src, from)
	case frame.Uint16:
		return convertTo(raw.As[uint16](dst), src, from)
	case frame.Uint32:
		return convertTo(raw.As[uint32](dst), src, from)
	case frame.Uint64:
		return convertTo(raw.As[uint64](dst), src, from)
	case frame.Float32:
		return convertTo(raw.As[float32](dst), src, from)
	case frame.Float64:
		return convertTo(raw.As[float64](dst), src, from)
	}
	return fmt.Errorf("%v cannot become %v", from, to)
}

func convertTo[D number](dst []D, src []byte, from frame.DType) error {
	switch from {
	case frame.Int8:
		return convertEach(dst, raw.As[int8](src))
	case frame.Int16:
		return convertEach(dst, raw.As[int16](src))
	case frame.Int32:
		return convertEach(dst, raw.As[int32](src))
	case frame.Int64:
		return convertEach(dst, raw.As[int64](src))
	case frame.Uint8:
		return convertEach(dst, src)
	case frame.Uint16:
		return convertEach(dst, raw.As[uint16](src))
	case frame.Uint32:
		return convertEach(dst, raw.As[uint32](src))
	case frame.Uint64:
		return convertEach(dst, raw.As[uint64](src))
	case frame.Float32:
		return convertEach(dst, raw.As[float32](src))
	case frame.Float64:
		return convertEach(dst, raw.As[float64](src))
	}
	return fmt.Errorf("%v cannot become %v", from, frame.DTypeOf[D]())
}

func convertEach[D, S number](dst []D, src []S) error {
	for i, v := range src {
		out := D(v)
		dst[i] = out
		if bothNaN := v != v && out != out; (S(out) != v || (out < 0) != (v < 0)) && !bothNaN {
			return fmt.Errorf("%v does not fit %v", v, frame.DTypeOf[D]())
		}
	}
	return nil
}
