package detector

import (
	"os"

	"golang.org/x/sys/unix"
)

// readPair fills a and then b from offset on, in one system call. F must stay open meanwhile.
func readPair(f *os.File, a, b []byte, offset int64) error {
	n, err := unix.Preadv(int(f.Fd()), [][]byte{a, b}, offset)
	if err != nil {
		n = 0 // plain reads get past an interruption, and name the file in a real error
	}
	return finishPair(f, a, b, offset, n)
}
