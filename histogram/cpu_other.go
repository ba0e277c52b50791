//go:build !amd64

package histogram

func fastestKernels(c *config) cpuKernels { return portableKernels(c) }
