//go:build unix

package output

import (
	"errors"
	"os"
	"syscall"
)

// openLocked opens or makes a file, without truncating it, as its only writer.
func openLocked(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	// Any other error is from a file system without locks, as Lustre often is. Writing there must still work.
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		_ = f.Close()
		return nil, ErrBusy
	}
	return f, nil
}
