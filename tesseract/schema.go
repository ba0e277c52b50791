package tesseract

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/photonflow/photonflow/frame"
)

const (
	anyLength      = -1
	maxSchemaDepth = 16 // also what stops a struct that points to itself
)

var (
	arrayType = reflect.TypeFor[frame.Array]()
	validName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	wordEnd   = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	capsEnd   = regexp.MustCompile(`([A-Z])([A-Z][a-z])`)
)

// field is an array, a scalar or a struct of an operation's inputs or outputs.
type field struct {
	name, path, doc string
	index           int          // in the parent struct
	typ             reflect.Type // less the pointer
	optional        bool

	fields []*field // of a struct

	differentiable bool
	dtype          frame.DType // 0 for any
	shape          []int       // nil for any rank

	preset   reflect.Value // a scalar's default
	min, max float64
}

func (f *field) isArray() bool  { return f.typ == arrayType }
func (f *field) isStruct() bool { return f.typ.Kind() == reflect.Struct && !f.isArray() }

func (f *field) required() bool {
	if f.isStruct() && !f.optional {
		return slices.ContainsFunc(f.fields, (*field).required)
	}
	return !f.optional && !f.preset.IsValid()
}

// schema is the inputs or the outputs.
type schema struct {
	*field
	differentiable map[string]*field // by path
}

func newSchema(t reflect.Type, output bool) (schema, error) {
	s := schema{&field{typ: t}, map[string]*field{}}
	if !s.isStruct() {
		return s, fmt.Errorf("%v is not a struct of fields", t)
	}
	return s, s.addFields(s.field, output, 0)
}

func (s schema) addFields(parent *field, output bool, depth int) error {
	if depth > maxSchemaDepth {
		return fmt.Errorf("structs are nested more than %d deep", maxSchemaDepth)
	}
	for sf := range parent.typ.Fields() {
		if !sf.IsExported() || sf.Tag.Get("tesseract") == "-" {
			continue
		}
		f, err := newField(sf, parent.path)
		switch {
		case err != nil:
		case output && f.name == "shape":
			err = errors.New(`no output may be named "shape"`)
		case slices.ContainsFunc(parent.fields, func(g *field) bool { return g.name == f.name }):
			err = fmt.Errorf("the name %q is used twice", f.name)
		case f.isStruct():
			err = s.addFields(f, output, depth+1)
		}
		if err != nil {
			return fmt.Errorf("field %s: %w", sf.Name, err)
		}
		if f.differentiable {
			s.differentiable[f.path] = f
		}
		parent.fields = append(parent.fields, f)
	}
	if len(parent.fields) == 0 && parent.typ.NumField() > 0 {
		return fmt.Errorf("%v has no exported fields", parent.typ)
	}
	return nil
}

func newField(sf reflect.StructField, parent string) (*field, error) {
	words := strings.Split(sf.Tag.Get("tesseract"), ",")
	f := &field{name: words[0], doc: sf.Tag.Get("doc"), index: sf.Index[0], typ: sf.Type, min: math.Inf(-1), max: math.Inf(1)}
	if f.name == "" {
		f.name = strings.ToLower(wordEnd.ReplaceAllString(capsEnd.ReplaceAllString(sf.Name, "${1}_$2"), "${1}_$2"))
	}
	if !validName.MatchString(f.name) {
		return nil, fmt.Errorf("the name %q is not of letters, digits and underscores", f.name)
	}
	f.path = strings.TrimPrefix(parent+"."+f.name, ".")
	if f.typ.Kind() == reflect.Pointer && f.typ.Elem() != arrayType {
		f.typ, f.optional = f.typ.Elem(), true
	}
	for _, word := range words[1:] {
		switch {
		case word == "differentiable" && f.isArray():
			f.differentiable = true
		case word == "optional" && (f.isArray() || f.optional):
			f.optional = true
		default:
			return nil, fmt.Errorf("%q is not an option for %v", word, sf.Type)
		}
	}
	var parse func(reflect.StructTag) error
	var tags []string
	switch kind := jsonType(f.typ); {
	case f.isArray():
		parse, tags = f.parseArray, []string{"dtype", "shape"}
	case f.isStruct():
		parse = func(reflect.StructTag) error { return nil }
	case kind == "":
		return nil, fmt.Errorf("%v is not a frame.Array, a scalar or a struct", sf.Type)
	case kind == "integer" || kind == "number":
		parse, tags = f.parseScalar, []string{"default", "min", "max"}
	default:
		parse, tags = f.parseScalar, []string{"default"}
	}
	for _, tag := range []string{"dtype", "shape", "default", "min", "max"} {
		if _, ok := sf.Tag.Lookup(tag); ok && !slices.Contains(tags, tag) {
			return nil, fmt.Errorf("%v cannot have a %s", sf.Type, tag)
		}
	}
	return f, parse(sf.Tag)
}

