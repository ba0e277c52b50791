package detector

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/hdf5"
)

// slsReceiver's HDF5 run has a master, and data files that are named as raw ones are. Its virtual
// file is not used: it hides lost frames, and is wrong if the last data file is not full.

const (
	receiverFrames  = "/data"
	receiverNumbers = "/frame number"
)

var (
	hdf5MasterName = regexp.MustCompile(`(?s)^(.*)_(?:master|virtual)_(\d+)\.h5$`)
	hdf5DataName   = regexp.MustCompile(`(?s)^(.*)_d(\d{1,9})_f(\d{1,11})_(\d+)\.h5$`)
)

// hdf5RunName returns the run that a file's name puts it in.
func hdf5RunName(path string) (runName, bool) {
	dir, base := filepath.Split(path)
	if m := hdf5MasterName.FindStringSubmatch(base); m != nil {
		return runName{dir: dir, name: m[1], index: m[2], hdf5: true}, true
	}
	if m := hdf5DataName.FindStringSubmatch(base); m != nil {
		return runName{dir: dir, name: m[1], index: m[4], hdf5: true}, true
	}
	return runName{}, false
}

// receiverRun returns the run of a file that slsReceiver wrote, and its master or "".
func receiverRun(f *hdf5.File, path string) (name runName, master string, ok bool) {
	name, named := hdf5RunName(path)
	if !f.Has(nexusDetector + "/Detector Type") {
		switch numbered := f.Has(receiverNumbers); {
		case named && (numbered || f.Has(receiverNumbers+"_0")):
			return name, name.findMaster(), true
		case numbered && f.Has(receiverFrames):
			return runName{hdf5: true, only: path}, "", true
		}
		return name, "", false
	}
	if named && name.hasData() {
		return name, path, true
	}
	// The master was renamed or copied alone, and its links tell of the run.
	for _, link := range []string{nexusFrames, nexusFrames + "_0"} {
		if d, err := f.Dataset(link); err == nil {
			d.Close()
			if linked, ok := hdf5RunName(d.File()); ok {
				return linked, path, true
			}
		}
	}
	return name, path, named
}

// openReceiverFile finds the records of a data file.
func openReceiverFile(path string, size int64) (*hdf5Records, error) {
	h := &hdf5Records{path: path, frames: receiverFrames, diskBytes: size}
	if size == 0 {
		return h, nil
	}
	f, err := hdf5.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	images, err := f.Dataset(receiverFrames)
	if err != nil {
		return nil, err
	}
	images.Close()
	var ok bool
	if h.slots, h.rows, h.cols, ok = frameShape(images.Shape); !ok || images.DType != frame.Uint16 {
		return nil, fmt.Errorf("%v: %v %v is not a receiver's stack of 16-bit pixels",
			images, images.DType, images.Shape)
	}
	if err := checkShape(h.rows, h.cols); err != nil {
		return nil, fmt.Errorf("%v: %w", images, err)
	}
	has := func(names ...string) string {
		if i := slices.IndexFunc(names, f.Has); i >= 0 {
			return names[i]
		}
		return ""
	}
	// The daq word had another name up to slsDetectorPackage 6.
	h.names = headerColumns[string]{number: receiverNumbers, packets: "/packets caught",
		time: has("/timestamp"), state: has("/detector specific 3", "/debug"),
		mask: has("/packets caught bit mask")}
	numbers := firstColumn(f, "/", h.slots, receiverNumbers)
	if numbers == nil || len(numbers.Shape) != 1 {
		if numbers != nil {
			numbers.Close()
		}
		return nil, fmt.Errorf("%s: %q has no number for each of its %d frames",
			path, receiverNumbers, h.slots)
	}
	defer numbers.Close()
	if err := h.findOrder(numbers); err != nil || h.records() == 0 {
		return h, err
	}
	first := func(name string) uint64 {
		var value [1]uint64
		if d := firstColumn(f, "/", h.slots, name); d != nil {
			defer d.Close()
			err = cmp.Or(err, d.ReadIntegers(value[:], h.order[0].slot))
		}
		return value[0]
	}
	h.common = header{kind: uint8(first("detector type")), row: uint16(first("row")),
		column: uint16(first("column"))}
	return h, err
}

