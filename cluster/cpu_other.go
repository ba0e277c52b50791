//go:build !amd64

package cluster

func fastestKernels(Format) cpuKernels { return portableKernels }
