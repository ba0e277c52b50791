package wire

import (
	"math"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
)

func isComplex(t frame.DType) bool { return t >= frame.Complex64 }

// kindOf orders truth values, integers, reals and complex numbers.
func kindOf(t frame.DType) int {
	switch {
	case t == frame.Bool:
		return 0
	case t <= frame.Uint64:
		return 1
	case t <= frame.Float64:
		return 2
	}
	return 3
}

// Castable reports whether the protocol lets one type stand for another: by NumPy's same-kind rule, and between
// any two integers, whose values are checked.
func Castable(from, to frame.DType) bool {
	known := func(t frame.DType) bool { return t.Size() > 0 && t != frame.BFloat16 }
	return known(from) && known(to) && kindOf(from) <= kindOf(to)
}

func notCastable(from, to frame.DType) error {
	return fault("array_dtype_mismatch", "Array dtype '%v' cannot be safely cast to '%v'", from, to)
}

// Cast returns a with elements of type want, or of its own if that is 0: a itself with one more reference, or a
// pooled copy. An integer that would wrap, or a finite number that would not stay so, is an *Error. An array on a
// GPU is not cast.
func (c *Codec) Cast(a frame.Array, want frame.DType) (frame.Array, error) {
	switch {
	case a.Err() != nil || want == 0 || want == a.DType():
		return a, a.Retain()
	case !Castable(a.DType(), want):
		return frame.Array{}, notCastable(a.DType(), want)
	case a.OnGPU():
		return frame.Array{}, fault("array_dtype_mismatch", "Array dtype '%v' does not match expected dtype '%v' (an array on a GPU is not cast)", a.DType(), want)
	}
	return c.convert(a, want)
}

// A block is a few elements, widened without loss on their way to another type.
const block = 1024

type (
	integer interface {
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
	}
	wide interface{ int64 | uint64 | float64 }
)

// partOf returns the type of half a complex number, and any other type as it is.
func partOf(t frame.DType) frame.DType {
	if isComplex(t) {
		return t - frame.Complex64 + frame.Float32
	}
	return t
}

// convert copies a host array to any type but from complex to real, and refuses a value that does not fit.
func (c *Codec) convert(a frame.Array, to frame.DType) (frame.Array, error) {
	b, err := c.host.array(to, a.Shape())
	if err != nil {
		return b, err
	}
	from, part := partOf(a.DType()), partOf(to)
	src, dst := a.Bytes(), b.Bytes()
	scratch := make([]uint64, min(block, len(src)/from.Size()))
	for done, n := 0, len(src)/from.Size(); done < n && err == nil; done += block {
		count := min(block, n-done)
		in, out, w := src[done*from.Size():][:count*from.Size()], dst[done*part.Size():], raw.Bytes(scratch[:count])
		switch {
		case from >= frame.Float16:
			err = narrow(out, part, widen(raw.As[float64](w), from, in))
		case from >= frame.Uint8:
			err = narrow(out, part, widen(raw.As[uint64](w), from, in))
		default:
			err = narrow(out, part, widen(raw.As[int64](w), from, in))
		}
	}
	if err != nil {
		b.Release()
		return frame.Array{}, err
	}
	if size := part.Size(); isComplex(to) && !isComplex(a.DType()) {
		for i := a.Size() - 1; i >= 0; i-- { // the real parts lie packed at the front
			copy(dst[2*i*size:], dst[i*size:][:size])
			clear(dst[(2*i+1)*size:][:size])
		}
	}
	return b, nil
}

func widen[W wide](dst []W, from frame.DType, src []byte) []W {
	switch from {
	case frame.Int8:
		assign(dst, raw.As[int8](src))
	case frame.Int16:
		assign(dst, raw.As[int16](src))
	case frame.Int32:
		assign(dst, raw.As[int32](src))
	case frame.Bool, frame.Uint8:
		assign(dst, src)
	case frame.Uint16:
		assign(dst, raw.As[uint16](src))
	case frame.Uint32:
		assign(dst, raw.As[uint32](src))
	case frame.Float16:
		for i, h := range raw.As[uint16](src) {
			dst[i] = W(fromHalf(h))
		}
	case frame.Float32:
		assign(dst, raw.As[float32](src))
	default:
		return raw.As[W](src)
	}
	return dst
}

