package output

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// follow returns the file that a symbolic link points to, and any other path as it is.
func follow(path string) string {
	if info, err := os.Lstat(path); err != nil || info.Mode()&fs.ModeSymlink == 0 {
		return path
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// destination returns the name that an output gets. A link is followed. A sidecar, which is
// created while its file is partial, goes beside that file instead: wherever a link of its own
// name points, it would describe another.
func destination(path string) (_ string, isSidecar bool) {
	if name, found := strings.CutSuffix(path, SidecarSuffix); found {
		described := follow(name)
		if _, err := os.Lstat(described + Suffix); err == nil {
			return described + SidecarSuffix, true
		}
	}
	return follow(path), false
}

// relink makes name, which may be an older sidecar, a link to the sidecar at path.
func relink(name, path string) error {
	if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// It points as the link to the described file does, so that the two can be moved together.
	to, err := os.Readlink(strings.TrimSuffix(name, SidecarSuffix))
	if err == nil && os.Symlink(to+SidecarSuffix, name) == nil {
		if SameFile(name, path) {
			return nil
		}
		_ = os.Remove(name) // that link leads to another
	}
	if path, err = filepath.Abs(path); err != nil {
		return err
	}
	return os.Symlink(path, name)
}

// Described returns the name that has a file's sidecar beside it: path, or the file that it links
// to. If both have one, the later was written for what the file holds now.
func Described(path string) string {
	target := follow(path)
	if target == path {
		return path
	}
	far, err := os.Stat(target + SidecarSuffix)
	if err != nil {
		return path
	}
	near, err := os.Stat(path + SidecarSuffix)
	if err == nil && !near.ModTime().Before(far.ModTime()) {
		return path
	}
	return target
}
