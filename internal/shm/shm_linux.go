package shm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Removable says that a name can be removed, and then made anew, while others have its segment open.
const Removable = true

const dir = "/dev/shm/"

// Segment is a mapped segment.
type Segment struct {
	Data []byte
	ID   uint64 // tells apart the segments that a name has had
	fd   int
}

// Create makes a segment of zeros that only this user can open. It fails with fs.ErrExist if the name is taken.
func Create(name string, size int) (*Segment, error) {
	fd, err := unix.Open(dir+name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, &fs.PathError{Op: "create", Path: dir + name, Err: err}
	}
	// With the pages set aside now, a full /dev/shm is an error here and not a SIGBUS later.
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Fallocate(fd, 0, 0, int64(size))
	}
	if err != nil {
		_, _ = unix.Close(fd), Remove(name)
		return nil, &fs.PathError{Op: "create", Path: dir + name, Err: err}
	}
	return attach(name, fd)
}

// Open maps a segment, which may still be empty. It fails with fs.ErrNotExist if there is none.
func Open(name string) (*Segment, error) {
	fd, err := unix.Open(dir+name, unix.O_RDWR|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: dir + name, Err: err}
	}
	return attach(name, fd)
}

func attach(name string, fd int) (*Segment, error) {
	s := &Segment{fd: fd}
	var st unix.Stat_t
	err := unix.Fstat(fd, &st)
	if s.ID = st.Ino; err == nil && st.Size > 0 {
		s.Data, err = unix.Mmap(fd, 0, int(st.Size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, &fs.PathError{Op: "map", Path: dir + name, Err: err}
	}
	return s, nil
}

// Close unmaps the segment, which may be nil, and drops its locks.
func (s *Segment) Close() {
	if s != nil {
		_, _ = unix.Munmap(s.Data), unix.Close(s.fd)
	}
}

// Restrict leaves a segment, whoever created it, to this user and to the group's members.
func (s *Segment) Restrict(group Group) error {
	if group == NoGroup {
		return unix.Fchmod(s.fd, 0o600)
	}
	if err := unix.Fchown(s.fd, -1, int(group)); err != nil {
		return fmt.Errorf("cannot share with group %d, of which this user must be a member: %w",
			group, err)
	}
	return unix.Fchmod(s.fd, 0o660)
}

// Named reports whether name exists, and whether it is s.
func (s *Segment) Named(name string) (exists, same bool) {
	var st unix.Stat_t
	exists = unix.Lstat(dir+name, &st) == nil
	return exists, exists && st.Ino == s.ID
}

// Link gives a segment a second name.
func Link(name, second string) error { return os.Link(dir+name, dir+second) }

// Remove removes a name.
func Remove(name string) error { return unix.Unlink(dir + name) }

// List returns the names of all segments.
func List() (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if e.Type().IsRegular() {
			names = append(names, e.Name())
		}
	}
	return names, err
}

// The locks belong to the open file, not the process, so two segments in one process contend as strangers do.
func (s *Segment) lock(command int, kind int16, i int) (unix.Flock_t, error) {
	l := unix.Flock_t{Type: kind, Start: int64(i), Len: 1}
	err := unix.FcntlFlock(uintptr(s.fd), command, &l)
	return l, err
}

// TryLock takes lock i, unless another has it.
func (s *Segment) TryLock(i int) bool {
	_, err := s.lock(unix.F_OFD_SETLK, unix.F_WRLCK, i)
	return err == nil
}

// Unlock gives up lock i.
func (s *Segment) Unlock(i int) { _, _ = s.lock(unix.F_OFD_SETLK, unix.F_UNLCK, i) }

// Locked reports whether another has lock i.
func (s *Segment) Locked(i int) bool {
	l, err := s.lock(unix.F_OFD_GETLK, unix.F_WRLCK, i)
	return err == nil && l.Type != unix.F_UNLCK
}

const futexWait, futexWake = 0, 1

func (*Segment) sleep(_ int, b *Bell, seen uint32, timeout time.Duration) {
	t := unix.NsecToTimespec(int64(timeout))
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.rings)), futexWait, uintptr(seen), uintptr(unsafe.Pointer(&t)), 0, 0)
}

func (*Segment) wake(_ int, b *Bell) {
	_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.rings)), futexWake, 1)
}

// Alive reports whether a process exists.
func Alive(pid int) bool { return !errors.Is(unix.Kill(pid, 0), unix.ESRCH) }

var started, startedAt = func() (time.Time, float64) {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t)
	return time.Now(), float64(t.Nano()) / 1e9
}()

// Now is the clock of Python's perf_counter, in seconds, which all processes share. Go's monotonic clock is the
// same one, and is read without a system call.
func Now() float64 { return startedAt + time.Since(started).Seconds() }
