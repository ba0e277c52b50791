// Package layers_test holds the source to the docs: its imports to the table in architecture.md,
// and its warnings to troubleshooting.md.
package layers_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/photonflow/photonflow/"

var root = os.DirFS("../..")

type layer struct {
	name string
	row  int // from the top
}

func documented(t *testing.T) map[string]layer {
	page, err := fs.ReadFile(root, "docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(strings.ReplaceAll(string(page), "\r", ""), "| Layer | Packages |\n|---|---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	layers, quoted := map[string]layer{}, regexp.MustCompile("`([^`]+)`")
	for row, line := range strings.Split(table, "\n") {
		name, cell, _ := strings.Cut(strings.TrimPrefix(line, "| "), " | ")
		for _, m := range quoted.FindAllStringSubmatch(cell, -1) {
			if _, twice := layers[m[1]]; twice {
				t.Errorf("the table has %s twice", m[1])
			}
			layers[m[1]] = layer{name, row}
		}
	}
	return layers
}

// imports returns each package's imports from this module. It reads the files of every system, and no tests.
func imports(t *testing.T) map[string][]string {
	all := map[string][]string{}
	err := fs.WalkDir(root, ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case d.IsDir() && (strings.ContainsAny(d.Name()[:1], "._") || d.Name() == "testdata" || name == "build"):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		if err != nil {
			return err
		}
		list := all[path.Dir(name)]
		for _, spec := range file.Imports {
			if other, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module); ours {
				list = append(list, other)
			}
		}
		all[path.Dir(name)] = list
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestImportsFollowTheTable(t *testing.T) {
	layers, packages := documented(t), imports(t)
	if len(packages["cmd/photonflow"]) == 0 {
		t.Fatalf("the command imports nothing from %s", module)
	}
	for name := range layers {
		if _, exists := packages[name]; !exists {
			t.Errorf("docs/architecture.md lists %s, which is no package", name)
		}
	}
	for name, list := range packages {
		own, listed := layers[name]
		if !listed {
			t.Errorf("%s is missing from the table in docs/architecture.md", name)
			continue
		}
		for _, other := range list {
			if l, listed := layers[other]; listed && (l.row < own.row || l == own && own.name == "Domain") {
				t.Errorf("%s (%s) must not import %s (%s)", name, own.name, other, l.name)
			}
		}
	}
}
