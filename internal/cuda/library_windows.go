package cuda

import (
	"fmt"

	"golang.org/x/sys/windows"
)

const libraryName = "nvcuda.dll"

func openLibrary() (lookup func(string) uintptr, err error) {
	lib, err := windows.LoadLibraryEx(libraryName, 0, windows.LOAD_LIBRARY_SEARCH_SYSTEM32)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", libraryName, err)
	}
	return func(name string) uintptr {
		addr, _ := windows.GetProcAddress(lib, name)
		return addr
	}, nil
}
