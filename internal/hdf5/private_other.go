//go:build !linux && !windows

package hdf5

import "errors"

func openPrivately(string) (lookup func(string) uintptr, err error) {
	return nil, errors.New("it is loaded only on Linux and Windows")
}
