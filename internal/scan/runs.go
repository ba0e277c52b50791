package scan

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/source"
)

// An Entry is one run of a scan.
type Entry struct {
	Run    string `json:"run"` // its path
	Folder string `json:"folder"`

	meta  detector.Metadata
	stamp stamp
	err   error // why the run cannot be read, if that is known already
}

// describe looks at the run's files. It reads only their names, their sizes and a few bytes.
func (e *Entry) describe(reading job.Reading) {
	if source.HoldsClusters(e.Run) {
		e.meta.Frames = 1 // for the progress, which then counts files
		e.stamp, e.err = stampClusters(e.Run)
		return
	}
	if e.meta, e.err = detector.Describe(e.Run, detector.Options{Rows: reading.Rows, Cols: reading.Cols}); e.err == nil {
		e.stamp, e.err = stampRun(e.meta)
	}
}

// place is the same for all the names of a run that has a master.
func (e *Entry) place() string { return input.Canonical(cmp.Or(e.meta.Master, e.Run)) }

// files returns the run's master, or else its data files. Their names do not depend on how the run was named.
func (e *Entry) files() []string {
	if e.meta.Dataset != "" { // a file can hold several runs
		return []string{input.Canonical(input.FileOf(e.Run)) + "::" + e.meta.Dataset}
	}
	if e.meta.Master != "" || len(e.meta.Files) == 0 {
		return []string{e.place()}
	}
	files := make([]string, len(e.meta.Files))
	for i, file := range e.meta.Files {
		files[i] = input.Canonical(file)
	}
	return files
}

// positions returns how many the job goes through.
func (e *Entry) positions(reading job.Reading) int {
	end := min(cmp.Or(reading.To, e.meta.Frames), e.meta.Frames)
	return max(end-reading.From, 0)
}

var masterName = regexp.MustCompile(`(?s)^[^.].*_master_\d+\.(?i:json|raw|h5)$`)

// expand returns the runs that the user has named, in natural order. A folder stands for the masters in it. The dark
// run is left out, and a run that is named twice is taken once.
func expand(spec *Spec, names []string, observer report.Observer) ([]Entry, error) {
	var paths []string
	for _, name := range names {
		found, err := mastersIn(name)
		if err != nil {
			return nil, err
		}
		paths = append(paths, found...)
	}
	sortPaths(paths)

	var darkFiles []string
	for name, path := range spec.Reads() {
		if name.Is("dark") {
			dark := Entry{Run: path}
			dark.describe(spec.Reading)
			darkFiles = append(darkFiles, dark.files()...)
		}
	}
	var entries []Entry
	// Any file of a run may name it, and a .dat file stands for those after it too. So runs are compared by their files.
	takenAs := map[string]string{}
	for _, path := range paths {
		e := Entry{Run: path}
		e.describe(spec.Reading)
		switch files := e.files(); {
		case slices.ContainsFunc(darkFiles, func(file string) bool { return sameRun(file, files[0]) }):
		case takenAs[files[0]] != "":
			observer.Note("%s and %s are the same run, which is taken once", takenAs[files[0]], path)
		default:
			for _, file := range files {
				takenAs[file] = path
			}
			entries = append(entries, e)
		}
	}
	if len(entries) == 0 {
		return nil, errors.New("there is no run to search, other than the dark run")
	}
	return entries, nil
}

// sameRun compares two of the names that Entry.files gives.
func sameRun(a, b string) bool {
	a, inA := input.SplitDataset(a)
	b, inB := input.SplitDataset(b)
	return inA == inB && output.SameFile(a, b)
}

// mastersIn returns the masters in a folder, and any other name as it is.
func mastersIn(name string) ([]string, error) {
	if source.IsRing(name) || strings.HasPrefix(name, source.StreamScheme) {
		return nil, setting.Usagef("%s: a scan takes runs on disk; live takes one acquisition after another", name)
	}
	if info, err := os.Stat(name); err != nil || !info.IsDir() {
		return []string{name}, nil //nolint:nilerr // the run then fails with its cause, and the rest go on
	}
	files, err := os.ReadDir(name)
	if err != nil {
		return nil, err
	}
	var masters []string
	for _, file := range files {
		if masterName.MatchString(file.Name()) { // not a hidden one, as macOS leaves beside each file on some disks
			masters = append(masters, filepath.Join(name, file.Name()))
		}
	}
	if len(masters) == 0 {
		return nil, fmt.Errorf("%s has no NAME_master_I.json or .h5; name runs of other formats one by one", name)
	}
	return masters, nil
}

// sortPaths orders by the whole path, however it was spelled.
func sortPaths(paths []string) {
	whole := map[string]string{}
	for _, path := range paths {
		whole[path] = path
		if absolute, err := filepath.Abs(path); err == nil {
			whole[path] = absolute
		}
	}
	slices.SortStableFunc(paths, func(a, b string) int {
		return cmp.Or(compareNatural(whole[a], whole[b]), strings.Compare(whole[a], whole[b]))
	})
}

// compareNatural orders texts with each run of digits taken as a number, so that 2 comes before 10.
func compareNatural(a, b string) int {
	for a != "" && b != "" {
		numberA, restA := cutDigits(a)
		numberB, restB := cutDigits(b)
		if numberA == "" || numberB == "" {
			if a[0] != b[0] {
				return cmp.Compare(a[0], b[0])
			}
			a, b = a[1:], b[1:]
			continue
		}
		numberA, numberB = strings.TrimLeft(numberA, "0"), strings.TrimLeft(numberB, "0")
		if order := cmp.Or(cmp.Compare(len(numberA), len(numberB)), strings.Compare(numberA, numberB)); order != 0 {
			return order
		}
		a, b = restA, restB
	}
	return cmp.Compare(len(a), len(b))
}

func cutDigits(text string) (digits, rest string) {
	rest = strings.TrimLeft(text, "0123456789")
	return text[:len(text)-len(rest)], rest
}
