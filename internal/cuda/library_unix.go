//go:build unix

package cuda

import "github.com/ebitengine/purego"

const libraryName = "libcuda.so.1"

func openLibrary() (lookup func(string) uintptr, err error) {
	lib, err := purego.Dlopen(libraryName, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}
	return func(name string) uintptr {
		addr, _ := purego.Dlsym(lib, name)
		return addr
	}, nil
}
