package detector

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/photonflow/photonflow/internal/hdf5"
	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/npy"
)

// A run's own name is free text, so these match from the right.
var (
	masterName = regexp.MustCompile(`(?s)^(.*)_master_(\d+)\.(?i:json|raw)$`)
	dataName   = regexp.MustCompile(`(?s)^(.*)_d(\d{1,9})_f(\d{1,12})_(\d+)\.(?i:raw)$`)
	datName    = regexp.MustCompile(`(?s)^(.*_)(\d{6})(\.(?i:dat))$`)
)

// runName is what the files of an slsReceiver run have in common.
type runName struct {
	dir, name, index string
	hdf5             bool
	only             string // the path of an HDF5 data file whose name is of no run
}

func (n runName) master(ext string) string { return n.dir + n.name + "_master_" + n.index + ext }

func (n runName) data(port, file int) string {
	ext := ".raw"
	if n.hdf5 {
		ext = ".h5"
	}
	return fmt.Sprintf("%s%s_d%d_f%d_%s%s", n.dir, n.name, port, file, n.index, ext)
}

type numberedFile struct {
	path   string
	number int
	size   int64        // of its records
	hdf5   *hdf5Records // nil for a raw file
}

func (f numberedFile) diskBytes() int64 {
	if f.hdf5 != nil {
		return f.hdf5.diskBytes
	}
	return f.size
}

// readAt reads a and then b from an offset in the records.
func (f numberedFile) readAt(a, b []byte, offset int64) error {
	if f.hdf5 != nil {
		return f.hdf5.readAt(a, b, offset)
	}
	return readFileAt(f.path, a, b, offset)
}

// holds reports false if the file says that its images have another shape than the tile.
func (f numberedFile) holds(t tile) bool {
	return f.hdf5 == nil || f.size == 0 || f.hdf5.rows == t.Dy() && f.hdf5.cols == t.Dx()
}

// list returns the data files of each port, in order.
func (n runName) list() (map[int][]numberedFile, error) {
	ports, err := n.listNames()
	if err != nil || !n.hdf5 {
		return ports, err
	}
	for _, port := range slices.Sorted(maps.Keys(ports)) {
		for i, f := range ports[port] {
			records, err := openReceiverFile(f.path, f.size)
			if err != nil {
				return nil, err
			}
			ports[port][i] = records.numbered(f.number)
		}
	}
	return ports, nil
}

func (n runName) hasData() bool {
	ports, _ := n.listNames()
	return len(ports) > 0
}

// listNames is list, without a look into the files.
func (n runName) listNames() (map[int][]numberedFile, error) {
	if n.only != "" {
		size, err := fileSize(n.only)
		return map[int][]numberedFile{0: {{path: n.only, size: size}}}, err
	}
	pattern := dataName
	if n.hdf5 {
		pattern = hdf5DataName
	}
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
		if m := pattern.FindStringSubmatch(e.Name()); m != nil && m[1] == n.name && m[4] == n.index {
			port, _ := strconv.Atoi(m[2])
			number, _ := strconv.Atoi(m[3])
			size, err := fileSize(n.dir + e.Name())
			if err != nil {
				return nil, err
			}
			ports[port] = append(ports[port], numberedFile{path: n.dir + e.Name(), number: number, size: size})
		}
	}
	for _, files := range ports {
		slices.SortFunc(files, func(a, b numberedFile) int { return a.number - b.number })
	}
	return ports, nil
}

func (r *Run) loadFormat(path string) error {
	if file, dataset := input.SplitDataset(path); dataset != "" {
		return r.loadHDF5(file, dataset)
	}
	dir, base := filepath.Split(path)
	start, err := readStart(path, 8)
	// A receiver writes the master when the run ends.
	unwritten := errors.Is(err, fs.ErrNotExist) || err == nil && len(start) == 0
	if name, ok := hdf5RunName(path); ok && unwritten && path == name.master(".h5") && name.hasData() {
		return r.loadRaw(name, "")
	}
	if m := masterName.FindStringSubmatch(base); m != nil {
		name := runName{dir: dir, name: m[1], index: m[2]}
		if unwritten && name.hasData() {
			return r.loadRaw(name, name.findMaster())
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
		name := runName{dir: dir, name: m[1], index: m[4]}
		if len(m[3]) == 12 {
			return fmt.Errorf("%s: its name is that of slsDetectorPackage 3 or 4, %s", path, tooOld)
		}
		return r.loadRaw(name, name.findMaster())
	}
	switch ext := strings.ToLower(filepath.Ext(base)); {
	case bytes.HasPrefix(start, []byte(npy.Magic)) || ext == ".npy":
		return r.loadNpy(path)
	case bytes.HasPrefix(start, []byte(hdf5.Magic)) || slices.Contains(hdf5Extensions, ext):
		return r.loadHDF5(path, "")
	case ext == ".dat":
		return r.loadDat(path)
	case ext == ".json" || ext == ".raw":
		if m, err := readMaster(path); err == nil {
			r.meta = m.Metadata
			return fmt.Errorf("%s: its data files cannot be found, because a master must be named NAME_master_I%s", path, ext)
		}
	}
	return fmt.Errorf("%s: not a file of frames: want NAME_master_I.json or .raw, NAME_dN_fM_I.raw, a JUNGFRAU .dat, a .npy or HDF5", path)
}

func (n runName) masterExtensions() []string {
	if n.hdf5 {
		return []string{".h5"}
	}
	return []string{".json", ".raw", ".JSON", ".RAW"}
}

// findMaster returns the path of the run's master, or "" if it has none yet.
func (n runName) findMaster() string {
	for _, ext := range n.masterExtensions() {
		if info, err := os.Stat(n.master(ext)); err == nil && info.Size() > 0 {
			return n.master(ext)
		}
	}
	return ""
}

// emptyMaster returns the path of a master that has no bytes, or "".
func (n runName) emptyMaster() string {
	for _, ext := range n.masterExtensions() {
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
