package output

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
)

// SidecarSuffix, added to the name of a file, names the JSON file that describes it.
const SidecarSuffix = ".json"

// A Set is the outputs that are written when the work is over. They are created before it, so that a bad name is
// refused at once, and none is renamed until all are on the disk.
type Set struct {
	Force   bool
	members []member
}

type member struct {
	path  string
	file  *File
	write WriteFunc
}

// A WriteFunc writes the contents of the output with that path.
type WriteFunc func(w io.Writer, path string) error

// Add creates files, which Fill will pass to write.
func (s *Set) Add(paths []string, write WriteFunc) error {
	for _, path := range paths {
		file, err := Create(path, s.Force)
		if err != nil {
			return err
		}
		s.members = append(s.members, member{path, file, write})
	}
	return nil
}

// Adopt adds a file that the caller has created, and writes itself.
func (s *Set) Adopt(path string, file *File) {
	s.members = append(s.members, member{path, file, func(io.Writer, string) error { return nil }})
}

// Fill writes the files under their partial names, in the order in which they were added.
func (s *Set) Fill() error {
	for _, m := range s.members {
		if err := m.fill(); err != nil {
			return CannotWrite(m.path, err)
		}
	}
	return nil
}

func (m member) fill() error {
	w := bufio.NewWriterSize(m.file, 64<<10)
	if err := m.write(w, m.path); err != nil {
		return err
	}
	if err := w.Flush(); err != nil {
		return err
	}
	return m.file.Sync()
}

// Commit gives the files their final names, and returns those.
func (s *Set) Commit() (names []string, err error) {
	for i, m := range s.members {
		if err := s.removeOldSidecar(i); err != nil {
			return names, err
		}
		if err := m.file.Commit(); err != nil {
			return names, err
		}
		names = append(names, m.path)
	}
	return names, nil
}

// End is Commit for a run that finished. Otherwise the files keep their partial names, since their formats cannot
// say that the run is unfinished.
func (s *Set) End(finished bool) (names []string, err error) {
	if finished {
		return s.Commit()
	}
	for _, m := range s.members {
		if err := m.file.Close(); err != nil {
			return names, err
		}
		names = append(names, m.file.Name())
	}
	return names, nil
}

// removeOldSidecar keeps a kill between two renames from leaving member i's new counts beside the old ones' sidecar.
func (s *Set) removeOldSidecar(i int) error {
	if !s.Force || i+1 == len(s.members) || s.members[i+1].path != s.members[i].path+SidecarSuffix {
		return nil
	}
	sidecar := s.members[i+1]
	for _, name := range []string{sidecar.path, sidecar.file.Path()} { // they differ beside a link
		if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return CannotWrite(sidecar.path, err)
		}
	}
	return nil
}

// Abort removes the files that were not committed.
func (s *Set) Abort() {
	for _, m := range s.members {
		m.file.Abort()
	}
}
