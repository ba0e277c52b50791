package cli

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/output"
)

// checkOutputs refuses an output that is an input or another output, under any name, whatever --force says.
func checkOutputs(outputs, inputs []string) error {
	for i, path := range outputs {
		for _, in := range inputs {
			if in != "" && (sameFile(path, in) || sameFile(path+output.Suffix, in)) {
				return usagef("cannot write %s: that would replace the input %s", path, in)
			}
		}
		// A run has more files than were named, and they are what cannot be made again.
		if ext := extension(path); ext == ".raw" || ext == ".dat" || ext == output.Suffix {
			return usagef("cannot write %s: the name of an output must not end in %s", path, ext)
		}
		if slices.ContainsFunc(outputs[:i], func(other string) bool { return sameFile(path, other) }) {
			return usagef("%s is named as two outputs", path)
		}
	}
	return nil
}

// sameFile also compares files that do not exist yet.
func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA != nil && errB != nil && filepath.Base(a) == filepath.Base(b) {
		infoA, errA = os.Stat(filepath.Dir(a))
		infoB, errB = os.Stat(filepath.Dir(b))
	}
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// results are the outputs that are written when the work is over. They are created before it, so that a bad name
// is refused at once, and none is renamed until all are on the disk.
type results struct {
	force bool
	items []result
}

type result struct {
	path  string
	file  *output.File
	write func(w io.Writer, path string) error
}

func (r *results) add(paths []string, write func(w io.Writer, path string) error) error {
	for _, path := range paths {
		file, err := output.Create(path, r.force)
		if err != nil {
			return err
		}
		r.items = append(r.items, result{path, file, write})
	}
	return nil
}

// fill writes the files under their partial names.
func (r *results) fill() error {
	for _, item := range r.items {
		w := bufio.NewWriterSize(item.file, 64<<10)
		err := item.write(w, item.path)
		if err == nil {
			err = w.Flush()
		}
		if err == nil {
			err = item.file.Sync()
		}
		if err != nil {
			return output.CannotWrite(item.path, err)
		}
	}
	return nil
}

// commit returns the names that the files now have. Their formats cannot say that a run is unfinished, so in that
// case their names go on saying it.
func (r *results) commit(finished bool) (names []string, err error) {
	for i, item := range r.items {
		name, end := item.path, item.file.Commit
		if !finished {
			name, end = item.file.Name(), item.file.Close
		} else if err := r.removeOldSidecar(i); err != nil {
			return names, err
		}
		if err := end(); err != nil {
			return names, err
		}
		names = append(names, name)
	}
	return names, nil
}

// removeOldSidecar keeps a kill between two renames from leaving item i's new counts beside the sidecar of the old ones.
func (r *results) removeOldSidecar(i int) error {
	if !r.force || i+1 == len(r.items) || r.items[i+1].path != r.items[i].path+sidecarSuffix {
		return nil
	}
	side := r.items[i+1]
	if err := os.Remove(side.file.Path()); !errors.Is(err, fs.ErrNotExist) {
		return output.CannotWrite(side.path, err)
	}
	return nil
}

// abort removes the files that were not committed.
func (r *results) abort() {
	for _, item := range r.items {
		item.file.Abort()
	}
}

// npyStream writes a .npy file whose first dimension is not known until its end.
type npyStream struct {
	*output.File
	dtype frame.DType
	shape []int
}

func createNpy(path string, force bool, dtype frame.DType, item ...int) (*npyStream, error) {
	file, err := output.Create(path, force)
	if err != nil {
		return nil, err
	}
	s := &npyStream{file, dtype, append([]int{0}, item...)}
	if err := npy.WriteHeader(file, dtype, s.shape...); err != nil {
		file.Abort()
		return nil, output.CannotWrite(path, err)
	}
	return s, nil
}

func (s *npyStream) append(count int, data []byte) error {
	_, err := s.Write(data)
	s.shape[0] += count
	return output.CannotWrite(s.Path(), err)
}

// seal makes the file valid, under its partial name.
func (s *npyStream) seal() error {
	err := npy.WriteHeader(io.NewOffsetWriter(s.File, 0), s.dtype, s.shape...)
	if err == nil {
		err = s.Sync()
	}
	return output.CannotWrite(s.Path(), err)
}
