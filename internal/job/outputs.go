package job

import (
	"maps"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
)

// Outputs are the paths to write, for each kind of result.
type Outputs map[*result.Kind][]string

// Setting returns a setting that adds paths of one kind.
func (o Outputs) Setting(name setting.Name, kind *result.Kind, help string) setting.Setting {
	add := func(path string) { o[kind] = append(o[kind], path) }
	return setting.New(name, setting.Outputs(add, kind.Form, kind.Extensions()...), help)
}

// Files returns all that will be written, sidecars too, in a fixed order.
func (o Outputs) Files() (files []string) {
	byName := func(a, b *result.Kind) int { return strings.Compare(a.Name, b.Name) }
	for _, kind := range slices.SortedFunc(maps.Keys(o), byName) {
		files = append(files, kind.Files(o[kind]...)...)
	}
	return files
}

// Renamed returns the outputs with each path passed through rename.
func (o Outputs) Renamed(rename func(path string) string) Outputs {
	renamed := Outputs{}
	for kind, paths := range o {
		for _, path := range paths {
			renamed[kind] = append(renamed[kind], rename(path))
		}
	}
	return renamed
}

// resultFiles are the files of a run that are written at its end.
type resultFiles struct {
	// A file with a sidecar gets its final name also if the run was stopped, since the sidecar then says so.
	described, plain output.Set
	results          map[*result.Kind]*result.Result
}

// create makes the files of these kinds. They are filled from the results that are set by then.
func (f *resultFiles) create(kinds []*result.Kind, outputs Outputs, force bool) error {
	f.described.Force, f.plain.Force = force, force
	f.results = map[*result.Kind]*result.Result{}
	for _, kind := range kinds {
		set := &f.plain
		if kind.Sidecar != nil {
			set = &f.described
		}
		for _, path := range outputs[kind] {
			if err := kind.Create(set, path, func() (*result.Result, error) { return f.results[kind], nil }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *resultFiles) fill() error {
	if err := f.plain.Fill(); err != nil {
		return err
	}
	return f.described.Fill()
}

// commit returns the names that the files now have.
func (f *resultFiles) commit(finished bool) ([]string, error) {
	described, err := f.described.Commit()
	if err != nil {
		return nil, err
	}
	plain, err := f.plain.End(finished)
	return append(described, plain...), err
}

func (f *resultFiles) abort() {
	f.described.Abort()
	f.plain.Abort()
}
