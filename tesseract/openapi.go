package tesseract

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/wire"
)

type object = map[string]any

// openAPI returns the document that clients learn the operation from. They look up four of its schemas by name.
func (k *core) openAPI(offer offer) ([]byte, error) {
	ref := func(name string) object { return object{"$ref": "#/components/schemas/" + name} }
	content := func(description string, schema object) object {
		return object{"description": description, "content": object{"application/json": object{"schema": schema}}}
	}
	paths := object{"/health": object{"get": object{
		"operationId": "health", "responses": object{"200": content("The server can compute.", object{"type": "object"})},
	}}}
	for name, e := range k.endpoints {
		request, response := ref("ApplyInputSchema"), ref("ApplyOutputSchema")
		if name != "apply" {
			properties := object{"inputs": ref("Apply_InputSchema")}
			for _, key := range e.keys[1:] {
				properties[key] = object{"type": "array", "items": object{"type": "string"}, "minItems": 1}
				if strings.HasSuffix(key, "_vector") {
					properties[key] = object{"type": "object", "description": "Arrays, by path."}
				}
			}
			if name == "abstract_eval" {
				properties["inputs"] = object{"type": "object", "description": "As for apply, with only the shape and dtype of each array."}
			}
			request, response = closed(properties, e.keys), object{"type": "object"}
		}
		paths["/"+name] = object{"post": object{
			"operationId": name,
			"requestBody": content("The call.", request),
			"responses":   object{"200": content("The result.", response), "422": content("The call is not valid.", object{"type": "object"})},
		}}
	}
	call, result := closed(object{"inputs": ref("Apply_InputSchema")}, []string{"inputs"}), ref("Apply_OutputSchema")
	call["differentiable_arrays"], result["differentiable_arrays"] = k.in.differentiableArrays(), k.out.differentiableArrays()
	return json.Marshal(object{
		"openapi": "3.1.0",
		"info":    object{"title": k.name, "description": k.description, "version": k.options.Version},
		"paths":   paths,
		"components": object{"schemas": object{
			"Apply_InputSchema": k.in.describe(), "Apply_OutputSchema": k.out.describe(),
			"ApplyInputSchema": call, "ApplyOutputSchema": result,
		}},
		"x-supported-output-formats": offer.Formats,
		"x-supported-gpu-transports": offer.Transports,
		"x-supported-compressions":   offer.Compressions,
	})
}

func closed(properties object, required []string) object {
	return object{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
}

func (s schema) differentiableArrays() object {
	arrays := object{}
	for path, f := range s.differentiable {
		entry := object{"dtype": f.dtype}
		if f.shape != nil { // any rank is no key at all
			shape := make([]any, len(f.shape))
			for i, n := range f.shape {
				if n != anyLength {
					shape[i] = n
				}
			}
			entry["shape"] = shape
		}
		arrays[path] = entry
	}
	return arrays
}

func (f *field) describe() (d object) {
	switch {
	case f.isArray():
		d = f.describeArray()
	case f.isStruct():
		properties, required, order := object{}, []string{}, []string{}
		for _, g := range f.fields {
			properties[g.name], order = g.describe(), append(order, g.name)
			if g.required() {
				required = append(required, g.name)
			}
		}
		d = closed(properties, required)
		d["field_order"] = order
	default:
		d = object{"type": jsonType(f.typ)}
		if f.preset.IsValid() {
			d["default"] = scalarValue(f.preset)
		}
		for key, bound := range map[string]float64{"minimum": f.min, "maximum": f.max} {
			if !math.IsInf(bound, 0) {
				d[key] = bound
			}
		}
	}
	if f.optional { // a client that found an array's schema here would refuse None
		d = object{"anyOf": []any{d, object{"type": "null"}}}
	}
	if f.doc != "" {
		d["description"] = f.doc
	}
	return d
}

func (f *field) describeArray() object {
	var types []string
	for t := frame.Bool; t <= frame.Complex128; t++ {
		if t != frame.BFloat16 && (f.dtype == 0 || wire.Castable(t, f.dtype)) {
			types = append(types, t.String())
		}
	}
	dtype, dtypeName := object{"type": "string", "enum": types}, "None"
	if f.dtype != 0 {
		dtypeName = f.dtype.String()
		dtype["examples"] = []string{dtypeName}
	}
	shape, shapeName := object{"type": "array", "items": object{"type": "integer", "minimum": 0}}, "anyrank"
	if f.shape != nil {
		shape["minItems"], shape["maxItems"], shapeName = len(f.shape), len(f.shape), "scalar"
	}
	if len(f.shape) > 0 {
		example, items := make([]int, len(f.shape)), make([]object, len(f.shape))
		for i, n := range f.shape {
			example[i], items[i] = 1, object{"type": "integer", "minimum": 0}
			if n != anyLength && n != 1 {
				example[i], items[i]["enum"] = n, []int{1, n}
			} else if n == 1 {
				items[i]["const"] = 1
			}
		}
		shape["examples"], shape["prefixItems"] = [][]int{example}, items
		shapeName = strings.NewReplacer("[", "", "]", "", ",", "_", "*", "any").Replace(shapeText(f.shape))
	}
	flags, flagName := []string{}, "noflags"
	if f.differentiable {
		flags, flagName = []string{"DIFFERENTIABLE"}, "DIFFERENTIABLE"
	}
	d := closed(object{
		"object_type": object{"type": "string", "const": "array", "default": "array"},
		"shape":       shape,
		"dtype":       dtype,
		"data":        object{"type": "object", "required": []string{"encoding", "buffer"}},
	}, []string{"shape", "dtype", "data"})
	d["array_flags"], d["title"] = flags, fmt.Sprintf("EncodedArrayModel__%s__%s__%s", shapeName, dtypeName, flagName)
	return d
}

// manual returns the operation's description for people, as plain text.
func (k *core) manual() []byte {
	var b bytes.Buffer
	fmt.Fprintf(&b, "%s\n\n%s\n\nInputs\n", k.name, k.description)
	k.in.list(&b)
	b.WriteString("\nOutputs\n")
	k.out.list(&b)
	b.WriteString("\nThe routes are in /openapi.json.\n")
	return b.Bytes()
}

func (f *field) list(b *bytes.Buffer) {
	for _, g := range f.fields {
		if g.isStruct() {
			g.list(b)
			continue
		}
		words := []string{jsonType(g.typ)}
		if g.isArray() {
			words[0] = "array"
		}
		if g.dtype != 0 {
			words[0] = g.dtype.String() + " array"
		}
		if g.shape != nil {
			words[0] += " " + shapeText(g.shape)
		}
		if g.differentiable {
			words = append(words, "differentiable")
		}
		if g.preset.IsValid() {
			words = append(words, fmt.Sprint("default ", g.preset))
		} else if g.optional {
			words = append(words, "optional")
		}
		fmt.Fprintf(b, "  %s\n", strings.TrimSpace(g.path+": "+strings.Join(words, ", ")+". "+g.doc))
	}
}
