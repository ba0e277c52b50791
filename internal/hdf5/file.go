package hdf5

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

var (
	h5Fopen    = declare("H5Fopen")
	h5Oopen    = declare("H5Oopen")
	h5IgetType = declare("H5Iget_type")
	h5Lexists  = declare("H5Lexists")
	h5LgetInfo = declare("H5Lget_info2", "H5Lget_info") // both begin with the link's type
	h5LgetVal  = declare("H5Lget_val")
	h5Literate = declare("H5Literate2", "H5Literate") // we use only the name that both give
)

// The values of H5I_type_t and H5L_type_t that we tell apart.
const (
	kindFile, kindGroup, kindDataset = 1, 2, 5
	linkHard, linkSoft, linkExternal = 0, 1, 64
)

// Magic begins a file that has no user block.
const Magic = "\x89HDF"

// maxLinks is the most soft and external links in one path, as in the library.
const maxLinks = 16

// ErrNotFound is the cause of an error for a path that names nothing in a file.
var ErrNotFound = errors.New("no such dataset or group")

// File is a file that is open for reading.
type File struct {
	path string
	id   id
}

// Open opens a file for reading.
func Open(path string) (*File, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	f := &File{path: path}
	if err := locked(func(c *calls) { f.id = c.openFile(path) }); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func (c *calls) openFile(path string) id {
	// A pipe might never open.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		c.fail(errors.New("not a regular file"))
	}
	if c.err != nil {
		return 0
	}
	const readOnly = 0
	file := c.open(h5Fopen, c.text(path), readOnly, defaults)
	c.err = explain(c.err)
	return file
}

// explain adds what to do to the library's reasons for not opening a file or an object.
func explain(err error) error {
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), "signature not found"):
		return errors.New("not an HDF5 file")
	case strings.Contains(err.Error(), "truncated file"):
		return fmt.Errorf("cut short; copy it again (%w)", err)
	case strings.Contains(err.Error(), "unable to lock") &&
		!strings.Contains(err.Error(), "temporarily"):
		return fmt.Errorf("%w; if nothing is writing it, set HDF5_USE_FILE_LOCKING=FALSE", err)
	case strings.Contains(err.Error(), "unable to lock"),
		strings.Contains(err.Error(), "already open for write"):
		return fmt.Errorf("a program is writing it, or did not close it (%w)", err)
	case strings.Contains(err.Error(), "version"):
		return fmt.Errorf("damaged, or too new for libhdf5 %s (%w)", loaded.Version, err)
	}
	return err
}

// Close closes the file. Its open datasets stay usable.
func (f *File) Close() {
	_ = locked(func(c *calls) { c.release(f.id) })
	f.id = 0
}

// Has reports whether the file has a dataset or a group at this path. A link to a file that is
// missing counts, so that opening it tells what is wrong.
func (f *File) Has(name string) bool {
	err := locked(func(c *calls) { c.find(f.root(), name) })
	return !errors.Is(err, ErrNotFound)
}

// place is an object that is open until locked returns.
type place struct {
	file   string // the path of the file that holds it
	fileID id
	name   string // its path in that file
	id     id
}

func (f *File) root() place { return place{f.path, f.id, "/", f.id} }

// find follows a path from a group. It follows links itself, to look for files that have moved.
func (c *calls) find(at place, name string) place {
	parts, links := strings.Split(name, "/"), 0
	for len(parts) > 0 && c.err == nil {
		part := parts[0]
		parts = parts[1:]
		if part == "" || part == "." {
			continue
		}
		if c.do(h5IgetType, at.id) == kindDataset || c.do(h5Lexists, at.id, c.text(part), defaults) == 0 {
			if links > 0 {
				c.fail(fmt.Errorf("a link leads to %s::%s: %w", at.file, path.Join(at.name, part), ErrNotFound))
			}
			c.fail(ErrNotFound)
			break
		}
		kind, file, target := c.link(at.id, part)
		if kind == linkHard {
			at.id, at.name = c.temp(h5Oopen, at.id, c.text(part), defaults), path.Join(at.name, part)
			c.err = explain(c.err)
			continue
		}
		if links++; links > maxLinks {
			c.fail(fmt.Errorf("over %d links in a row; they may form a loop", maxLinks))
		}
		if kind == linkExternal {
			at = c.enter(at.file, file)
		} else if path.IsAbs(target) {
			at.id, at.name = at.fileID, "/"
		}
		parts = append(strings.Split(target, "/"), parts...)
	}
	return at
}

