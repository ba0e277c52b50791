package detector

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/internal/hdf5"
)

const (
	hdf5Format = "hdf5"

	nexusFrames   = "/entry/data/data"
	nexusDetector = "/entry/instrument/detector"
	limaFrames    = "/entry_0000/measurement/data"
)

var hdf5Extensions = []string{".h5", ".hdf5", ".hdf", ".nxs", ".nx5"}

// loadHDF5 opens the frames of a file. Within is the dataset or the group that was named, or "".
func (r *Run) loadHDF5(file, within string) error {
	if _, err := fileSize(file); err != nil {
		return err
	}
	f, err := hdf5.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	usual := slices.Contains([]string{"/", receiverFrames, nexusFrames}, within)
	if within == "" || usual && f.Has(within) {
		if name, master, ok := receiverRun(f, file); ok {
			return r.loadRaw(name, master)
		}
	}
	warnings, err := checkOwnFile(f, file, within)
	if err != nil {
		return err
	}
	frames, name, err := findFrames(f, file, within)
	if err != nil {
		return err
	}
	err = r.loadStack(f, file, name, frames)
	r.meta.Warnings = append(r.meta.Warnings, warnings...)
	return err
}

// findFrames opens the stack of frames that a file, or a group of it, stands for.
func findFrames(f *hdf5.File, file, within string) (_ *hdf5.Dataset, name string, err error) {
	if within != "" && within != "/" {
		members, err := f.Members(within)
		if err != nil {
			return nil, "", withCandidates(err, f)
		}
		if len(members) == 0 {
			name = path.Clean(within)
		}
	} else {
		name = usualFrames(f)
		if parts := numberedStacks(f); name == "" && len(parts) > 0 {
			d, err := f.Join(path.Dir(nexusFrames), parts)
			return d, path.Dir(nexusFrames), err
		}
	}
	if name == "" {
		if name, err = onlyStack(f, file, within); err != nil {
			return nil, "", err
		}
	}
	d, err := f.Dataset(name)
	return d, name, err
}

// usualFrames returns where NXmx, Lima or SwissFEL has put the frames, or "".
func usualFrames(f *hdf5.File) string {
	if f.Has(nexusFrames) {
		return nexusFrames
	}
	if f.Has(limaFrames) && !f.Has("/entry_0001") {
		return limaFrames
	}
	detectors, _ := f.Members("/data")
	detectors = slices.DeleteFunc(detectors, func(name string) bool {
		return !f.Has("/data/"+name+"/data") || !isSwissFEL(f, "/data/"+name)
	})
	if len(detectors) == 1 {
		return "/data/" + detectors[0] + "/data"
	}
	return ""
}

var numberedStack = regexp.MustCompile(`^data_\d{6}$`)

// numberedStacks returns the parts of an NXmx run that links each of its data files on its own.
func numberedStacks(f *hdf5.File) (parts []string) {
	members, _ := f.Members(path.Dir(nexusFrames))
	for _, member := range members {
		if numberedStack.MatchString(member) {
			parts = append(parts, path.Join(path.Dir(nexusFrames), member))
		}
	}
	return parts
}

// frameShape returns the frames, rows and columns of a stack or of one image. Further axes after
// the first must have length 1.
func frameShape(shape []int) (frames, rows, cols int, ok bool) {
	lead := len(shape) - 2
	if lead < 0 || lead > 1 && slices.ContainsFunc(shape[1:lead], func(n int) bool { return n != 1 }) {
		return 0, 0, 0, false
	}
	frames = 1
	if lead > 0 {
		frames = shape[0]
	}
	return frames, shape[lead], shape[lead+1], true
}

// candidates returns the stacks in a group. If it has none, it returns its single images.
func candidates(f *hdf5.File, within string) (list []hdf5.Entry, broken []error, err error) {
	list, broken, err = f.Walk(within)
	list = slices.DeleteFunc(list, func(e hdf5.Entry) bool {
		_, rows, cols, ok := frameShape(e.Shape)
		return !ok || !e.Number || rows < 2 || cols < 2
	})
	isImage := func(e hdf5.Entry) bool { return len(e.Shape) == 2 }
	if stacks := slices.DeleteFunc(slices.Clone(list), isImage); len(stacks) > 0 {
		list = stacks
	}
	return list, broken, err
}

func onlyStack(f *hdf5.File, file, within string) (string, error) {
	list, broken, err := candidates(f, within)
	switch {
	case err != nil:
		return "", err
	case len(broken) > 0 && len(list) == 0:
		return "", broken[0]
	case len(broken) > 0: // it may have led to the frames
		return "", fmt.Errorf("%w; or name the frames as %s::/PATH, from %s",
			broken[0], file, listed(list))
	case len(list) == 0:
		return "", fmt.Errorf("%s: no dataset under %s has numbers in the shape (frames, rows, cols)",
			file, path.Join("/", within))
	case len(list) > 1:
		return "", fmt.Errorf("%s: %d datasets could be the frames; name one as %[1]s::/PATH, from %[3]s",
			file, len(list), listed(list))
	}
	return list[0].Name, nil
}

// withCandidates adds what the file does have to the error for a path that it lacks.
func withCandidates(err error, f *hdf5.File) error {
	if !errors.Is(err, hdf5.ErrNotFound) {
		return err
	}
	if list, _, _ := candidates(f, "/"); len(list) > 0 {
		return fmt.Errorf("%w; the file has %s", err, listed(list))
	}
	return err
}

func listed(list []hdf5.Entry) string {
	const most = 12
	var names []string
	for _, e := range list[:min(len(list), most)] {
		shape := strings.ReplaceAll(strings.Trim(fmt.Sprint(e.Shape), "[]"), " ", "x")
		names = append(names, fmt.Sprintf("%s (%s)", strings.Trim(fmt.Sprintf("%q", e.Name), `"`), shape))
	}
	if len(list) > most {
		names = append(names, fmt.Sprint("and ", len(list)-most, " more"))
	}
	return strings.Join(names, ", ")
}
