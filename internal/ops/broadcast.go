package ops

import (
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/tesseract"
)

// maxGroups bounds the kernel launches of a call.
const maxGroups = 1 << 16

// A broadcast pairs the frames of correct's raw with their pedestals and gains.
//
// The leading dimensions of a pedestal or a gain go with the first ones of raw, and a length of 1
// is repeated. NumPy counts from the last instead. But jax.vmap puts its dimension first in every
// input, also when raw is a stack and the others are not.
type broadcast struct {
	inputs tesseract.Arrays
	shape  []int // of the output
	outer  []int // its first dimensions, which count the groups
}

func broadcastOf(inputs tesseract.Arrays) (broadcast, error) {
	raw := inputs["raw"].Shape()
	b := broadcast{inputs: inputs, shape: slices.Clone(raw)}
	if len(raw) < 2 {
		return b, tesseract.Invalid("raw", "shape %v: want at least rows and columns", raw)
	}
	for _, name := range []string{"pedestal", "gain"} {
		if err := b.widen(name); err != nil {
			return b, err
		}
	}
	if n, err := frame.ByteSize(frame.Uint8, b.outer...); err != nil || n > maxGroups {
		return b, tesseract.Invalid("", "the leading dimensions %v make more than %d pairs of "+
			"a pedestal and a gain", b.outer, maxGroups)
	}
	return b, nil
}

// widen fits the output to the pedestal or the gain.
func (b *broadcast) widen(name string) error {
	shape, pixels := b.inputs[name].Shape(), b.shape[len(b.shape)-2:]
	if len(shape) < 2 || !slices.Equal(shape[len(shape)-2:], pixels) {
		return tesseract.Invalid(name, "shape %v, and a frame has %v", shape, pixels)
	}
	if len(shape) > len(b.shape) {
		return tesseract.Invalid(name, "shape %v has more dimensions than raw", shape)
	}
	for i, n := range shape[:len(shape)-2] {
		if n == 1 {
			continue
		}
		if b.shape[i] != 1 && b.shape[i] != n {
			return tesseract.Invalid(name, "shape %v: each leading dimension must be 1, or as in "+
				"the frames' %v, counting from the first", shape, b.shape)
		}
		b.shape[i] = n
		b.outer = b.shape[:max(len(b.outer), i+1)]
	}
	return nil
}

func product(lengths []int) int {
	n := 1
	for _, length := range lengths {
		n *= length
	}
	return n
}

// length returns that of an input in outer dimension i.
func (b broadcast) length(name string, i int) int {
	if shape := b.inputs[name].Shape(); i < len(shape)-2 {
		return shape[i]
	}
	return 1
}

// isShared reports whether an input's parts do not go to exactly one group each.
func (b broadcast) isShared(name string) bool {
	for i, n := range b.outer {
		if b.length(name, i) != n {
			return true
		}
	}
	return false
}

// partSize returns the elements that one group has of an input.
func (b broadcast) partSize(name string) int {
	if name == "raw" {
		return product(b.shape[len(b.outer):])
	}
	return product(b.shape[len(b.shape)-2:])
}

// start returns the first element that a group has of an input.
func (b broadcast) start(name string, group int) (element int) {
	stride := b.partSize(name)
	for i, n := range slices.Backward(b.outer) {
		length := b.length(name, i)
		element += group % n % length * stride
		group /= n
		stride *= length
	}
	return element
}

// parts returns a group's part of each array, which is shaped like the input of its name.
func (b broadcast) parts(arrays tesseract.Arrays, group int) tesseract.Arrays {
	parts := tesseract.Arrays{}
	for name, a := range arrays {
		parts[name] = elements(a, b.start(name, group), b.partSize(name))
	}
	return parts
}

// output returns a group's part of an array that is shaped like the output.
func (b broadcast) output(a frame.Array, group int) frame.Array {
	n := b.partSize("raw")
	return elements(a, group*n, n)
}

// each calls do for the groups in order.
func (b broadcast) each(c *tesseract.Call, do func(i int, g *group) error) error {
	for i := range product(b.outer) {
		if err := c.Context().Err(); err != nil {
			return err
		}
		in := b.parts(b.inputs, i)
		if err := do(i, &group{in["raw"], in["pedestal"], in["gain"]}); err != nil {
			return err
		}
	}
	return nil
}

// elements returns n elements that a has, as a vector.
func elements(a frame.Array, from, n int) frame.Array {
	flat, _ := a.Reshape(a.Size())
	part, _ := flat.Slice(from, from+n)
	return part
}
