package cluster

import (
	"errors"

	"github.com/photonflow/photonflow/internal/fault"
	"github.com/photonflow/photonflow/internal/raw"
)

// A snapshot is a copy of some of a finder's planes, all from the same moment between two batches.
//
// Only the copy itself holds up the search. The memory is made ready before it, and on a GPU the wait for the batches
// in flight and the download come after it.
type snapshot struct {
	planes map[plane][]byte
	// locked, if set, runs at that moment under the finder's mutex, before the planes are copied.
	locked func() error
	// counted, if set, runs when the batches before that moment are counted and the later ones are not.
	counted func()
}

// mapped returns n elements of no certain value. The system maps new memory when it is first written, which takes
// longer than a copy, so that is done here.
func mapped[T uint64 | float64](n int) []T {
	const pageElements = 4096 / 8
	values := make([]T, n)
	for i := 0; i < n; i += pageElements {
		values[i] = 1
	}
	return values
}

// want adds a plane of n elements to the snapshot, and returns the slice that it will fill.
func want[T uint64 | float64](s *snapshot, p plane, n int) []T {
	values := mapped[T](n)
	if s.planes == nil {
		s.planes = map[plane][]byte{}
	}
	s.planes[p] = raw.Bytes(values)
	return values
}

// take fills the snapshot's planes.
func (f *Finder) take(s *snapshot) error {
	var copies planeCopies
	counted, err := f.startSnapshot(s, &copies)
	if err != nil {
		return err
	}
	defer f.readers.Done()
	err = <-counted
	return errors.Join(err, copies.wait(), f.fault())
}

// startSnapshot returns a channel that tells when all the copies have been started. If it succeeds, the caller is
// among the finder's readers.
func (f *Finder) startSnapshot(s *snapshot, copies *planeCopies) (<-chan error, error) {
	if err := f.lock(); err != nil {
		return nil, err
	}
	defer f.mu.Unlock()
	if err := f.fault(); err != nil {
		return nil, err
	}
	if s.locked != nil {
		if err := s.locked(); err != nil {
			return nil, err
		}
	}
	for p, dst := range s.planes {
		if p != hitsPlane {
			copies.start(f.engine, p, dst)
		}
	}
	// A batch enters the hit map and the tally when it is settled, so those are copied in turn with the settling.
	counted := make(chan error, 1)
	f.readers.Add(1)
	f.inTurn(func() {
		counted <- fault.Catch(func() error {
			if dst, wanted := s.planes[hitsPlane]; wanted {
				copies.start(f.engine, hitsPlane, dst)
			}
			if s.counted != nil {
				s.counted()
			}
			return nil
		})
	})
	return counted, nil
}

// planeCopies are the copies of one snapshot that are under way.
type planeCopies struct {
	waits []func() error
	err   error
}

func (c *planeCopies) start(e engine, p plane, dst []byte) {
	wait, err := e.snapshot(p, dst)
	if err != nil {
		c.err = err
		return
	}
	c.waits = append(c.waits, wait)
}

func (c *planeCopies) wait() error {
	err := c.err
	for _, wait := range c.waits {
		err = errors.Join(err, wait())
	}
	return err
}
