package tesseract

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/photonflow/photonflow/frame"
)

// endpoint is one route of an operation. Run gets valid inputs, and returns the tree of the response.
type endpoint struct {
	keys []string // of the request, "inputs" first
	run  func(b *binder, in any, body object) (object, error)
}

// endpointsOf hides op's types behind the routes that it implements.
func endpointsOf[In, Out any](k *core, op Operation[In, Out]) map[string]endpoint {
	routes := map[string]endpoint{"apply": {[]string{"inputs"}, func(b *binder, in any, _ object) (object, error) {
		out, err := op.Apply(b.Call, in.(*In))
		if err != nil {
			return nil, err
		}
		return k.out.tree(reflect.ValueOf(out), false, b.output)
	}}}
	// shapes calls visit for each output array that AbstractEval foresees.
	shapes := func(in any, visit func(*field, frame.Array)) (object, error) {
		out, err := op.AbstractEval(in.(*In))
		if err != nil {
			return nil, err
		}
		return k.out.tree(reflect.ValueOf(out), true, func(f *field, a frame.Array) (frame.Array, error) {
			visit(f, a)
			return frame.Abstract(a.DType(), a.Shape()...)
		})
	}
	if op.AbstractEval != nil {
		routes["abstract_eval"] = endpoint{[]string{"inputs"}, func(_ *binder, in any, _ object) (object, error) {
			return shapes(in, func(*field, frame.Array) {})
		}}
	}
	derivative := func(route string, keys []string, run func(b *binder, in *In, body object, d selection) (object, error)) {
		routes[route] = endpoint{keys, func(b *binder, in any, body object) (object, error) {
			d := selection{inputs: b.paths(k.in, body, keys[1]), outputs: b.paths(k.out, body, keys[2]), in: map[string]*field{}, out: k.out.differentiable}
			for _, path := range d.inputs {
				if a, given := b.arrays[path]; given {
					d.in[path] = like(a)
				} else {
					b.note(within(bodyLoc, keys[1]), violated("value_error", "the input %s was not given", path))
				}
			}
			if op.AbstractEval != nil && b.err() == nil {
				d.out = map[string]*field{}
				if _, err := shapes(in, func(f *field, a frame.Array) { d.out[f.path] = like(a) }); err != nil {
					return nil, err
				}
			}
			for _, path := range d.outputs {
				if d.out[path] == nil {
					b.note(within(bodyLoc, keys[2]), violated("value_error", "these inputs give no output %s", path))
				}
			}
			if err := b.err(); err != nil {
				return nil, err
			}
			return run(b, in.(*In), body, d)
		}}
	}
	if op.JVP != nil {
		derivative("jacobian_vector_product", []string{"inputs", "jvp_inputs", "jvp_outputs", "tangent_vector"},
			func(b *binder, in *In, body object, d selection) (object, error) {
				tangents := b.vector(body, "tangent_vector", d.inputs, d.in)
				if err := b.err(); err != nil {
					return nil, err
				}
				result, err := op.JVP(b.Call, in, tangents, slices.Clone(d.outputs))
				if err != nil {
					return nil, err
				}
				return b.pick(result, d.outputs, d.out)
			})
	}
	if op.VJP != nil {
		derivative("vector_jacobian_product", []string{"inputs", "vjp_inputs", "vjp_outputs", "cotangent_vector"},
			func(b *binder, in *In, body object, d selection) (object, error) {
				cotangents := b.vector(body, "cotangent_vector", d.outputs, d.out)
				if err := b.err(); err != nil {
					return nil, err
				}
				result, err := op.VJP(b.Call, in, cotangents, slices.Clone(d.inputs))
				if err != nil {
					return nil, err
				}
				return b.pick(result, d.inputs, d.in)
			})
	}
	if op.Jacobian != nil {
		derivative("jacobian", []string{"inputs", "jac_inputs", "jac_outputs"},
			func(b *binder, in *In, _ object, d selection) (object, error) {
				result, err := op.Jacobian(b.Call, in, slices.Clone(d.inputs), slices.Clone(d.outputs))
				if err != nil {
					return nil, err
				}
				return b.pickBlocks(result, d)
			})
	}
	return routes
}

// selection is the arrays that a derivative is asked for, and all that is known of their types and shapes.
type selection struct {
	inputs, outputs []string
	in, out         map[string]*field
}

// pick returns just the arrays that were asked for: JAX counts them.
func (c *Call) pick(arrays Arrays, paths []string, fields map[string]*field) (tree object, err error) {
	tree = object{}
	for _, path := range paths {
		if err = fields[path].check(arrays[path]); err == nil {
			tree[path], err = c.output(fields[path], arrays[path])
		}
		if err != nil {
			return nil, fmt.Errorf("the derivative for %s: %w", path, err)
		}
	}
	return tree, nil
}

func (c *Call) pickBlocks(blocks map[string]Arrays, d selection) (tree object, err error) {
	tree = object{}
	for _, output := range d.outputs {
		fields := map[string]*field{}
		for _, input := range d.inputs {
			rows, columns := d.out[output].shape, d.in[input].shape
			if rows == nil {
				rows = slices.Repeat([]int{anyLength}, max(len(blocks[output][input].Shape())-len(columns), 0))
			}
			fields[input] = &field{shape: append(append([]int{}, rows...), columns...)}
		}
		if tree[output], err = c.pick(blocks[output], d.inputs, fields); err != nil {
			return nil, fmt.Errorf("of %s, %w", output, err)
		}
	}
	return tree, nil
}

// check returns why an operation's result is not what f declares. That is never the client's fault.
func (f *field) check(a frame.Array) error {
	switch {
	case a.DType() == 0:
		return errors.New("the operation gave no array")
	case a.DType() == frame.BFloat16:
		return errors.New("the protocol has no bfloat16")
	case f.dtype != 0 && a.DType() != f.dtype:
		return fmt.Errorf("the operation gave %v, not %v", a.DType(), f.dtype)
	}
	if _, fault := fit(a.Shape(), f.shape, false); fault != nil {
		return fmt.Errorf("the operation gave %v: %s", a, fault.Msg)
	}
	return nil
}

// tree checks an output struct, or a pointer to one, and returns it as a message with the arrays that each gives.
// What is not set is left out, or with nulls is null.
func (f *field) tree(v reflect.Value, nulls bool, each func(*field, frame.Array) (frame.Array, error)) (object, error) {
	if v = reflect.Indirect(v); !v.IsValid() {
		return nil, errors.New("the operation gave neither outputs nor an error")
	}
	tree := make(object, len(f.fields))
	for _, g := range f.fields {
		var err error
		switch v := v.Field(g.index); {
		case g.optional && v.IsZero():
			if nulls {
				tree[g.name] = nil
			}
		case g.isStruct():
			if tree[g.name], err = g.tree(v, nulls, each); err != nil {
				return nil, err
			}
		case g.isArray():
			a := v.Interface().(frame.Array)
			if err = g.check(a); err == nil {
				tree[g.name], err = each(g, a)
			}
			if err != nil {
				return nil, fmt.Errorf("output %s: %w", g.path, err)
			}
		default:
			tree[g.name] = scalarValue(reflect.Indirect(v))
		}
	}
	return tree, nil
}
