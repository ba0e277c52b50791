//go:build !amd64

package photon

import "github.com/photonflow/photonflow/frame"

func fastestKernels(t frame.DType) cpuKernels { return portableKernels(t) }
