package job

import (
	"cmp"
	"maps"
	"slices"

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
	for _, kind := range o.kinds() {
		files = append(files, kind.Files(o[kind]...)...)
	}
	return files
}

func (o Outputs) kinds() []*result.Kind {
	return slices.SortedFunc(maps.Keys(o), func(a, b *result.Kind) int { return cmp.Compare(a.Setting, b.Setting) })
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

// Files are the outputs of a job that writes its results at its end, and has no runner for that.
type Files struct{ files resultFiles }

// Create makes the files now, so that a bad name is refused before the long work.
func (f *Files) Create(outputs Outputs, force bool) error {
	return f.files.create(outputs.kinds(), outputs, force)
}

// Write fills the files, each from the result of its kind, and returns their final names.
func (f *Files) Write(results map[*result.Kind]*result.Result) ([]string, error) {
	maps.Copy(f.files.results, results)
	if err := f.files.fill(); err != nil {
		return nil, err
	}
	names, err := f.files.commit(true)
	return append([]string{}, names...), err
}

// Abort removes the files that were not written.
func (f *Files) Abort() { f.files.abort() }

// resultFiles are the files of a run that are written at its end.
type resultFiles struct {
	// A file with a sidecar gets its final name also if the run was stopped, since the sidecar then says so.
	described, plain output.Set
	results          map[*result.Kind]*result.Result
	gathering        []*output.File // those of result.All
}

// create makes the files of these kinds. They are filled from the results that are set by then.
func (f *resultFiles) create(kinds []*result.Kind, outputs Outputs, force bool) error {
	f.described.Force, f.plain.Force = force, force
	f.results = map[*result.Kind]*result.Result{}
	for _, kind := range kinds {
		for _, path := range outputs[kind] {
			set := &f.plain
			if kind.HasSidecar(path) {
				set = &f.described
			}
			if err := kind.Create(set, path, func() (*result.Result, error) { return f.results[kind], nil }); err != nil {
				return err
			}
		}
	}
	return f.createGathering(outputs[result.All], force)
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
