//go:build unix

package input

import (
	"os"
	"syscall"
)

// Identify returns the ID of the file that path leads to.
func Identify(path string) (ID, error) {
	info, err := os.Stat(path)
	if err != nil {
		return ID{}, err
	}
	st := info.Sys().(*syscall.Stat_t)
	return ID{uint64(st.Dev), st.Ino}, nil //nolint:unconvert // Dev is narrower on some systems
}
