//go:build !amd64

package gains

func fastest[T Value]() kernels[T] { return plain[T]() }
