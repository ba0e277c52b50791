package input

import (
	"os"
	"path/filepath"
	"strings"
)

// SplitDataset parts FILE::/PATH into an HDF5 file and a path in it. Any other name, and that of
// a file that exists, is all file.
func SplitDataset(name string) (file, dataset string) {
	at := strings.LastIndex(name, "::")
	if at < 0 {
		return name, ""
	}
	if _, err := os.Stat(name); err == nil {
		return name, ""
	}
	return name[:at], "/" + strings.TrimLeft(filepath.ToSlash(name[at+2:]), "/")
}

// FileOf returns the file of a name that may have a dataset's path after it.
func FileOf(name string) string {
	file, _ := SplitDataset(name)
	return file
}
