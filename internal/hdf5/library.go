// Package hdf5 binds libhdf5 at run time, so that a build needs neither cgo nor the library.
//
// The library is used for a file's structure. Chunks are moved as they are stored, and are
// unpacked in Go, so no filter plugin is needed.
package hdf5

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// ErrNoLibrary is the cause of every error that comes from the lack of a usable libhdf5.
var ErrNoLibrary = errors.New("HDF5 files need libhdf5")

const installAdvice = `install it with pip install h5py, conda install hdf5 or ` +
	`apt install libhdf5-dev, or name it in ` + pathVariable

// oldest is the first version that has H5Dread_chunk and H5Dwrite_chunk.
var oldest = [3]uint32{1, 10, 3}

// A symbol is a function or a variable of the library.
type symbol struct {
	names    []string // the first that the library has is taken
	optional bool
	addr     uintptr // 0 if it is optional and absent
}

var symbols []*symbol

// declare binds a symbol when the library is loaded. Call it for a package variable, in any file.
// Further names are those that other versions have for the same signature.
func declare(names ...string) *symbol {
	s := &symbol{names: names}
	symbols = append(symbols, s)
	return s
}

// declareOptional is declare for a symbol that some versions lack.
func declareOptional(names ...string) *symbol {
	s := declare(names...)
	s.optional = true
	return s
}

// value returns the identifier in a variable, such as H5T_STD_U16LE_g. Call it inside locked.
func (s *symbol) value() id { return *(*id)(pointer(s.addr)) }

var (
	h5open              = declare("H5open")
	h5dontAtexit        = declare("H5dont_atexit")
	h5PLsetLoadingState = declare("H5PLset_loading_state")
)

// Library describes the libhdf5 that is in use.
type Library struct {
	Path    string
	Version string // as in "1.14.6"
}

var (
	// mu is held around every call, since most builds of the library are not thread-safe.
	mu     sync.Mutex
	loaded Library
)

// Load finds the library and loads it, once for the process. After a failure it looks again.
// The other functions call it themselves.
func Load() (Library, error) {
	mu.Lock()
	defer mu.Unlock()
	err := load()
	return loaded, err
}

func load() error {
	if loaded.Path != "" {
		return nil
	}
	paths := candidates()
	if named := os.Getenv(pathVariable); named != "" && len(paths) == 0 {
		return fmt.Errorf("%w, and there is none at %s=%s", ErrNoLibrary, pathVariable, named)
	}
	var first error
	for _, path := range paths {
		version, err := bind(path)
		if err == nil {
			loaded = Library{path, version}
			return nil
		}
		if first == nil {
			first = fmt.Errorf("%w, and %s cannot be used (%w); %s",
				ErrNoLibrary, path, err, installAdvice)
		}
	}
	if first != nil {
		return first
	}
	return fmt.Errorf("%w; %s", ErrNoLibrary, installAdvice)
}

// bind loads the library at path, and returns its version.
func bind(path string) (string, error) {
	lookup, err := openPrivately(path)
	if err != nil {
		return "", err
	}
	getVersion := lookup("H5get_libversion")
	if getVersion == 0 {
		return "", errors.New("it is not libhdf5")
	}
	for _, s := range symbols {
		s.addr = 0
		for _, name := range s.names {
			if s.addr == 0 {
				s.addr = lookup(name)
			}
		}
	}
	// At exit the library would free its state, perhaps under a goroutine that is in a call.
	if h5dontAtexit.addr != 0 {
		purego.SyscallN(h5dontAtexit.addr)
	}
	var v [3]uint32
	purego.SyscallN(getVersion, uintptr(unsafe.Pointer(&v[0])), uintptr(unsafe.Pointer(&v[1])),
		uintptr(unsafe.Pointer(&v[2])))
	version := fmt.Sprintf("%d.%d.%d", v[0], v[1], v[2])
	if slices.Compare(v[:], oldest[:]) < 0 {
		return "", fmt.Errorf("it is version %s, and the oldest that works is %d.%d.%d",
			version, oldest[0], oldest[1], oldest[2])
	}
	for _, s := range symbols {
		if s.addr == 0 && !s.optional {
			return "", fmt.Errorf("version %s lacks %s", version, s.names[0])
		}
	}
	return version, withCalls(func(c *calls) {
		c.do(h5open)
		// A plugin would bring in the copy of the library that it was linked to.
		c.do(h5PLsetLoadingState, 0)
	})
}