// link returns the kind of a link, and where it leads unless it is hard.
func (c *calls) link(group id, name string) (kind int32, file, target string) {
	var info [16]int32
	c.do(h5LgetInfo, group, c.text(name), uintptr(unsafe.Pointer(&info)), defaults)
	if kind = info[0]; kind == linkHard {
		return kind, "", ""
	}
	value := make([]byte, 1<<16+2) // the format's limit, and zeros to end both names
	c.do(h5LgetVal, group, c.text(name), uintptr(unsafe.Pointer(&value[0])), 1<<16, defaults)
	switch kind {
	case linkSoft:
		target = beforeZero(value)
	case linkExternal: // a byte of flags, and two C strings
		file = beforeZero(value[1:])
		target = beforeZero(value[2+len(file):])
	default:
		c.fail(fmt.Errorf("%s is a link of the unknown kind %d", name, kind))
	}
	return kind, file, target
}

func beforeZero(b []byte) string {
	text, _, _ := bytes.Cut(b, []byte{0})
	return string(text)
}

// enter opens the root of a file that another names.
func (c *calls) enter(from, name string) place {
	if c.err != nil {
		return place{}
	}
	found, err := locate(from, name)
	if err != nil {
		c.fail(err)
		return place{}
	}
	file := c.openFile(found)
	c.temps = append(c.temps, file)
	if c.err != nil {
		c.err = fmt.Errorf("%s: %w", found, c.err)
	}
	return place{found, file, "/", file}
}

// locate finds a file that the file at from names. If it is not where the name says, the folder
// may have moved, so ever shorter ends of the name are tried beside from.
func locate(from, name string) (string, error) {
	if name == "." {
		return from, nil
	}
	folders := []string{filepath.Dir(from)}
	if target, err := filepath.EvalSymlinks(from); err == nil && filepath.Dir(target) != folders[0] {
		folders = append(folders, filepath.Dir(target))
	}
	if _, err := os.Stat(name); err == nil && filepath.IsAbs(name) {
		return name, nil
	}
	self, _ := os.Stat(from)
	parts := strings.Split(strings.ReplaceAll(name, `\`, "/"), "/")
	for i := range parts {
		for _, folder := range folders {
			// Not Join, which would take ".." off a folder that is a symbolic link.
			try := folder + string(filepath.Separator) + filepath.Join(parts[i:]...)
			info, err := os.Stat(try)
			if err == nil && !info.IsDir() && (i == 0 || !os.SameFile(info, self)) {
				return try, nil
			}
		}
	}
	return "", fmt.Errorf("the source file %s is missing; put it beside %s", name, from)
}

// Members returns the names in a group, sorted, and none for a dataset.
func (f *File) Members(group string) (names []string, err error) {
	err = locked(func(c *calls) { names = c.members(c.find(f.root(), group).id) })
	if err != nil {
		return nil, fmt.Errorf("%s::%s: %w", f.path, group, err)
	}
	return names, nil
}

func (c *calls) members(group id) []string {
	if c.do(h5IgetType, group) == kindDataset {
		return nil
	}
	const byName, anyOrder = 0, 2
	listed = nil
	c.do(h5Literate, group, byName, anyOrder, 0, noteMember(), 0)
	return slices.Sorted(slices.Values(listed))
}

// listed has the names that H5Literate gave. It is guarded by mu.
var listed []string

var noteMember = sync.OnceValue(func() uintptr {
	return purego.NewCallback(func(_, name, _, _ uintptr) uintptr {
		listed = append(listed, goString(name))
		return 0
	})
})
