//go:build unix

package cuda

import (
	"runtime"

	"github.com/ebitengine/purego"
)

const libraryName = "libcuda.so.1"

func openLibrary() (lookup func(string) uintptr, err error) {
	runtime.LockOSThread() // the reason for a failure is kept for each thread
	defer runtime.UnlockOSThread()
	lib, err := purego.Dlopen(libraryName, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}
	return func(name string) uintptr {
		addr, _ := purego.Dlsym(lib, name)
		return addr
	}, nil
}
