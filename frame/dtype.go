package frame

import (
	"fmt"
	"strings"
)

// DType is the type of an array's elements. They are little-endian.
type DType uint8

// The element types. The zero DType is none of them.
const (
	Bool DType = iota + 1
	Int8
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float16
	BFloat16
	Float32
	Float64
	Complex64
	Complex128
)

var (
	dtypeNames = [...]string{"none", "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
		"float16", "bfloat16", "float32", "float64", "complex64", "complex128"}
	dtypeSizes = [...]int{0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16}
)

// ParseDType returns the type with NumPy's name.
func ParseDType(name string) (DType, error) {
	for t := Bool; t <= Complex128; t++ {
		if name == dtypeNames[t] {
			return t, nil
		}
	}
	return 0, fmt.Errorf("element type %q: want one of %s", name, strings.Join(dtypeNames[1:], ", "))
}

// String returns NumPy's name for t.
func (t DType) String() string {
	if t > Complex128 {
		return fmt.Sprintf("DType(%d)", uint8(t))
	}
	return dtypeNames[t]
}

// Size returns the bytes in one element, or 0 if t is not a type.
func (t DType) Size() int {
	if t > Complex128 {
		return 0
	}
	return dtypeSizes[t]
}

// MarshalText returns the name.
func (t DType) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText parses the name.
func (t *DType) UnmarshalText(name []byte) (err error) {
	*t, err = ParseDType(string(name))
	return err
}

// Element is a Go type that an array can hold. Go has none for Float16 and BFloat16.
type Element interface {
	bool | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64 | complex64 | complex128
}

// DTypeOf returns the DType of T.
func DTypeOf[T Element]() DType {
	switch any(*new(T)).(type) {
	case bool:
		return Bool
	case int8:
		return Int8
	case int16:
		return Int16
	case int32:
		return Int32
	case int64:
		return Int64
	case uint8:
		return Uint8
	case uint16:
		return Uint16
	case uint32:
		return Uint32
	case uint64:
		return Uint64
	case float32:
		return Float32
	case float64:
		return Float64
	case complex64:
		return Complex64
	}
	return Complex128
}
