//go:build linux || windows

package shm

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"
)

// pair maps one new segment twice.
func pair(t *testing.T) (name string, a, b *Segment) {
	name = fmt.Sprintf("shmtest-%016x", rand.Uint64())
	if _, err := Open(name); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("opening a new name: %v", err)
	}
	a, err := Create(name, 100)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { a.Close(); _ = Remove(name) })
	if b, err = Open(name); err != nil {
		t.Fatal(err)
	}
	return name, a, b
}

func TestMemoryAndLocksAreShared(t *testing.T) {
	name, a, b := pair(t)
	if _, err := Create(name, 100); !errors.Is(err, fs.ErrExist) {
		t.Errorf("creating it again: %v", err)
	}
	if a.Data[99] = 7; b.Data[99] != 7 || a.ID != b.ID {
		t.Error("the two mappings differ")
	}
	if a.Locked(1) || !b.TryLock(1) || !a.Locked(1) || a.TryLock(1) || !a.TryLock(2) || b.TryLock(2) {
		t.Error("the locks do not exclude each other, or exclude too much")
	}
	if a.Unlock(2); !b.TryLock(2) {
		t.Error("a lock outlasted Unlock")
	}
	if b.Close(); a.Locked(1) {
		t.Error("a lock outlasted its segment")
	}
}

// One lost ring would leave both sides asleep for an hour.
func TestNoRingIsLost(t *testing.T) {
	_, a, b := pair(t)
	defer b.Close()
	type table struct {
		bells [2]Bell
		turn  atomic.Int32
	}
	done := make(chan bool)
	for me, s := range []*Segment{a, b} {
		go func() {
			shared := (*table)(unsafe.Pointer(&s.Data[0]))
			for turn := me; turn < 4000; {
				if seen := shared.bells[me].Rings(); int(shared.turn.Load()) != turn {
					s.Sleep(me, &shared.bells[me], seen, time.Hour)
					continue
				}
				shared.turn.Add(1)
				s.Ring(1-me, &shared.bells[1-me])
				turn += 2
			}
			done <- true
		}()
	}
	for range 2 {
		select {
		case <-done:
		case <-time.After(time.Minute):
			t.Fatal("a ring was lost")
		}
	}
}

func TestAlive(t *testing.T) {
	self, _ := os.Executable()
	cmd := exec.Command(self, "-test.run=^$")
	if err := cmd.Run(); err != nil {
		t.Fatal(err)
	}
	if !Alive(os.Getpid()) || Alive(cmd.Process.Pid) {
		t.Error("this process is dead, or one that has ended is alive")
	}
}
