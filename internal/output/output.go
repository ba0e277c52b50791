// Package output writes files that appear under their final name only when whole.
package output

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/photonflow/photonflow/internal/setting"
)

// Suffix ends the name of a file while it is written.
const Suffix = ".partial"

// ErrBusy means that another writer has the same output open.
var ErrBusy = errors.New("it is already being written, by another program or as another output of this one")

// File is an output under its partial name. The first of Commit, Close and Abort ends it, so Abort may be deferred.
type File struct {
	*os.File
	path  string
	force bool
	ended bool
}

type existsError struct{ error }

func (e existsError) Unwrap() error      { return e.error }
func (existsError) Is(target error) bool { return target == fs.ErrExist }

// Existsf is setting.Errorf for an error that matches fs.ErrExist.
func Existsf(format string, args ...any) error { return existsError{setting.Errorf(format, args...)} }

// Create opens path+Suffix, and holds a lock on it that ends with the process. Without force it refuses, with
// fs.ErrExist, to replace a file at path or a leftover partial one that holds data.
func Create(path string, force bool) (*File, error) {
	path, err := target(path, force)
	if err != nil {
		return nil, err
	}
	partial := path + Suffix
	for range 8 {
		if info, err := os.Lstat(partial); err == nil && !info.Mode().IsRegular() {
			return nil, fmt.Errorf("cannot write %s: %s is in the way, and is not a regular file", path, partial)
		}
		f, err := openLocked(partial)
		if err != nil {
			return nil, CannotWrite(path, err)
		}
		ready, err := claim(f, force)
		if ready {
			return &File{File: f, path: path, force: force}, nil
		}
		_ = f.Close()
		if err != nil {
			return nil, err
		}
	}
	return nil, CannotWrite(path, ErrBusy)
}

// target checks path and returns the file to make or replace, which for a link is the one that it points to.
func target(path string, force bool) (string, error) {
	if path == "" {
		return "", errors.New("the name of an output is empty")
	}
	link, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return path, nil
	}
	if err != nil {
		return "", CannotWrite(path, err)
	}
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir():
		return "", fmt.Errorf("cannot write %s: it is a directory", path)
	case err == nil && !info.Mode().IsRegular():
		return "", fmt.Errorf("cannot write %s: it is not a regular file", path)
	case !force:
		return "", Existsf("%s exists; %v replaces it", path, setting.On("force"))
	case err == nil && link.Mode()&fs.ModeSymlink != 0:
		return filepath.EvalSymlinks(path)
	}
	return path, nil
}

// claim reports whether the locked file is empty and still has its name. If not, and there is no error, the
// caller opens the name again.
func claim(f *os.File, force bool) (bool, error) {
	info, err := f.Stat()
	if err != nil {
		return false, err
	}
	// The last holder of the lock may have renamed or removed the file since it was opened.
	if named, err := os.Stat(f.Name()); err != nil || !os.SameFile(info, named) {
		return false, nil
	}
	switch {
	case info.Size() == 0:
		return true, nil
	case !force:
		return false, Existsf("%s holds the data of an unfinished run; move it away, or %v replaces it", f.Name(), setting.On("force"))
	}
	return false, os.Remove(f.Name()) // not truncated: someone may be reading it
}

// CannotWrite names the output, and not its partial file, in an error, which may be nil.
func CannotWrite(path string, err error) error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot write %s: folder %s: %w", path, filepath.Dir(path), err)
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}

// Path returns the final name.
func (f *File) Path() string { return f.path }

// Commit flushes the file to the disk and gives it its final name. If that fails, the partial file stays.
func (f *File) Commit() error {
	if f.ended {
		return CannotWrite(f.path, fs.ErrClosed)
	}
	f.ended = true
	// The lock is held until after the rename. Sync has by then reported whatever Close could.
	defer f.File.Close()
	if err := f.Sync(); err != nil {
		return CannotWrite(f.path, err)
	}
	if f.force {
		return os.Rename(f.Name(), f.path)
	}
	// Unlike a rename, a link never replaces a file.
	if os.Link(f.Name(), f.path) == nil {
		return os.Remove(f.Name())
	}
	if _, err := os.Lstat(f.path); err == nil {
		return Existsf("%s appeared while it was being written; the result is in %s", f.path, f.Name())
	}
	return os.Rename(f.Name(), f.path) // a file system without links
}

// Close flushes the file and keeps it under its partial name.
func (f *File) Close() error {
	if f.ended {
		return nil
	}
	f.ended = true
	return errors.Join(f.Sync(), f.File.Close())
}

// Abort removes the partial file. It does nothing to a nil or ended File.
func (f *File) Abort() {
	if f == nil || f.ended {
		return
	}
	f.ended = true
	_ = os.Remove(f.Name())
	_ = f.File.Close()
}

// WriteFile makes a file of what write gives to a buffered writer. If write fails, it leaves nothing.
func WriteFile(path string, force bool, write func(io.Writer) error) error {
	f, err := Create(path, force)
	if err != nil {
		return err
	}
	return f.Fill(write)
}

// Fill is WriteFile for a file that was created early, so that a bad name is refused before long work.
func (f *File) Fill(write func(io.Writer) error) error {
	defer f.Abort()
	w := bufio.NewWriterSize(f.File, 64<<10)
	err := write(w)
	if err == nil {
		err = w.Flush()
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok && e.Path == f.Name() {
		return CannotWrite(f.path, err)
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", f.path, err)
	}
	return f.Commit()
}
