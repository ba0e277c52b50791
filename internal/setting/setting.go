// Package setting describes the settings of a job once, for every front end. The command makes a flag of each, and
// Python passes them as JSON; both get the same checks.
package setting

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Setting is one thing that a user can set.
type Setting struct {
	Name  Name
	Value *Value
	Help  string
}

// New returns a setting that stores into value's variable.
func New(name Name, value *Value, help string) Setting { return Setting{name, value, help} }

// A List is the settings of one job.
type List []Setting

// Lookup returns nil if the list has no setting of that name.
func (l List) Lookup(name Name) *Setting {
	if i := slices.IndexFunc(l, func(s Setting) bool { return s.Name == name }); i >= 0 {
		return &l[i]
	}
	return nil
}

// Only returns the settings that have one of these names.
func (l List) Only(names ...Name) List {
	return slices.DeleteFunc(slices.Clone(l), func(s Setting) bool { return !slices.Contains(names, s.Name) })
}

// Without returns the settings that have none of these names.
func (l List) Without(names ...Name) List {
	return slices.DeleteFunc(slices.Clone(l), func(s Setting) bool { return slices.Contains(names, s.Name) })
}

// Changed returns, as text, what the settings hold where that differs from the same setting of defaults. The text
// does not depend on how a value was written.
func (l List) Changed(defaults List) map[Name]string {
	changed := map[Name]string{}
	for _, s := range l {
		if s.Value.get == nil {
			continue
		}
		if now := fmt.Sprint(s.Value.get()); now != fmt.Sprint(defaults.Lookup(s.Name).Value.get()) {
			changed[s.Name] = now
		}
	}
	return changed
}

// Values are settings by name, as JSON. Null stands for the default.
type Values map[Name]json.RawMessage

// Fill sets the settings that values names.
func (l List) Fill(values Values) error {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value := values[name]
		s := l.Lookup(name)
		switch {
		case bytes.Equal(value, []byte("null")):
		case s == nil:
			return Usagef(`unknown setting "%v"`, name)
		default:
			if err := s.Value.decode(value); err != nil {
				return Usagef(`invalid value %.200s for "%v": %v`, value, name, err)
			}
		}
	}
	return nil
}

// Numbered returns the files of a value from Files by name: the setting's own for the first, and then name_2 and so on.
func Numbered(name Name, first string, more []string) map[Name]string {
	paths := map[Name]string{name: first}
	for i, path := range more {
		paths[Name(fmt.Sprintf("%s_%d", string(name), i+2))] = path
	}
	return paths
}

// Is reports whether n is that name, or one that Numbered has made of it.
func (n Name) Is(name Name) bool { return strings.TrimRight(string(n), "_0123456789") == string(name) }
