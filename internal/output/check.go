package output

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/photonflow/photonflow/internal/setting"
)

// CheckNames refuses an output that is an input or another output, under any name, whatever --force says.
func CheckNames(outputs, inputs []string) error {
	for i, path := range outputs {
		for _, in := range inputs {
			if in != "" && (SameFile(path, in) || SameFile(path+Suffix, in)) {
				return setting.Usagef("cannot write %s: that would replace the input %s", path, in)
			}
		}
		// A run has more files than were named, and they are what cannot be made again.
		if ext := setting.Extension(path); ext == ".raw" || ext == ".dat" || ext == Suffix {
			return setting.Usagef("cannot write %s: the name of an output must not end in %s", path, ext)
		}
		if slices.ContainsFunc(outputs[:i], func(other string) bool { return SameFile(path, other) }) {
			return setting.Usagef("%s is named as two outputs", path)
		}
	}
	return nil
}

// SameFile also compares files that do not exist yet.
func SameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA != nil && errB != nil && filepath.Base(a) == filepath.Base(b) {
		infoA, errA = os.Stat(filepath.Dir(a))
		infoB, errB = os.Stat(filepath.Dir(b))
	}
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// CheckWritable refuses now the outputs that could not be created later. It leaves no file.
func CheckWritable(paths []string, force bool) error {
	trial := Set{Force: force}
	defer trial.Abort()
	return trial.Add(paths, nil)
}