func (f *field) parseArray(tag reflect.StructTag) (err error) {
	if name, ok := tag.Lookup("dtype"); ok {
		if f.dtype, err = frame.ParseDType(name); err != nil {
			return err
		}
		if f.dtype == frame.BFloat16 {
			return fmt.Errorf("the protocol has no %v", f.dtype)
		}
	}
	if f.differentiable && f.dtype < frame.Float16 {
		return errors.New("a differentiable array needs a float or complex dtype")
	}
	text, ok := tag.Lookup("shape")
	if !ok {
		return nil
	}
	bad := fmt.Errorf("shape %q is not like [*,3] or []", text)
	inner, opens := strings.CutPrefix(strings.ReplaceAll(text, " ", ""), "[")
	inner, closes := strings.CutSuffix(inner, "]")
	if !opens || !closes {
		return bad
	}
	if f.shape = []int{}; inner == "" {
		return nil
	}
	for word := range strings.SplitSeq(inner, ",") {
		n := anyLength
		if word != "*" {
			if n, err = strconv.Atoi(word); err != nil || n < 0 {
				return bad
			}
		}
		f.shape = append(f.shape, n)
	}
	return nil
}

func (f *field) parseScalar(tag reflect.StructTag) (err error) {
	for name, bound := range map[string]*float64{"min": &f.min, "max": &f.max} {
		if text, ok := tag.Lookup(name); ok {
			if *bound, err = strconv.ParseFloat(text, 64); err != nil || math.IsNaN(*bound) {
				return fmt.Errorf("%s %q is not a number", name, text)
			}
		}
	}
	text, ok := tag.Lookup("default")
	if !ok {
		return nil
	}
	var v any = json.Number(text)
	if f.typ.Kind() == reflect.String {
		v = text
	} else if text == "true" || text == "false" {
		v = text == "true"
	}
	f.preset = reflect.New(f.typ).Elem()
	if fault := f.setScalar(f.preset, v); fault != nil {
		return fmt.Errorf("default %q: %w", text, fault)
	}
	return nil
}

// jsonType names a scalar's type as JSON Schema does, and is empty for anything else.
func jsonType(t reflect.Type) string {
	switch k := t.Kind(); {
	case k == reflect.Bool:
		return "boolean"
	case k == reflect.String:
		return "string"
	case k >= reflect.Int && k <= reflect.Uint64:
		return "integer"
	case k == reflect.Float32 || k == reflect.Float64:
		return "number"
	}
	return ""
}

// fit returns the shape that an array of the given one has once dimensions of 1 are stretched to the wanted
// ones, or why it cannot.
func fit(shape, want []int, stretch bool) ([]int, *violation) {
	if want == nil {
		return shape, nil
	}
	if len(shape) != len(want) {
		return nil, violated("array_dimensionality_mismatch", "the array has %d dimensions, and %s has %d", len(shape), shapeText(want), len(want))
	}
	fitted := slices.Clone(shape)
	for i, n := range want {
		if n != anyLength && n != shape[i] {
			if !stretch || shape[i] != 1 {
				return nil, violated("array_shape_mismatch", "the shape is %s, not %s", shapeText(shape), shapeText(want))
			}
			fitted[i] = n
		}
	}
	return fitted, nil
}

func shapeText(shape []int) string {
	return strings.NewReplacer(" ", ",", "-1", "*").Replace(fmt.Sprint(shape))
}

// like returns the field of an array that is of a's very type and shape.
func like(a frame.Array) *field {
	return &field{typ: arrayType, dtype: a.DType(), shape: append([]int{}, a.Shape()...)}
}