func assign[D wide, S integer | float32 | float64](dst []D, src []S) {
	for i, v := range src {
		dst[i] = D(v)
	}
}

func outOfRange[W wide](to frame.DType, v W) error {
	return fault("array_value_out_of_range", "Array values do not fit into dtype '%v' (e.g. %v)", to, v)
}

func narrow[W wide](dst []byte, to frame.DType, src []W) error {
	switch to {
	case frame.Bool:
		for i, v := range src {
			if dst[i] = byte(v); v != 0 && v != 1 {
				return outOfRange(to, v)
			}
		}
	case frame.Int8:
		return toIntegers(raw.As[int8](dst), to, src)
	case frame.Int16:
		return toIntegers(raw.As[int16](dst), to, src)
	case frame.Int32:
		return toIntegers(raw.As[int32](dst), to, src)
	case frame.Int64:
		return toIntegers(raw.As[int64](dst), to, src)
	case frame.Uint8:
		return toIntegers(dst, to, src)
	case frame.Uint16:
		return toIntegers(raw.As[uint16](dst), to, src)
	case frame.Uint32:
		return toIntegers(raw.As[uint32](dst), to, src)
	case frame.Uint64:
		return toIntegers(raw.As[uint64](dst), to, src)
	case frame.Float16:
		out := raw.As[uint16](dst)
		for i, v := range src {
			if out[i] = toHalf(float64(v)); out[i]&0x7fff == halfInf && !math.IsInf(float64(v), 0) {
				return outOfRange(to, v)
			}
		}
	case frame.Float32:
		out := raw.As[float32](dst)
		for i, v := range src {
			if out[i] = float32(v); math.IsInf(float64(out[i]), 0) && !math.IsInf(float64(v), 0) {
				return outOfRange(to, v)
			}
		}
	default:
		assign(raw.As[float64](dst), src)
	}
	return nil
}

func toIntegers[D integer, W wide](dst []D, to frame.DType, src []W) error {
	// A float beyond the range converts differently on each processor, so that is ruled out first.
	isFloat, limit := W(1)/2 != 0, math.Ldexp(1, 8*to.Size())
	if to < frame.Uint8 {
		limit /= 2
	}
	for i, v := range src {
		d := D(v)
		if isFloat && float64(v) != math.Trunc(float64(v)) {
			return fault("array_expected_integer", "Expected integer data, but array contains floating point values")
		}
		if W(d) != v || (d < 0) != (v < 0) || isFloat && float64(v) >= limit {
			return outOfRange(to, v)
		}
		dst[i] = d
	}
	return nil
}

const halfInf = 0x7c00

func fromHalf(h uint16) float64 {
	exponent, fraction := int(h>>10&0x1f), float64(h&0x3ff)
	f := math.Ldexp(fraction+1024, exponent-25)
	switch {
	case exponent == 0:
		f = math.Ldexp(fraction, -24)
	case exponent == 0x1f && fraction == 0:
		f = math.Inf(1)
	case exponent == 0x1f:
		return math.NaN()
	}
	if h>>15 != 0 {
		return -f
	}
	return f
}

// toHalf rounds to the nearest float16, and a tie to the even one.
func toHalf(f float64) uint16 {
	sign, size := uint16(math.Float64bits(f)>>48)&0x8000, math.Abs(f)
	switch {
	case math.IsNaN(f):
		return halfInf | 0x200
	case size >= 65520:
		return sign | halfInf
	}
	// The count of steps includes the leading bit, so one that rounds up carries into the exponent.
	exponent := max(math.Ilogb(size), -14)
	return sign | (uint16(exponent+14)<<10 + uint16(math.RoundToEven(math.Ldexp(size, 10-exponent))))
}
