//go:build !amd64

package gains

func forms[T Value]() []kernels[T] { return []kernels[T]{plain[T]()} }
