package hdf5

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// openPrivately loads a copy of the library under another name. h5py may load the same file, and
// its lock would not keep our calls apart from its own.
func openPrivately(path string) (lookup func(string) uintptr, err error) {
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	private, err := cachedCopy(path)
	if err != nil {
		return nil, err
	}
	folder, err := windows.UTF16PtrFromString(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	cookie, err := windows.AddDllDirectory(folder) // for what the library needs
	if err != nil {
		return nil, err
	}
	defer func() { _ = windows.RemoveDllDirectory(cookie) }()
	lib, err := windows.LoadLibraryEx(private, 0, windows.LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)
	if err != nil {
		return nil, err
	}
	return func(name string) uintptr {
		addr, _ := windows.GetProcAddress(lib, name)
		return addr
	}, nil
}

// cachedCopy keeps one copy of each library, since a loaded file cannot be removed.
func cachedCopy(path string) (string, error) {
	image, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(image)
	private := filepath.Join(cache, fmt.Sprintf("photonflow-hdf5-%x.dll", sum[:8]))
	if _, err := os.Stat(private); err == nil {
		return private, nil
	}
	f, err := os.CreateTemp(cache, "photonflow-hdf5-*")
	if err != nil {
		return "", err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(image)
	if err = errors.Join(err, f.Close()); err != nil {
		return "", err
	}
	return private, os.Rename(f.Name(), private)
}