// findOrder lists the slots that were written, by frame number. The receiver puts a frame at its
// count from the start of the run, modulo the file's length. So a discarded frame leaves a slot
// empty, and rotates all later files.
func (h *hdf5Records) findOrder(numbers *hdf5.Dataset) error {
	written, known := numbers.Written()
	if known && written == h.slots && written > 0 {
		var first, last [1]uint64
		err := cmp.Or(numbers.ReadIntegers(first[:], 0), numbers.ReadIntegers(last[:], h.slots-1))
		if err != nil {
			return err
		}
		if first[0] != 0 && last[0]-first[0] == uint64(h.slots-1) {
			h.order = []slotRun{{end: h.slots}}
			return nil
		}
	}
	type stretch struct {
		number  uint64
		slot, n int
	}
	var stretches []stretch
	block, found := make([]uint64, 1024), 0
	for slot := 0; slot < h.slots && !(known && found >= written); slot += len(block) {
		block = block[:min(len(block), h.slots-slot)]
		if err := numbers.ReadIntegers(block, slot); err != nil {
			return err
		}
		for i, number := range block {
			if number == 0 { // a detector counts from 1
				continue
			}
			found++
			if n := len(stretches); n > 0 {
				if last := &stretches[n-1]; last.slot+last.n == slot+i && last.number+uint64(last.n) == number {
					last.n++
					continue
				}
			}
			stretches = append(stretches, stretch{number, slot + i, 1})
		}
	}
	slices.SortStableFunc(stretches, func(a, b stretch) int { return cmp.Compare(a.number, b.number) })
	for _, s := range stretches {
		h.order = append(h.order, slotRun{h.records(), h.records() + s.n, s.slot})
	}
	return nil
}

// readHDF5Master reads the settings, which are a dataset each, by way of a JSON master's keys.
func readHDF5Master(path string) (master, error) {
	f, err := hdf5.Open(path)
	if err != nil {
		return master{}, err
	}
	defer f.Close()
	names, err := f.Members(nexusDetector)
	if err != nil {
		return master{}, err
	}
	settings := map[string]any{}
	for _, name := range names {
		// One that cannot be read is left out, and is missed if it is needed.
		if value, err := f.Value(nexusDetector + "/" + name); err == nil {
			if _, err := json.Marshal(value); err == nil {
				settings[fold(name)] = value
			}
		}
	}
	for _, name := range []string{"version", "Version"} {
		if value, err := f.Attribute("/", name); err == nil {
			settings["version"] = fmt.Sprint(value)
		}
	}
	renameSettings(settings)
	text, err := json.Marshal(settings)
	if err != nil {
		return master{}, err
	}
	m, err := parseMaster(text)
	if err != nil {
		return master{}, fmt.Errorf("%s: %w", path, err)
	}
	m.Path, m.Master = path, path
	return m, nil
}

// renameSettings gives an HDF5 master's settings the names and shapes of a JSON master's.
func renameSettings(settings map[string]any) {
	// Up to slsDetectorPackage 9, each number of a pair or an ROI is a setting of its own.
	gather := func(key, pattern string, members ...string) {
		object := map[string]any{}
		for _, member := range members {
			if value, ok := settings[fmt.Sprintf(pattern, member)]; ok {
				object[member], settings[key] = value, object
			}
		}
	}
	gather("geometry", "geometry in %s axis", "x", "y")
	gather("pixels", "number of pixels in %s axis", "x", "y")
	gather("receiver roi", "receiver roi %s", "xmin", "xmax", "ymin", "ymax")
	rename := func(object map[string]any, from, to string) {
		if value, ok := object[from]; ok {
			object[to] = value
		}
	}
	rename(settings, "maximum frames per file", "max frames per file")
	rename(settings, "ten giga enable", "ten giga")
	if scan, ok := settings["scan parameters"].(map[string]any); ok {
		rename(scan, "startOffset", "start offset")
		rename(scan, "stopOffset", "stop offset")
		rename(scan, "stepSize", "step size")
		rename(scan, "dacSettleTime_ns", "dac settle time ns")
	}
	if pairs, ok := settings["additional json header"].([]any); ok {
		object := map[string]any{}
		for _, pair := range pairs {
			if pair, ok := pair.(map[string]any); ok {
				object[fmt.Sprint(pair["Key"])] = pair["Value"]
			}
		}
		settings["additional json header"] = object
	}
}
