//go:build !linux

package detector

import "os"

// readPair fills a and then b from offset on.
func readPair(f *os.File, a, b []byte, offset int64) error { return finishPair(f, a, b, offset, 0) }
