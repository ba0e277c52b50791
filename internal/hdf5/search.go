package hdf5

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
)

// pathVariable names the library, its folder, or the prefix under which it is installed.
const pathVariable = "PHOTONFLOW_HDF5"

// libraryName matches the plain name, Debian's, and that in a wheel. Its group is the ABI number.
var libraryName = regexp.MustCompile(
	`^(?:libhdf5(?:_serial|-[0-9a-f]+)?\.so(?:\.(\d+)[.\d]*)?|hdf5(?:-[0-9a-f]+)?\.dll)$`)

var ownFolders []string

// LookIn adds a folder to search before all but PHOTONFLOW_HDF5. It has no effect once a library
// is loaded.
func LookIn(folder string) {
	mu.Lock()
	defer mu.Unlock()
	if !slices.Contains(ownFolders, folder) {
		ownFolders = append(ownFolders, folder)
	}
}

// candidates returns the libraries to try, in order.
func candidates() (paths []string) {
	if named := os.Getenv(pathVariable); named != "" {
		if info, err := os.Stat(named); err == nil && !info.IsDir() {
			return []string{named}
		}
		return librariesIn(append([]string{named}, foldersUnder(named)...))
	}
	folders := slices.Clone(ownFolders)
	// pip puts the command in PREFIX/bin, and h5py under the same prefix.
	if command, err := os.Executable(); err == nil {
		if bin := filepath.Dir(command); slices.Contains([]string{"bin", "Scripts"}, filepath.Base(bin)) {
			prefix := filepath.Dir(bin)
			folders = append(folders, filepath.Join(prefix, "h5py.libs")) // after pip install --target
			folders = append(folders, foldersUnder(prefix)...)
		}
	}
	for _, variable := range []string{"VIRTUAL_ENV", "CONDA_PREFIX"} {
		if prefix := os.Getenv(variable); prefix != "" {
			folders = append(folders, foldersUnder(prefix)...)
		}
	}
	return librariesIn(append(folders, systemFolders()...))
}

// foldersUnder returns where h5py's wheel and conda keep the library in an environment.
func foldersUnder(prefix string) (folders []string) {
	if runtime.GOOS == "windows" {
		packages := filepath.Join(prefix, "Lib", "site-packages")
		return []string{filepath.Join(packages, "h5py"), filepath.Join(packages, "h5py.libs"),
			filepath.Join(prefix, "Library", "bin"), filepath.Join(prefix, "bin")}
	}
	for _, lib := range []string{filepath.Join(prefix, "lib"), filepath.Join(prefix, "lib64")} {
		entries, _ := os.ReadDir(lib)
		for _, e := range entries {
			if python, _ := filepath.Match("python3*", e.Name()); python {
				folders = append(folders, filepath.Join(lib, e.Name(), "site-packages", "h5py.libs"),
					filepath.Join(lib, e.Name(), "dist-packages", "h5py.libs"))
			}
		}
		folders = append(folders, lib)
	}
	return folders
}

func systemFolders() []string {
	if runtime.GOOS == "windows" {
		return filepath.SplitList(os.Getenv("PATH"))
	}
	machine := map[string]string{"amd64": "x86_64", "arm64": "aarch64", "ppc64le": "powerpc64le"}
	return append(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")), "/usr/local/lib64",
		"/usr/local/lib", "/usr/lib/"+machine[runtime.GOARCH]+"-linux-gnu", "/usr/lib64", "/usr/lib")
}

// librariesIn lists each library once, and a folder's newest first.
func librariesIn(folders []string) (paths []string) {
	abi := func(e os.DirEntry) int {
		n, _ := strconv.Atoi(libraryName.FindStringSubmatch(e.Name())[1])
		return n
	}
	for _, folder := range folders {
		entries, _ := os.ReadDir(folder)
		entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool {
			return !libraryName.MatchString(e.Name())
		})
		slices.SortStableFunc(entries, func(a, b os.DirEntry) int { return cmp.Compare(abi(b), abi(a)) })
		for _, e := range entries {
			path, err := filepath.EvalSymlinks(filepath.Join(folder, e.Name()))
			if err == nil && !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
