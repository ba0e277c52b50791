// Package tesseract serves and calls array operations over the Tesseract protocol, so that JAX and PyTorch can use
// them from another process, with arrays that stay on the GPU.
//
// An [Operation] declares its inputs and outputs as structs. From them [NewServer] makes the routes, the OpenAPI
// document, the validation and its errors.
//
// # Fields
//
// An exported field is a [frame.Array], a bool, a string, an integer, a float, a struct of such fields, or a pointer
// to a scalar or a struct, which is optional. Tags describe it:
//
//	Raw   frame.Array `tesseract:"raw,differentiable" dtype:"float32" shape:"[*,400,400]" doc:"Frames, in ADU."`
//	Mask  frame.Array `tesseract:"mask,optional" dtype:"bool"`
//	Sigma float64     `tesseract:"n_sigma" default:"5" min:"0" max:"100"`
//
// The name defaults to the field's own in snake_case, and "-" leaves the field out. In a shape, * is any length and
// [] is a scalar; without a shape an array has any rank, and without a dtype any type. Host inputs are cast to the
// dtype by NumPy's same-kind rule. An optional array that was not given is the zero Array, whose DType is 0. A
// scalar with a default may be left out. No output may be named "shape": clients take its parent for an array.
//
// The path of a nested field joins the names with dots, as in "maps.gain".
package tesseract

import (
	"context"
	"fmt"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

// Operation is a function of arrays, with its derivatives. Only Name and Apply are required, but JAX needs
// AbstractEval. The functions run concurrently. They must not change their inputs, which may be the client's own
// memory, nor keep them after returning.
//
// The arrays that they return come from [Call.New], or are inputs, Go slices, or memory that the operation keeps
// alive and unchanged itself. The server takes over no reference.
type Operation[In, Out any] struct {
	Name, Description string
	// Apply computes the outputs.
	Apply func(c *Call, in *In) (*Out, error)
	// AbstractEval gives the outputs' types and shapes. Arrays, in and out, may be those of [frame.Abstract].
	// JAX needs it to set the same optional outputs as Apply, and takes scalar outputs from it.
	AbstractEval func(in *In) (*Out, error)
	// JVP returns the tangent of each of the outputs. Tangents are shaped like the inputs that they name.
	JVP func(c *Call, in *In, tangents Arrays, outputs []string) (Arrays, error)
	// VJP returns the cotangent of each of the inputs. Cotangents are named by output. Their shapes have been
	// checked against AbstractEval if there is one, and otherwise against the tags only.
	VJP func(c *Call, in *In, cotangents Arrays, inputs []string) (Arrays, error)
	// Jacobian returns result[output][input], with the output's dimensions and then the input's.
	Jacobian func(c *Call, in *In, inputs, outputs []string) (map[string]Arrays, error)
}

// Arrays holds arrays by their path.
type Arrays map[string]frame.Array

// Invalid returns the error by which an operation refuses its input: the client gets a validation error that names
// the input at path, and not a failure of the server. An empty path is the inputs as a whole.
func Invalid(path, format string, args ...any) error {
	return violated("value_error", format, args...).at(under(inputsLoc, path))
}

// Call is one run of an operation. Its array inputs are on Device, and ready for work queued on Stream. It is for
// one goroutine at a time, and ends when the function returns.
type Call struct {
	ctx    context.Context
	core   *core
	stream *device.Stream
	// The call holds a reference to each of these until its stream is idle.
	inputs, owned []frame.Array
	bytes         int // lent by New
}

// Context ends when the client has gone.
func (c *Call) Context() context.Context { return c.ctx }

// Device returns the server's device.
func (c *Call) Device() *device.Device { return c.core.dev }

// Stream returns a stream that no other call is using, or nil on the CPU. The server waits for it before it replies.
func (c *Call) Stream() *device.Stream { return c.stream }

// New returns an array on the device, with undefined contents, for an output or for scratch. It comes from a pool,
// and the server releases it. Going over [ServerOptions].MaxElements or MaxCallBytes is an error that refuses the
// input, as those of [Invalid] do.
func (c *Call) New(dtype frame.DType, shape ...int) (frame.Array, error) {
	if err := c.reserve(dtype, shape); err != nil {
		return frame.Array{}, Invalid("", "%v", err)
	}
	return c.own(c.core.codec.New(dtype, shape...))
}

// reserve counts an array against the call's limits.
func (c *Call) reserve(dtype frame.DType, shape []int) error {
	o := &c.core.options
	n, err := frame.ByteSize(dtype, shape...)
	switch {
	case err != nil:
		return err
	case n/dtype.Size() > o.MaxElements:
		return fmt.Errorf("the call needs an array of shape %v, over the limit of %d elements", shape, o.MaxElements)
	case n > o.MaxCallBytes-c.bytes:
		return fmt.Errorf("the call needs more than the limit of %d bytes", o.MaxCallBytes)
	}
	c.bytes += n
	return nil
}

func (c *Call) own(a frame.Array, err error) (frame.Array, error) {
	if err == nil {
		c.owned = append(c.owned, a)
	}
	return a, err
}
