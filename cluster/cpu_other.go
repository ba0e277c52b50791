//go:build !amd64

package cluster

func vectorKernels(Format) []cpuKernels { return nil }
