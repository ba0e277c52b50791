//go:build unix

package output

import (
	"errors"
	"os"
	"syscall"
)

// flock is a variable so that tests can stand in for a file system without locks.
var flock = syscall.Flock

// openLocked makes a new file, or opens an existing one, as its only writer. Some cluster file
// systems have no locks, and writing there must still work: locked is then false.
func openLocked(path string, create bool) (_ *os.File, locked bool, err error) {
	flags := os.O_RDWR
	if create {
		flags |= os.O_CREATE | os.O_EXCL
	}
	f, err := os.OpenFile(path, flags, 0o666)
	if err != nil {
		return nil, false, err
	}
	err = flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		_ = f.Close()
		return nil, false, ErrBusy
	}
	return f, err == nil, nil
}
