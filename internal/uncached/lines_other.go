//go:build !amd64

package uncached

func copyLines(dst, src []byte) { copy(dst, src) }
