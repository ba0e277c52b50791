//go:build !linux

package wire

func (f *outFile) writeMapped([]byte, int64) (bool, error) { return false, nil }

func (f *outFile) unmap() {}
