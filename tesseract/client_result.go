package tesseract

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/photonflow/photonflow/frame"
)

// Result is the answer to a call. Its arrays are valid until Release.
type Result struct {
	// Values is a tree of map[string]any, []any, json.Number, string, bool, nil and frame.Array.
	Values map[string]any
	// Encoding is the fastest one that this call used, either way, or "" in process.
	Encoding string

	once sync.Once
	done func()
}

// Fields returns the leaves of the tree by path, as in "mesh.points" or "layers.[0]". A Jacobian's block has the
// path of the output, a dot, and that of the input.
func (r *Result) Fields() map[string]any {
	fields := map[string]any{}
	eachLeaf(r.Values, "", func(path string, v any) { fields[path] = v })
	return fields
}

// Array returns the array at a path of Fields.
func (r *Result) Array(path string) (frame.Array, error) {
	if a, ok := r.Values[path].(frame.Array); ok {
		return a, nil
	}
	fields := r.Fields()
	if a, ok := fields[path].(frame.Array); ok {
		return a, nil
	}
	return frame.Array{}, fmt.Errorf("tesseract: the result has no array %q; its fields are %q", path, slices.Sorted(maps.Keys(fields)))
}

// Release gives the arrays back, once no work that reads them is queued. The result may be nil, or released already.
func (r *Result) Release() {
	if r != nil && r.done != nil {
		r.once.Do(r.done)
	}
}

func eachLeaf(tree any, path string, visit func(path string, v any)) {
	prefix := path
	if path != "" {
		prefix += "."
	}
	switch tree := tree.(type) {
	case map[string]any:
		for key, v := range tree {
			eachLeaf(v, prefix+key, visit)
		}
	case []any:
		for i, v := range tree {
			eachLeaf(v, prefix+"["+strconv.Itoa(i)+"]", visit)
		}
	default:
		visit(path, tree)
	}
}
