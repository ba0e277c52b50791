package shm

import (
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Removable says that a name can be removed, and then made anew, while others have its segment open.
const Removable = false

var (
	kernel32             = windows.NewLazySystemDLL("kernel32.dll")
	openFileMapping      = kernel32.NewProc("OpenFileMappingW")
	performanceCounter   = kernel32.NewProc("QueryPerformanceCounter")
	performanceFrequency = kernel32.NewProc("QueryPerformanceFrequency")
)

// Segment is a mapped segment. Its length is rounded up to whole pages.
type Segment struct {
	Data []byte
	ID   uint64 // always 0: a name keeps its segment while anyone has it open

	name    string
	mapping windows.Handle
	mu      sync.Mutex
	objects map[string]windows.Handle // the locks held, and the bells used
}

func wide(name string) *uint16 { return &windows.StringToUTF16(name)[0] }

// Create makes a segment of zeros. It fails with fs.ErrExist if the name is taken.
func Create(name string, size int) (*Segment, error) {
	h, err := windows.CreateFileMapping(windows.InvalidHandle, nil, windows.PAGE_READWRITE, uint32(size>>32), uint32(size), wide(name))
	if err != nil {
		_ = windows.CloseHandle(h)
		return nil, &fs.PathError{Op: "create", Path: name, Err: err}
	}
	return attach(name, h)
}

// Open maps a segment. It fails with fs.ErrNotExist if there is none.
func Open(name string) (*Segment, error) {
	h, _, err := openFileMapping.Call(windows.FILE_MAP_WRITE|windows.FILE_MAP_READ, 0, uintptr(unsafe.Pointer(wide(name))))
	if h == 0 {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return attach(name, windows.Handle(h))
}

func attach(name string, h windows.Handle) (*Segment, error) {
	var info windows.MemoryBasicInformation
	addr, err := windows.MapViewOfFile(h, windows.FILE_MAP_WRITE, 0, 0, 0)
	if err == nil {
		err = windows.VirtualQuery(addr, &info, unsafe.Sizeof(info))
	}
	if err != nil {
		_, _ = windows.UnmapViewOfFile(addr), windows.CloseHandle(h)
		return nil, &fs.PathError{Op: "map", Path: name, Err: err}
	}
	data := unsafe.Slice(*(**byte)(unsafe.Pointer(&addr)), info.RegionSize)
	return &Segment{Data: data, name: name, mapping: h, objects: map[string]windows.Handle{}}, nil
}

// Close unmaps the segment, which may be nil, and drops its locks.
func (s *Segment) Close() {
	if s == nil {
		return
	}
	for _, h := range s.objects {
		_ = windows.CloseHandle(h)
	}
	_, _ = windows.UnmapViewOfFile(uintptr(unsafe.Pointer(&s.Data[0]))), windows.CloseHandle(s.mapping)
}

// Restrict does nothing: a mapping has its creator's default rights.
func (*Segment) Restrict(Group) error { return nil }

// Named reports whether name exists, and whether it is s.
func (s *Segment) Named(name string) (exists, same bool) { return name == s.name, name == s.name }

// Link is not possible.
func Link(string, string) error { return errors.ErrUnsupported }

// Remove does nothing: a name goes with its last user.
func Remove(string) error { return nil }

// List is not possible.
func List() ([]string, error) {
	return nil, fmt.Errorf("listing shared memory on Windows: %w", errors.ErrUnsupported)
}

// A lock is a named event, which exists for as long as its holder has it open.
func (s *Segment) lockName(i int) string { return fmt.Sprintf("%s.photonflow.lock%d", s.name, i) }

// TryLock takes lock i, unless another has it.
func (s *Segment) TryLock(i int) bool {
	h, err := windows.CreateEvent(nil, 0, 0, wide(s.lockName(i)))
	if err != nil {
		_ = windows.CloseHandle(h)
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects[s.lockName(i)] = h
	return true
}

// Unlock gives up lock i.
func (s *Segment) Unlock(i int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = windows.CloseHandle(s.objects[s.lockName(i)])
	delete(s.objects, s.lockName(i))
}

// Locked reports whether another has lock i.
func (s *Segment) Locked(i int) bool {
	h, err := windows.OpenEvent(windows.SYNCHRONIZE, false, wide(s.lockName(i)))
	_ = windows.CloseHandle(h)
	return err == nil
}

// Windows has no futex between processes, so a bell is an auto-reset event.
func (s *Segment) bell(i int) windows.Handle {
	name := fmt.Sprintf("%s.bell%d", s.name, i)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.objects[name] == 0 {
		s.objects[name], _ = windows.CreateEvent(nil, 0, 0, wide(name))
	}
	return s.objects[name]
}

func (s *Segment) sleep(i int, b *Bell, seen uint32, timeout time.Duration) {
	if bell := s.bell(i); b.rings.Load() == seen {
		_, _ = windows.WaitForSingleObject(bell, uint32(timeout.Milliseconds()+1))
	}
}

func (s *Segment) wake(i int, _ *Bell) { _ = windows.SetEvent(s.bell(i)) }

// Alive reports whether a process exists.
func Alive(pid int) bool {
	h, err := windows.OpenProcess(windows.SYNCHRONIZE, false, uint32(pid))
	if err != nil {
		return !errors.Is(err, windows.ERROR_INVALID_PARAMETER)
	}
	defer windows.CloseHandle(h) //nolint:errcheck // nothing to do about it
	state, _ := windows.WaitForSingleObject(h, 0)
	return state != windows.WAIT_OBJECT_0
}

// Now is the clock of Python's perf_counter, in seconds, which all processes share.
func Now() float64 {
	var count, frequency int64
	_, _, _ = performanceCounter.Call(uintptr(unsafe.Pointer(&count)))
	_, _, _ = performanceFrequency.Call(uintptr(unsafe.Pointer(&frequency)))
	return float64(count) / float64(frequency)
}
