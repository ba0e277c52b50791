package tesseract

import (
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/wire"
)

// binder turns the tree of a request into an operation's arguments, and notes what is wrong with it.
type binder struct {
	*Call
	message  *wire.Message // nil in process
	abstract bool          // arrays are only described
	arrays   Arrays        // the inputs that were given
	faults   violations
	failure  error // not the client's fault
}

func (b *binder) note(loc []any, err error) {
	if v, ok := errors.AsType[*violation](blame(err)); !ok {
		b.failure = err
	} else if len(b.faults) < maxViolations {
		b.faults = append(b.faults, v.at(loc))
	}
}

func (b *binder) err() error {
	if b.failure == nil && len(b.faults) > 0 {
		return b.faults
	}
	return b.failure
}

// object returns the members of v, and refuses those that are not known.
func (b *binder) object(loc []any, v any, known func(string) bool) (object, bool) {
	members, ok := v.(object)
	if !ok {
		b.note(loc, violated("model_attributes_type", "must be an object"))
	}
	var extra []string
	for name := range members {
		if !known(name) && len(extra) < maxViolations {
			extra = append(extra, name)
		}
	}
	slices.Sort(extra)
	for _, name := range extra {
		b.note(within(loc, name), violated("extra_forbidden", "is not a known field"))
	}
	return members, ok
}

func (b *binder) missing(loc []any) { b.note(loc, violated("missing", "is required")) }

func (b *binder) bindStruct(parent *field, dst reflect.Value, v any, loc []any) {
	members, ok := b.object(loc, v, func(name string) bool {
		return slices.ContainsFunc(parent.fields, func(f *field) bool { return f.name == name })
	})
	if !ok {
		return
	}
	for _, f := range parent.fields {
		v, given := members[f.name]
		dst, loc := dst.Field(f.index), within(loc, f.name)
		if !given && f.required() {
			b.missing(loc)
			continue
		}
		if f.optional && v == nil && (given || !f.preset.IsValid()) {
			continue
		}
		if dst.Kind() == reflect.Pointer {
			dst.Set(reflect.New(f.typ))
			dst = dst.Elem()
		}
		switch {
		case f.isArray():
			b.arrays[f.path] = b.array(f, v, loc)
			dst.Set(reflect.ValueOf(b.arrays[f.path]))
		case f.isStruct() && given:
			b.bindStruct(f, dst, v, loc)
		case f.isStruct():
			b.bindStruct(f, dst, object{}, loc)
		case !given:
			dst.Set(f.preset)
		default:
			if fault := f.setScalar(dst, v); fault != nil {
				b.note(loc, fault)
			}
		}
	}
}

// array returns v on the device, of f's type and shape.
func (b *binder) array(f *field, v any, loc []any) frame.Array {
	get := b.concrete
	if b.abstract {
		get = describe
	}
	a, err := get(f, v)
	if err != nil {
		b.note(loc, err)
	}
	return a
}

// describe takes any type for the declared one, as the stock server does: the cast comes with the real call.
func describe(f *field, v any) (a frame.Array, err error) {
	a, ok := v.(frame.Array)
	if !ok {
		if a, _, err = wire.Describe(v); err != nil {
			return a, err
		}
	}
	shape, fault := fit(a.Shape(), f.shape, true)
	if fault != nil {
		return a, fault
	}
	dtype := f.dtype
	if dtype == 0 {
		dtype = a.DType()
	}
	if a, err = frame.Abstract(dtype, shape...); err != nil {
		return a, violated("value_error", "%v", err)
	}
	return a, nil
}

func (b *binder) concrete(f *field, v any) (frame.Array, error) {
	a, err := b.input(b.decode(v, f.dtype))
	if err != nil {
		return a, err
	}
	shape, fault := fit(a.Shape(), f.shape, !a.OnGPU())
	if fault != nil {
		return a, fault
	}
	if b.err() != nil { // the call will not run
		return a, nil
	}
	if !slices.Equal(shape, a.Shape()) {
		if a, err = b.input(b.stretched(a, shape)); err != nil {
			return a, err
		}
	}
	if b.stream == nil {
		err = a.Buffer().Ready().Wait(b.ctx)
	} else {
		err = b.stream.After(a.Buffer().Ready())
	}
	if err != nil {
		return a, err
	}
	return b.input(b.core.codec.ToDevice(a, b.stream))
}

func (b *binder) input(a frame.Array, err error) (frame.Array, error) {
	if err == nil {
		b.inputs = append(b.inputs, a)
	}
	return a, err
}

// decode returns an array with a reference of its own.
func (b *binder) decode(v any, want frame.DType) (frame.Array, error) {
	if b.message != nil {
		return b.message.Array(v, want)
	}
	a, ok := v.(frame.Array)
	if !ok {
		return b.core.decodePlain(v, want)
	}
	if err := a.Err(); err != nil {
		return a, violated("array_decode_error", "%v", err)
	}
	if want == 0 || want == a.DType() {
		return a, a.Retain()
	}
	if a.OnGPU() {
		return a, violated("array_dtype_mismatch", "is %v, not %v, and arrays on a GPU are not cast", a.DType(), want)
	}
	return b.core.codec.Cast(a, want)
}

func (b *binder) stretched(a frame.Array, shape []int) (frame.Array, error) {
	if err := b.reserve(a.DType(), shape); err != nil {
		return a, violated("too_long", "%v", err)
	}
	if err := a.Buffer().Ready().Wait(b.ctx); err != nil {
		return a, err
	}
	wide, err := b.core.codec.NewHost(a.DType(), shape...)
	if err == nil {
		stretch(wide.Bytes(), shape, a.Bytes(), a.Shape())
	}
	return wide, err
}

// stretch fills dst, of shape to, from src, repeating along the dimensions where from has 1.
func stretch(dst []byte, to []int, src []byte, from []int) {
	if len(dst) == len(src) || len(dst) == 0 {
		copy(dst, src)
		return
	}
	n, m := len(dst)/to[0], len(src)/from[0]
	for i := range to[0] {
		stretch(dst[i*n:][:n], to[1:], src[i%from[0]*m:][:m], from[1:])
	}
}

// paths returns a set of differentiable arrays, in the order given.
func (b *binder) paths(s schema, body object, key string) (paths []string) {
	loc := within(bodyLoc, key)
	list, ok := body[key].([]any)
	if !ok {
		b.note(loc, violated("set_type", "must be a list of paths"))
	} else if len(list) == 0 {
		b.note(loc, violated("too_short", "must name at least one array"))
	}
	for i, v := range list[:min(len(list), len(s.differentiable)+1<<10)] {
		path, _ := v.(string)
		if s.differentiable[path] == nil {
			b.note(append(slices.Clip(loc), i), violated("literal_error", "must be one of %q", slices.Sorted(maps.Keys(s.differentiable))))
		} else if !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	if len(list) > len(s.differentiable)+1<<10 {
		b.note(loc, violated("too_long", "has %d paths", len(list)))
	}
	return paths
}

// vector returns a tangent or a cotangent for each path, like the array of fields at that path.
func (b *binder) vector(body object, key string, paths []string, fields map[string]*field) Arrays {
	loc, arrays := within(bodyLoc, key), Arrays{}
	members, ok := b.object(loc, body[key], func(path string) bool { return slices.Contains(paths, path) })
	for _, path := range paths {
		if v, given := members[path]; given {
			arrays[path] = b.array(fields[path], v, within(loc, path))
		} else if ok {
			b.missing(within(loc, path))
		}
	}
	return arrays
}
