// Package raw views slices of plain numbers as bytes and back, without a copy.
package raw

import "unsafe"

// Bytes returns the memory of s. T must hold no pointers.
func Bytes[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(*new(T))))
}

// As returns the whole elements in b, which must be aligned for T. T must hold no pointers.
func As[T any](b []byte) []T {
	n := len(b) / int(unsafe.Sizeof(*new(T)))
	if n == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&b[0])), n)
}
