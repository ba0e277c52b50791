// Package output writes files that appear under their final name only when whole.
package output

import (
	"bufio"
	"cmp"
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

var errTakenOver = errors.New(
	"its partial file was moved or removed, or another writer has replaced it")

// File is an output under its partial name. The first of Commit, Close and Abort ends it, so Abort may be deferred.
type File struct {
	claim
	path  string
	alias string // the name that a sidecar was asked for by, if it goes elsewhere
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
func Create(path string, force bool) (_ *File, err error) {
	if path == "" {
		return nil, errors.New("the name of an output is empty")
	}
	final, isSidecar := destination(path)
	if err := cmp.Or(checkReplaceable(path, force), checkReplaceable(final, force)); err != nil {
		return nil, err
	}
	f := &File{path: final, force: force}
	if isSidecar && final != path {
		f.alias = path
	}
	if f.claim, err = claimPartial(final, force); err != nil {
		return nil, err
	}
	return f, nil
}

func checkReplaceable(path string, force bool) error {
	_, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return CannotWrite(path, err)
	}
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir():
		return fmt.Errorf("cannot write %s: it is a directory", path)
	case err == nil && !info.Mode().IsRegular():
		return fmt.Errorf("cannot write %s: it is not a regular file", path)
	case !force:
		return Existsf("%s exists; %v replaces it", path, setting.On("force"))
	}
	return nil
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

// Sync flushes the file to the disk. It fails if the partial name is no longer this file's.
func (f *File) Sync() error {
	err := f.File.Sync()
	if !f.holds() {
		return errTakenOver
	}
	return err
}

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
	if err := f.rename(); err != nil || f.alias == "" {
		return err
	}
	return CannotWrite(f.alias, relink(f.alias, f.path))
}

func (f *File) rename() error {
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
	if f.holds() {
		_ = os.Remove(f.Name())
	}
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
