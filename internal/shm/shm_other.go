//go:build !linux && !windows

package shm

import (
	"errors"
	"fmt"
	"time"
)

// Other systems have no rings. This file lets the rest of the product build there.

const Removable = false

var errUnsupported = fmt.Errorf("shared memory needs Linux or Windows: %w", errors.ErrUnsupported)

type Segment struct {
	Data []byte
	ID   uint64
}

func Create(string, int) (*Segment, error)               { return nil, errUnsupported }
func Open(string) (*Segment, error)                      { return nil, errUnsupported }
func Link(string, string) error                          { return errUnsupported }
func Remove(string) error                                { return errUnsupported }
func List() ([]string, error)                            { return nil, errUnsupported }
func Alive(int) bool                                     { return false }
func Now() float64                                       { return 0 }
func (*Segment) Close()                                  {}
func (*Segment) Restrict(Group) error                    { return errUnsupported }
func (*Segment) Named(string) (exists, same bool)        { return false, false }
func (*Segment) TryLock(int) bool                        { return false }
func (*Segment) Unlock(int)                              {}
func (*Segment) Locked(int) bool                         { return false }
func (*Segment) sleep(int, *Bell, uint32, time.Duration) {}
func (*Segment) wake(int, *Bell)                         {}
