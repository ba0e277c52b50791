//go:build cgo

// Lib is the shared library that the Python package loads. Build it with -buildmode=c-shared.
package main

// #include <stdint.h>
import "C"

import (
	"github.com/photonflow/photonflow/internal/capi"
	"github.com/photonflow/photonflow/internal/hdf5"
)

// The result is freed with pf_free.
//
//export pf_call
func pf_call(name, message *C.char) *C.char {
	return C.CString(string(capi.Call(C.GoString(name), []byte(C.GoString(message)))))
}

//export pf_release
func pf_release(handle C.uint64_t) { capi.Release(uint64(handle)) }

// Only Python knows where its packages are.
//
//export pf_look_for_hdf5
func pf_look_for_hdf5(folder *C.char) { hdf5.LookIn(C.GoString(folder)) }

func main() {}
