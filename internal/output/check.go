package output

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/internal/setting"
)

// CheckNames refuses an output that is an input, an input's sidecar or another output, under any
// name, whatever --force says.
func CheckNames(outputs, inputs []string) error {
	var written []place
	for _, path := range outputs {
		places := placesOf(path, outputs)
		for _, p := range places {
			if slices.ContainsFunc(written, p.is) {
				return setting.Usagef("%s is named as two outputs", path)
			}
		}
		written = append(written, places...)
	}
	if err := checkInputs(written, inputs); err != nil {
		return err
	}
	for _, path := range outputs {
		if err := checkExtension(path); err != nil {
			return err
		}
	}
	return nil
}

// A place is a file that an output will make or replace.
type place struct {
	identity
	output string
}

func (p place) is(other place) bool { return p.same(other.identity) }

func placesOf(path string, outputs []string) []place {
	names := []string{path, follow(path) + Suffix}
	described, isSidecar := strings.CutSuffix(path, SidecarSuffix)
	if isSidecar && slices.Contains(outputs, described) {
		beside := follow(described) + SidecarSuffix
		names = append(names, beside, beside+Suffix)
	}
	places := make([]place, len(names))
	for i, name := range names {
		places[i] = place{identify(name), path}
	}
	return places
}

func checkInputs(written []place, inputs []string) error {
	if len(written) == 0 {
		return nil
	}
	for _, in := range inputs {
		if in == "" {
			continue
		}
		names := []string{in, in + SidecarSuffix, follow(in) + SidecarSuffix}
		for _, name := range slices.Compact(names) {
			if i := slices.IndexFunc(written, place{identity: identify(name)}.is); i >= 0 {
				return setting.Usagef("cannot write %s: that would replace the input %s",
					written[i].output, name)
			}
		}
	}
	return nil
}

// checkExtension also spares the raw files of other runs, which cannot be made again.
func checkExtension(path string) error {
	for _, name := range []string{path, follow(path)} {
		ext := setting.Extension(name)
		switch {
		case ext != ".raw" && ext != ".dat" && ext != Suffix:
		case name != path:
			return setting.Usagef("cannot write %s: it is a link to %s, and an output must not "+
				"end in %s", path, name, ext)
		default:
			return setting.Usagef("cannot write %s: the name of an output must not end in %s",
				path, ext)
		}
	}
	return nil
}

// An identity is a file, or the name that one would have in a folder.
type identity struct {
	info fs.FileInfo
	name string // "" if the file exists
}

func identify(path string) identity {
	if info, err := os.Stat(path); err == nil {
		return identity{info: info}
	}
	// Not Dir, which would take link/.. for the link's own folder.
	dir, name := filepath.Split(path)
	info, _ := os.Stat(dir + ".")
	return identity{info, name}
}

func (a identity) same(b identity) bool { return a.name == b.name && os.SameFile(a.info, b.info) }

// SameFile also compares files that do not exist yet.
func SameFile(a, b string) bool { return identify(a).same(identify(b)) }

// CheckWritable refuses now the outputs that could not be created later. It leaves no file.
func CheckWritable(paths []string, force bool) error {
	trial := Set{Force: force}
	defer trial.Abort()
	return trial.Add(paths, nil)
}
