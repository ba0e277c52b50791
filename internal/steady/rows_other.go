//go:build !amd64

package steady

func fastestKernels() rowKernels { return portableKernels }

func mirrorFast(dst, src []uint16, top int32) { mirrorGo(dst, src, top) }
