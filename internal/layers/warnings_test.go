package layers_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// The page of symptoms has a row for each warning code in the source, and for no other.
func TestEveryWarningIsExplained(t *testing.T) {
	const page = "docs/troubleshooting.md"
	text, err := fs.ReadFile(root, page)
	if err != nil {
		t.Fatal(err)
	}
	explained := map[string]bool{}
	row := regexp.MustCompile("(?m)^\\| `(\\w+)` \\| \\S.* \\| \\S.* \\|\r?$")
	for _, m := range row.FindAllStringSubmatch(string(text), -1) {
		explained[m[1]] = true
	}
	given := sourceCodes(t)
	for code, where := range given {
		if !explained[code] {
			t.Errorf("%s gives the warning %s: add its meaning and its cure to %s", where, code, page)
		}
	}
	for code := range explained {
		if given[code] == "" {
			t.Errorf("%s has the warning %s, which was not found in the source", page, code)
		}
	}
}

// pythonCode matches the three ways in which the Python package spells a code.
var pythonCode = regexp.MustCompile(`DataWarning\(.*, "(\w+)"\)|_warn\("(\w+)"|found\["(\w+)"\] = `)

// sourceCodes returns each code with a place that gives it.
func sourceCodes(t *testing.T) map[string]string {
	codes, packages := map[string]string{}, map[string][]*ast.File{}
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && strings.ContainsAny(entry.Name()[:1], "._"):
			return fs.SkipDir
		case path.Ext(name) == ".go" && !strings.HasSuffix(name, "_test.go"):
			text, _ := fs.ReadFile(root, name) // the parser refuses an empty text
			file, err := parser.ParseFile(token.NewFileSet(), name, string(text), 0)
			packages[path.Dir(name)] = append(packages[path.Dir(name)], file)
			return err
		case path.Ext(name) == ".py" && strings.HasPrefix(name, "python/"):
			text, err := fs.ReadFile(root, name)
			for _, m := range pythonCode.FindAllStringSubmatch(string(text), -1) {
				codes[m[1]+m[2]+m[3]] = name
			}
			return err
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for dir, files := range packages {
		for _, code := range goCodes(files) {
			codes[code] = dir
		}
	}
	return codes
}

// goCodes returns the strings that a package puts in a field Code, or passes as a parameter code.
func goCodes(files []*ast.File) (codes []string) {
	takers, constants := declarations(files)
	add := func(value ast.Expr) {
		if name, ok := value.(*ast.Ident); ok {
			value = constants[name.Name]
		}
		if literal, ok := value.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			if code, _ := strconv.Unquote(literal.Value); !strings.Contains(code, " ") {
				codes = append(codes, code)
			}
		}
	}
	inspect(files, func(node ast.Node) {
		switch n := node.(type) {
		case *ast.KeyValueExpr:
			if lastName(n.Key) == "Code" {
				add(n.Value)
			}
		case *ast.CallExpr:
			for _, at := range takers[lastName(n.Fun)] { // a package may have several of one name
				if at+1 < len(n.Args) { // a message follows the code
					add(n.Args[at])
				}
			}
		}
	})
	return codes
}

// declarations returns where each function has its parameter code, and the named values.
func declarations(files []*ast.File) (takers map[string][]int, values map[string]ast.Expr) {
	takers, values = map[string][]int{"Warningf": {0}}, map[string]ast.Expr{}
	note := func(function string, signature *ast.FuncType) {
		at := 0
		for _, field := range signature.Params.List {
			for _, name := range field.Names {
				if name.Name == "code" && lastName(field.Type) == "string" {
					takers[function] = append(takers[function], at)
				}
				at++
			}
		}
	}
	inspect(files, func(node ast.Node) {
		switch n := node.(type) {
		case *ast.FuncDecl:
			note(n.Name.Name, n.Type)
		case *ast.AssignStmt:
			if closure, ok := n.Rhs[0].(*ast.FuncLit); ok {
				note(lastName(n.Lhs[0]), closure.Type)
			}
		case *ast.ValueSpec:
			for i, value := range n.Values {
				values[n.Names[i].Name] = value
			}
		}
	})
	return takers, values
}

func inspect(files []*ast.File, visit func(ast.Node)) {
	for _, file := range files {
		for node := range ast.Preorder(file) {
			visit(node)
		}
	}
}

// lastName returns the b of b and of a.b.
func lastName(e ast.Expr) string {
	switch e := e.(type) {
	case *ast.Ident:
		return e.Name
	case *ast.SelectorExpr:
		return e.Sel.Name
	}
	return ""
}
