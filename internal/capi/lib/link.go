//go:build cgo

package main

// #include <stdint.h>
import "C"

import "github.com/photonflow/photonflow/internal/capi"

// An export has a few microseconds to spare, and pf_call would take more.
//
//export pf_link_export
func pf_link_export(exporter C.uint64_t, address C.uintptr_t, size C.int64_t, stream C.uintptr_t, first C.int64_t, sourceTime C.uint64_t, streamID C.uint32_t) C.int32_t {
	return C.int32_t(capi.Export(uint64(exporter), capi.RawFrames{
		Address: uintptr(address), Size: int(size), Stream: uintptr(stream),
		First: int64(first), SourceTime: uint64(sourceTime), StreamID: uint32(streamID),
	}))
}
