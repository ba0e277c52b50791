package ring

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/photonflow/photonflow/internal/shm"
)

// A claim is an exporter's hold on a name: the cuda-link segment, locked.
//
// Python unlinks any segment that it has opened when it exits, even another's. So the segment has a second name,
// the anchor, which keeps other exporters out and from which the first is restored.
type claim struct {
	name, anchor string
	segment      *shm.Segment
	lastSession  uint64
	group        shm.Group
}

var errTryAgain = errors.New("the segment keeps changing")

// claimName takes over the segment of a dead exporter if it has the same form, since stock importers that are
// still attached then follow. Otherwise it tells them to reconnect, and makes a new one.
func claimName(name string, w wire, group shm.Group) (c *claim, err error) {
	c = &claim{name: name, anchor: name, group: group}
	if shm.Removable {
		c.anchor += suffix
	}
	const tries = 8
	for range tries {
		if err = c.try(w); err == nil {
			return c, nil
		}
		c.segment.Close()
		if c.segment = nil; !errors.Is(err, errTryAgain) {
			break
		}
	}
	return nil, err
}

func (c *claim) try(want wire) (err error) {
	size := want.size(want.nSlots)
	if c.segment, err = c.open(size); errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) {
		return errTryAgain
	} else if err != nil {
		return err
	}
	if !c.lock() {
		return ErrNameTaken
	}
	if _, same := c.segment.Named(c.anchor); !same {
		return errTryAgain
	}
	if exists, same := c.segment.Named(c.name); exists && !same { // a stock exporter has been here since
		_ = shm.Remove(c.anchor)
		return errTryAgain
	}
	old, err := parseWire(c.segment.Data)
	if err = c.checkAbandoned(old, err); err != nil {
		_ = shm.Remove(c.anchor)
		return err
	}
	if old.data != nil {
		c.lastSession = max(c.lastSession, old.session())
		old.setShutDown() // the new session clears it
	}
	reusable := len(c.segment.Data) == size && (old.data == nil || old.magicNumber() == want.magicNumber())
	if shm.Removable && !reusable {
		c.unlink()
		return errTryAgain
	}
	c.removeSides()
	if err = c.segment.Restrict(c.group); err != nil {
		c.unlink()
	}
	return err
}

// lock is patient for a moment, since the system may drop a killed process's locks a little after its end.
func (c *claim) lock() bool {
	for start := time.Now(); !c.segment.TryLock(0); time.Sleep(tick / 20) {
		if time.Since(start) > 2*tick {
			return false
		}
	}
	return true
}

func (c *claim) open(size int) (*shm.Segment, error) {
	if shm.Removable {
		// Anything but a segment that we may use is refused before it gets an anchor.
		s, err := shm.Open(c.name)
		if s.Close(); err == nil {
			err = shm.Link(c.name, c.anchor)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	s, err := shm.Open(c.anchor)
	if errors.Is(err, fs.ErrNotExist) {
		return shm.Create(c.anchor, size)
	}
	return s, err
}

// checkAbandoned refuses a segment that is not a ring, or that a stock exporter, which takes no lock, is using.
func (c *claim) checkAbandoned(old wire, parseErr error) error {
	data := c.segment.Data
	switch {
	case errors.Is(parseErr, errNotReady) && ringSized(len(data)):
		return nil
	case parseErr != nil && (len(data) < 4 || !knownMagic(le.Uint32(data))):
		return errors.New("the name belongs to shared memory that is not a ring")
	case parseErr != nil || old.shutDown() || old.ours():
		return nil
	}
	if side, err := shm.Open(sideName(c.name, old.session())); err == nil { // it was ours, and its lock is free
		side.Close()
		return nil
	}
	if pid := old.exporterPID(); pid > 0 {
		if shm.Alive(pid) {
			return fmt.Errorf("%w: process %d", ErrNameTaken, pid)
		}
		return nil
	}
	// v0.5 has no sign of life but its frames.
	const watch = 250 * time.Millisecond
	before := old.index().Load()
	if time.Sleep(watch); old.index().Load() != before {
		return ErrNameTaken
	}
	return nil
}

// ringSized is all that tells a ring whose exporter died before writing its magic number from a stranger's zeros.
func ringSized(size int) bool {
	for _, l := range layouts {
		for slots := 1; slots <= MaxSlots; slots++ {
			if size == l.size(slots) {
				return true
			}
		}
	}
	return size == 0 || !shm.Removable && size == pageSize
}

func knownMagic(magic uint32) bool {
	for _, l := range layouts {
		if l.has(magic) {
			return true
		}
	}
	return magic == obsoleteMagic
}

// removeSides removes what killed exporters have left.
func (c *claim) removeSides() {
	names, _ := shm.List()
	for _, name := range names {
		if strings.HasPrefix(name, c.name+suffix+".") {
			_ = shm.Remove(name)
		}
	}
}

// restore gives the segment its name, if that is free.
func (c *claim) restore() error {
	if exists, _ := c.segment.Named(c.name); exists {
		return nil
	}
	return shm.Link(c.anchor, c.name)
}

func (c *claim) unlink() {
	for _, name := range []string{c.name, c.anchor} {
		if _, same := c.segment.Named(name); same {
			_ = shm.Remove(name)
		}
	}
}
