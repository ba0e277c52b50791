package scan

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/internal/setting"
)

// An unversionedRecord is a record with no format_version, as photonflow.distributed has written them. It has the
// settings as the text of flags, and files by their full paths. A scan that skips its run rewrites it.
type unversionedRecord struct {
	Identity struct {
		Command string
		Flags   []string
		Inputs  pathStamps
	}
	Outputs pathStamps
	Summary json.RawMessage
}

// pathStamps have null for a file that did not exist.
type pathStamps map[string]*[2]int64

// list returns the stamps of the files that existed, each as a map of one, since two may have the same name.
func (p pathStamps) list() (all []fileStamps) {
	for path, s := range p {
		if s != nil {
			all = append(all, fileStamps{stampName(path): *s})
		}
	}
	return all
}

// has reports whether each of the files is among the stamps, in whatever folder.
func (p pathStamps) has(files fileStamps) bool {
	list := p.list()
	for name, s := range files {
		if !slices.ContainsFunc(list, func(one fileStamps) bool { return one.has(fileStamps{name: s}) }) {
			return false
		}
	}
	return len(files) > 0
}

// parseUnversioned returns nil for the record of an unfinished run.
func parseUnversioned(text []byte) *unversionedRecord {
	u := new(unversionedRecord)
	if json.Unmarshal(text, u) != nil || u.Summary == nil {
		return nil
	}
	return u
}

func (u *unversionedRecord) isFor(data stamp) bool { return u.Identity.Inputs.has(data.Files) }

// upgraded returns the record in today's form, if it is of this very job, and otherwise an empty one.
func (u *unversionedRecord) upgraded(id *identity, data stamp) record {
	spec := NewSpec(u.Identity.Command)
	list := spec.Settings()
	for _, flag := range u.Identity.Flags {
		name, text, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
		s := list.Lookup(setting.Name(strings.ReplaceAll(name, "-", "_")))
		if s == nil || s.Value.Set(text) != nil {
			return record{}
		}
	}
	named := spec.Reads()
	if spec.Name() != id.Job || !maps.Equal(spec.decisive(), id.Settings) || len(named) != len(id.Inputs) || !u.isFor(data) {
		return record{}
	}
	files := len(data.Files)
	for name, s := range id.Inputs {
		if _, same := s.Files[stampName(named[name])]; !same || !u.Identity.Inputs.has(s.Files) {
			return record{}
		}
		files += len(s.Files)
	}
	if len(u.Identity.Inputs.list()) > files { // a file has gone since
		return record{}
	}
	outputs := fileStamps{}
	for _, one := range u.Outputs.list() {
		maps.Copy(outputs, one)
	}
	return record{Data: &data, Identity: id, Outputs: outputs, Summary: u.Summary}
}
