//go:build cgo

package main

// #include <stdint.h>
import "C"

import (
	"unsafe"

	"github.com/photonflow/photonflow/internal/capi"
)

//export pf_find_one
func pf_find_one(finder C.uint64_t, pixels C.uintptr_t, number C.uint64_t, room unsafe.Pointer, size C.int64_t) C.int64_t {
	return C.int64_t(capi.FindOne(uint64(finder), uintptr(pixels), uint64(number), unsafe.Slice((*byte)(room), size)))
}
