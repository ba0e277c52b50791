//go:build !amd64

package mapfile

// Stream is copy for slices of equal length.
func Stream(dst, src []byte) { copy(dst, src) }
