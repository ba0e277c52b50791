package ops

import (
	"io"
	"sync"
)

// spare keeps the job or the histogram of the last call, for the next one with the same settings: making one on a
// GPU takes longer than most calls. Whoever takes it resets it.
type spare[K comparable, T io.Closer] struct {
	mu    sync.Mutex
	key   K
	value T
	full  bool
}

// use calls do with the spare, if it fits key, and otherwise with a fresh value. One that has failed is not kept.
func (s *spare[K, T]) use(key K, fresh func() (T, error), do func(T) error) (err error) {
	s.mu.Lock()
	value, found := s.value, s.full && s.key == key
	s.full = s.full && !found
	s.mu.Unlock()
	if !found {
		if value, err = fresh(); err != nil {
			return err
		}
	}
	discard := true
	defer func() {
		if discard {
			_ = value.Close()
		}
	}()
	if err := do(value); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.key, s.value, value = key, value, s.value
	s.full, discard = true, s.full
	return nil
}

func (s *spare[K, T]) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.full {
		return nil
	}
	s.full = false
	return s.value.Close()
}
