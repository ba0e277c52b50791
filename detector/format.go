package detector

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/photonflow/photonflow/internal/npy"
)

// A run's own name is free text, so these match from the right.
var (
	masterName = regexp.MustCompile(`(?s)^(.*)_master_(\d+)\.(?i:json|raw)$`)
	dataName   = regexp.MustCompile(`(?s)^(.*)_d(\d{1,9})_f(\d{1,12})_(\d+)\.(?i:raw)$`)
	datName    = regexp.MustCompile(`(?s)^(.*_)(\d{6})(\.(?i:dat))$`)
)

// runName is what the files of an slsReceiver run have in common.
type runName struct{ dir, name, index string }

func (n runName) master(ext string) string { return n.dir + n.name + "_master_" + n.index + ext }

func (n runName) data(port, file int) string {
	return fmt.Sprintf("%s%s_d%d_f%d_%s.raw", n.dir, n.name, port, file, n.index)
}

type numberedFile struct {
	path   string
	number int
	size   int64
}

// list returns the data files of each port, in order.
func (n runName) list() (map[int][]numberedFile, error) {
	entries, err := os.ReadDir(cmp.Or(n.dir, "."))
	if err != nil {
		return nil, err
	}
	ports := map[int][]numberedFile{}
	index := "_" + n.index + "."
	for _, e := range entries {
		// A folder may hold thousands of runs, and the pattern is slow.
		if !strings.HasPrefix(e.Name(), n.name) || !strings.Contains(e.Name(), index) {
			continue
		}
		if m := dataName.FindStringSubmatch(e.Name()); m != nil && m[1] == n.name && m[4] == n.index {
			port, _ := strconv.Atoi(m[2])
			number, _ := strconv.Atoi(m[3])
			size, err := fileSize(n.dir + e.Name())
			if err != nil {
				return nil, err
			}
			ports[port] = append(ports[port], numberedFile{n.dir + e.Name(), number, size})
		}
	}
	for _, files := range ports {
		slices.SortFunc(files, func(a, b numberedFile) int { return a.number - b.number })
	}
	return ports, nil
}

func (r *Run) loadFormat(path string) error {
	dir, base := filepath.Split(path)
	start, err := readStart(path, 8)
	if m := masterName.FindStringSubmatch(base); m != nil {
		name := runName{dir, m[1], m[2]}
		// A receiver writes the master when the run ends.
		if errors.Is(err, fs.ErrNotExist) || err == nil && len(start) == 0 {
			if ports, _ := name.list(); len(ports) > 0 {
				return r.loadRaw(name, name.findMaster())
			}
		}
		if err != nil {
			return err
		}
		return r.loadRaw(name, path)
	}
	if err != nil {
		return err
	}
	if m := dataName.FindStringSubmatch(base); m != nil {
		name := runName{dir, m[1], m[4]}
		if len(m[3]) == 12 {
			return fmt.Errorf("%s: its name is that of slsDetectorPackage 3 or 4, %s", path, tooOld)
		}
		return r.loadRaw(name, name.findMaster())
	}
	switch ext := strings.ToLower(filepath.Ext(base)); {
	case bytes.HasPrefix(start, []byte(npy.Magic)) || ext == ".npy":
		return r.loadNpy(path)
	case bytes.HasPrefix(start, []byte("\x89HDF")) || ext == ".h5" || ext == ".hdf5":
		return fmt.Errorf("%s: HDF5 is not read; record with the file format binary, or save the frames as .npy", path)
	case ext == ".dat":
		return r.loadDat(path)
	case ext == ".json" || ext == ".raw":
		if m, err := readMaster(path); err == nil {
			r.meta = m.Metadata
			return fmt.Errorf("%s: its data files cannot be found, because a master must be named NAME_master_I%s", path, ext)
		}
	}
	return fmt.Errorf("%s: not a file of frames: want NAME_master_I.json or .raw, NAME_dN_fM_I.raw, a JUNGFRAU .dat or a .npy", path)
}

var masterExtensions = []string{".json", ".raw", ".JSON", ".RAW"}

// findMaster returns the path of the run's master, or "" if it has none yet.
func (n runName) findMaster() string {
	for _, ext := range masterExtensions {
		if info, err := os.Stat(n.master(ext)); err == nil && info.Size() > 0 {
			return n.master(ext)
		}
	}
	return ""
}

// emptyMaster returns the path of a master that has no bytes, or "".
func (n runName) emptyMaster() string {
	for _, ext := range masterExtensions {
		if info, err := os.Stat(n.master(ext)); err == nil && info.Size() == 0 {
			return n.master(ext)
		}
	}
	return ""
}

// fileSize refuses a folder, and a pipe, which could not be read by position and might never open.
func fileSize(path string) (int64, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return 0, err
	case info.IsDir():
		return 0, fmt.Errorf("%s: a folder; name a master, a data file or a .npy in it", path)
	case !info.Mode().IsRegular():
		return 0, fmt.Errorf("%s: not a regular file", path)
	}
	return info.Size(), nil
}

// readStart returns up to n bytes of a file.
func readStart(path string, n int64) ([]byte, error) {
	if _, err := fileSize(path); err != nil {
		return nil, err
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, n))
}
