package output

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/photonflow/photonflow/internal/setting"
)

// Where there are no locks, a writer shows that it lives by touching its file. These are variables
// for the tests.
var (
	heartbeat = 500 * time.Millisecond
	patience  = 3 * time.Second // for the next beat
)

// A claim is one writer's partial file. No other writer ever writes into it, but one may take its
// name where locks fail, or hold on one machine only. So the name is checked before each use.
type claim struct {
	*os.File
	info fs.FileInfo
}

// claimPartial makes the partial file of the output at path.
func claimPartial(path string, force bool) (claim, error) {
	for range 8 {
		c, locked, err := openClaim(path+Suffix, true)
		switch {
		case errors.Is(err, fs.ErrExist):
			if err := removeLeftover(path, force); err != nil {
				return claim{}, err
			}
		case err != nil:
			return claim{}, CannotWrite(path, err)
		case !c.holds():
			_ = c.Close()
		default:
			if !locked {
				go c.beat(heartbeat)
			}
			return c, nil
		}
	}
	return claim{}, CannotWrite(path, ErrBusy)
}

func openClaim(partial string, create bool) (c claim, locked bool, err error) {
	if c.File, locked, err = openLocked(partial, create); err != nil {
		return claim{}, false, err
	}
	if c.info, err = c.Stat(); err != nil {
		_ = c.Close()
	}
	return c, locked, err
}

// removeLeftover frees the partial name, unless its writer lives or its data needs force. It is
// not truncated, since someone may be reading it.
func removeLeftover(path string, force bool) error {
	partial := path + Suffix
	if info, err := os.Lstat(partial); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("cannot write %s: %s is in the way, and is not a regular file",
			path, partial)
	}
	old, locked, err := openClaim(partial, false)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return CannotWrite(path, err)
	}
	defer old.Close()
	switch {
	case !locked && old.beats():
		return CannotWrite(path, ErrBusy)
	case !old.holds(): // its writer has renamed or removed it since
		return nil
	case old.info.Size() > 0 && !force:
		return Existsf("%s holds the data of an unfinished run; move it away, or %v replaces it",
			partial, setting.On("force"))
	}
	if err := os.Remove(partial); !errors.Is(err, fs.ErrNotExist) {
		return CannotWrite(path, err)
	}
	return nil
}

// holds reports whether the file still has its name.
func (c claim) holds() bool {
	named, err := os.Lstat(c.Name())
	return err == nil && os.SameFile(c.info, named)
}

// beat touches the file until it is closed or loses its name.
func (c claim) beat(period time.Duration) {
	for now := range time.Tick(period) {
		if _, err := c.Stat(); errors.Is(err, fs.ErrClosed) || !c.holds() {
			return
		}
		_ = os.Chtimes(c.Name(), now, now)
	}
}

// beats waits for a sign of the file's writer. It looks for a change, since that writer's clock
// may differ from ours.
func (c claim) beats() bool {
	const longAgo = 10 * time.Minute
	if time.Since(c.info.ModTime()) > longAgo {
		return false
	}
	for start := time.Now(); time.Since(start) < patience; time.Sleep(heartbeat / 4) {
		f, err := os.Open(c.Name()) // NFS asks its server at an open, and not at every stat
		if err != nil {
			return false
		}
		now, err := f.Stat()
		_ = f.Close()
		if err == nil && !now.ModTime().Equal(c.info.ModTime()) {
			return true
		}
	}
	return false
}
