package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/tesseract"
)

// callInputs reads the arguments of call, and holds their arrays on its device.
type callInputs struct {
	dev    *device.Device
	files  []string
	arrays []frame.Array
}

func (in *callInputs) release() {
	for _, a := range in.arrays {
		a.Release()
	}
}

func (in *callInputs) load(file string) (frame.Array, error) {
	a, err := npy.ReadFile(file)
	if err == nil && in.dev.IsGPU() {
		a, err = a.To(in.dev)
	}
	in.files, in.arrays = append(in.files, file), append(in.arrays, a)
	return a, err
}

// cutArchive splits FILE.npz:NAME. Without a name it is the last step of the input's path.
func cutArchive(text, step string) (file, name string, ok bool) {
	if i := strings.LastIndex(text, ":"); i >= 0 && setting.Extension(text[:i]) == ".npz" {
		return text[:i], text[i+1:], true
	}
	return text, step, setting.Extension(text) == ".npz"
}

// loadMember reads one array of a .npz file.
func (in *callInputs) loadMember(file, name string) (frame.Array, error) {
	in.files = append(in.files, file)
	arrays, err := npy.ReadZip(file)
	if err != nil {
		return frame.Array{}, err
	}
	a, found := arrays[name]
	if !found {
		return a, fmt.Errorf("%s has no array %q; name one of %q, as in %[1]s:NAME",
			file, name, slices.Sorted(maps.Keys(arrays)))
	}
	return a, nil // on the host, where the server casts it: a saved pedestal is float64
}

func (in *callInputs) tree(args []string) (map[string]any, error) {
	root := map[string]any{}
	for _, arg := range args {
		path, text, ok := strings.Cut(arg, "=")
		steps := pathSteps(path)
		if !ok || slices.Contains(steps, "") || strings.HasPrefix(path, "[") {
			return nil, setting.Usagef("input %q: want PATH=FILE.npy or PATH=VALUE", arg)
		}
		var value any = text
		var err error
		switch file, name, isArchive := cutArchive(text, steps[len(steps)-1]); {
		case json.Valid([]byte(text)):
			value = json.RawMessage(text)
		case isArchive:
			value, err = in.loadMember(file, name)
		case setting.Extension(text) == ".npy":
			value, err = in.load(text)
		}
		if err != nil {
			return nil, err
		}
		if _, err := putAt(root, steps, value); err != nil {
			return nil, setting.Usagef("input %s: %v", path, err)
		}
	}
	return root, nil
}

// pathSteps splits a path at its dots, except those in a {key}.
func pathSteps(path string) (steps []string) {
	for more := true; more; {
		skip := 0
		if strings.HasPrefix(path, "{") {
			skip = max(strings.Index(path, "}"), 0)
		}
		var step, rest string
		step, rest, more = strings.Cut(path[skip:], ".")
		steps, path = append(steps, path[:skip]+step), rest
	}
	return steps
}

// putAt returns tree, which may be nil, with value at the end of the steps.
func putAt(tree any, steps []string, value any) (_ any, err error) {
	if len(steps) == 0 && tree == nil {
		return value, nil
	}
	object, isObject := tree.(map[string]any)
	list, isList := tree.([]any)
	isIndex := len(steps) > 0 && strings.HasPrefix(steps[0], "[")
	if len(steps) == 0 || tree != nil && (isIndex && !isList || !isIndex && !isObject) {
		return nil, errors.New("an earlier input has taken its place")
	}
	key := steps[0]
	if isIndex {
		i, err := strconv.Atoi(strings.TrimSuffix(key[1:], "]"))
		if err != nil || i < 0 || i > len(list) {
			return nil, fmt.Errorf("the next item of the list is [%d], not %s", len(list), key)
		}
		if i == len(list) {
			list = append(list, nil)
		}
		list[i], err = putAt(list[i], steps[1:], value)
		return list, err
	}
	if strings.HasPrefix(key, "{") && strings.HasSuffix(key, "}") {
		key = key[1 : len(key)-1]
	}
	if object == nil {
		object = map[string]any{}
	}
	object[key], err = putAt(object[key], steps[1:], value)
	return object, err
}

// cutFile splits PATH=FILE.npy.
func cutFile(arg string) (path, file string, err error) {
	path, file, _ = strings.Cut(arg, "=")
	if path == "" || setting.Extension(file) != ".npy" {
		err = setting.Usagef("%q: want PATH=FILE.npy", arg)
	}
	return path, file, err
}

func (in *callInputs) vectors(args []string) (tesseract.Arrays, error) {
	vectors := tesseract.Arrays{}
	for _, arg := range args {
		path, file, err := cutFile(arg)
		if _, twice := vectors[path]; err == nil && twice {
			err = setting.Usagef("%s has two vectors", path)
		}
		if err == nil {
			vectors[path], err = in.load(file)
		}
		if err != nil {
			return nil, err
		}
	}
	return vectors, nil
}

// callOutputs are the files of call. Those named with -o are created before the call, so that a bad name costs none.
type callOutputs struct {
	output.Set
	named        []string // PATH=FILE.npy
	dir          string
	paths, files []string // of the results
	arrays       tesseract.Arrays
}

func (o *callOutputs) create(inputs []string) error {
	for _, arg := range o.named {
		path, file, err := cutFile(arg)
		if err == nil {
			err = o.addArray(path, file, inputs)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *callOutputs) addArray(path, file string, inputs []string) error {
	o.paths, o.files = append(o.paths, path), append(o.files, file)
	if err := output.CheckNames(o.files, inputs); err != nil {
		return err
	}
	return o.Add([]string{file}, func(w io.Writer, _ string) (err error) {
		a := o.arrays[path]
		if a.OnGPU() {
			if a, err = a.To(device.CPU()); err != nil {
				return err
			}
			defer a.Release()
		}
		return npy.Write(w, a)
	})
}

func (o *callOutputs) write(arrays tesseract.Arrays, inputs []string) ([]string, error) {
	const mostFiles = 1000
	o.arrays = arrays
	paths := slices.Sorted(maps.Keys(arrays))
	for _, path := range o.paths {
		if _, ok := arrays[path]; !ok {
			return nil, fmt.Errorf("the result has no array %q; it has %q", path, paths)
		}
	}
	if o.dir != "" {
		if len(paths) > mostFiles {
			return nil, fmt.Errorf("the result has %d arrays, and --output-dir takes %d", len(paths), mostFiles)
		}
		if err := os.MkdirAll(o.dir, 0o777); err != nil {
			return nil, err
		}
		for _, path := range slices.DeleteFunc(paths, func(path string) bool { return slices.Contains(o.paths, path) }) {
			if err := o.addArray(path, filepath.Join(o.dir, arrayFileName(path)), inputs); err != nil {
				return nil, err
			}
		}
	}
	if err := o.Fill(); err != nil {
		return nil, err
	}
	names, err := o.Commit()
	return append([]string{}, names...), err
}

// arrayFileName escapes a path, which is the server's word, so that it names a file in the folder and no other
// path names the same.
func arrayFileName(path string) string {
	var name strings.Builder
	for i, r := range path {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("_-[]{} ", r) || r == '.' && i > 0 {
			name.WriteRune(r)
			continue
		}
		for _, b := range []byte(string(r)) {
			fmt.Fprintf(&name, "%%%02X", b)
		}
	}
	return name.String() + ".npy"
}
