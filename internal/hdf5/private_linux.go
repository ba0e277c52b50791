package hdf5

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// openPrivately loads a copy of the library that nothing else in the process can get. h5py may
// load the same file, before or after, and its lock would not keep our calls apart from its own.
func openPrivately(path string) (lookup func(string) uintptr, err error) {
	runtime.LockOSThread() // the reason for a failure is kept for each thread
	defer runtime.UnlockOSThread()
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return nil, err
	}
	image, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file, err := elf.NewFile(bytes.NewReader(image))
	if err != nil || file.Class != elf.ELFCLASS64 {
		return nil, errors.New("it is not a 64-bit shared library")
	}
	loadNeighbours(file, filepath.Dir(path))
	makeAnonymous(file, image)
	lib, err := loadFromMemory(image)
	if err != nil {
		lib, err = loadFromTemporaryFile(image)
	}
	if err != nil {
		return nil, err
	}
	return func(name string) uintptr {
		addr, _ := purego.Dlsym(lib, name)
		return addr
	}, nil
}

const (
	loadFlags    = purego.RTLD_NOW | purego.RTLD_LOCAL
	onlyIfLoaded = 4 // RTLD_NOLOAD
)

// loadNeighbours loads what the library needs from places relative to its folder, which the copy
// would not find. A failure shows when the copy is loaded.
func loadNeighbours(file *elf.File, folder string) {
	rpath, _ := file.DynString(elf.DT_RPATH)
	runpath, _ := file.DynString(elf.DT_RUNPATH)
	origin := strings.NewReplacer("${ORIGIN}", folder, "$ORIGIN", folder)
	places := filepath.SplitList(origin.Replace(strings.Join(append(rpath, runpath...), ":")))
	needed, _ := file.ImportedLibraries()
	for _, name := range needed {
		if _, err := purego.Dlopen(name, loadFlags|onlyIfLoaded); err == nil {
			continue
		}
		for _, place := range append(places, folder) {
			if _, err := purego.Dlopen(filepath.Join(place, name), loadFlags); err == nil {
				break
			}
		}
	}
}

// makeAnonymous turns the image's DT_SONAME entry into DT_SYMBOLIC. Without a name, the copy is
// not given to a later library that needs libhdf5. Being symbolic, it calls its own functions,
// and not those of a libhdf5 that was loaded globally.
func makeAnonymous(file *elf.File, image []byte) {
	const entryBytes = 16
	for _, segment := range file.Progs {
		end := segment.Off + segment.Filesz
		if segment.Type != elf.PT_DYNAMIC || end > uint64(len(image)) {
			continue
		}
		for at := segment.Off; at+entryBytes <= end; at += entryBytes {
			if elf.DynTag(file.ByteOrder.Uint64(image[at:])) == elf.DT_SONAME {
				file.ByteOrder.PutUint64(image[at:], uint64(elf.DT_SYMBOLIC))
			}
		}
	}
}

// memoryFiles stay open. The loader knows a library by its path, which has the file's number.
var memoryFiles []*os.File

func loadFromMemory(image []byte) (uintptr, error) {
	fd, err := unix.MemfdCreate("photonflow-hdf5", unix.MFD_CLOEXEC)
	if err != nil {
		return 0, err
	}
	f := os.NewFile(uintptr(fd), "photonflow-hdf5")
	var lib uintptr
	if _, err = f.Write(image); err == nil {
		lib, err = purego.Dlopen(fmt.Sprintf("/proc/self/fd/%d", fd), loadFlags)
	}
	if err != nil {
		f.Close()
		return 0, err
	}
	memoryFiles = append(memoryFiles, f)
	return lib, nil
}

// loadFromTemporaryFile serves a system that does not run code from a file in memory.
func loadFromTemporaryFile(image []byte) (uintptr, error) {
	f, err := os.CreateTemp("", "photonflow-hdf5-*.so")
	if err != nil {
		return 0, err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(image)
	if err = errors.Join(err, f.Close()); err != nil {
		return 0, err
	}
	return purego.Dlopen(f.Name(), loadFlags)
}
