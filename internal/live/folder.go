package live

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/photonflow/photonflow/internal/analysis/clusterfile"
	"github.com/photonflow/photonflow/internal/analysis/correction"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/result"
)

// A folder numbers the files of the acquisitions. No text from the stream has a part in their names.
type folder struct {
	path string      // "" if nothing is written
	ends job.Outputs // of the names, for all but the main output
	// The main output has only the number and an extension, which is "" if it is not written.
	main      *result.Kind
	extension string
	number    int // the highest in the folder's names
}

// defaultSum ends the name of the sum that each converted acquisition gets.
const defaultSum = "sum.npy"

func (s *Spec) newFolder() folder {
	f := folder{path: s.Folder, ends: maps.Clone(s.Outputs), main: clusterfile.Clusters}
	switch {
	case s.Folder == "":
	case s.Correction == nil:
		f.extension = ".clust"
	default:
		f.main = correction.Frames
		if format := cmp.Or(s.FrameFormat, "h5"); format != "none" {
			f.extension = "." + format
		}
		if sums := f.ends[correction.Image]; !slices.Contains(sums, defaultSum) {
			f.ends[correction.Image] = append([]string{defaultSum}, sums...)
		}
	}
	return f
}

// next returns the outputs of the next acquisition.
func (f *folder) next() job.Outputs {
	stem := filepath.Join(f.path, fmt.Sprintf("acq_%06d", f.number+1))
	outputs := f.ends.Renamed(func(end string) string { return stem + "_" + end })
	if f.extension != "" {
		outputs[f.main] = []string{stem + f.extension}
	}
	return outputs
}

var acquisitionName = regexp.MustCompile(`^acq_(\d{1,9})[._]`)

// open goes on from the folder's highest number, and makes sure now that the next can be written.
func (f *folder) open() error {
	if f.path == "" {
		return nil
	}
	for _, path := range f.next()[correction.Frames] {
		if err := correction.CheckLibrary(path); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(f.path, 0o777); err != nil {
		return output.CannotWrite(f.path, err)
	}
	entries, err := os.ReadDir(f.path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if m := acquisitionName.FindStringSubmatch(entry.Name()); m != nil {
			n, _ := strconv.Atoi(m[1])
			f.number = max(f.number, n)
		}
	}
	return output.CheckWritable(f.next().Files(), false)
}

// begin calls create with the outputs of one number after another, until they are free.
func (f *folder) begin(create func(job.Outputs) (*job.Run, error)) (*job.Run, error) {
	const mostTries = 1000 // another program may be writing in the folder
	for tries := 1; ; tries++ {
		run, err := create(f.next())
		taken := errors.Is(err, fs.ErrExist) || errors.Is(err, output.ErrBusy)
		if !taken || tries == mostTries {
			return run, err
		}
		f.number++
	}
}
