package ops

import (
	"cmp"
	"maps"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/tesseract"
)

type correctIn struct {
	Raw      frame.Array `tesseract:"raw,differentiable" dtype:"float32" doc:"A frame, or a stack of them with any leading dimensions."`
	Pedestal frame.Array `tesseract:"pedestal,differentiable" dtype:"float32" doc:"As gain."`
	Gain     frame.Array `tesseract:"gain,differentiable" dtype:"float32" doc:"One frame or more."`
}

type correctOut struct {
	Corrected frame.Array `tesseract:"corrected,differentiable" dtype:"float32" doc:"Like raw."`
}

func (s *Server) correct() tesseract.Operation[correctIn, correctOut] {
	return tesseract.Operation[correctIn, correctOut]{
		Name:        "correct",
		Description: "corrected = (raw - pedestal) / gain, for each frame of a stack.",
		AbstractEval: func(in *correctIn) (*correctOut, error) {
			out, _, err := in.outputs(frame.Abstract)
			return out, err
		},
		Apply: s.correctApply, JVP: s.correctJVP, VJP: s.correctVJP, Jacobian: s.correctJacobian,
	}
}

// checkMap refuses an array that has not one value for each pixel.
func checkMap(name string, a frame.Array, shape []int) error {
	if !slices.Equal(a.Shape(), shape) {
		return tesseract.Invalid(name, "shape %v, and a frame has %v", a.Shape(), shape)
	}
	return nil
}

func (in *correctIn) outputs(alloc allocator) (*correctOut, broadcast, error) {
	b, err := broadcastOf(in.byName())
	if err != nil {
		return nil, b, err
	}
	corrected, err := alloc(frame.Float32, b.shape...)
	return &correctOut{corrected}, b, err
}

func (in *correctIn) byName() tesseract.Arrays {
	return tesseract.Arrays{"raw": in.Raw, "pedestal": in.Pedestal, "gain": in.Gain}
}

func (s *Server) correctApply(c *tesseract.Call, in *correctIn) (*correctOut, error) {
	out, b, err := in.outputs(c.New)
	if err != nil {
		return nil, err
	}
	return out, b.each(c, func(i int, g *group) error {
		return g.apply(c, &s.kernels, b.output(out.Corrected, i))
	})
}

func (s *Server) correctJVP(
	c *tesseract.Call, in *correctIn, tangents tesseract.Arrays, _ []string,
) (tesseract.Arrays, error) {
	out, b, err := in.outputs(c.New)
	if err != nil {
		return nil, err
	}
	return tesseract.Arrays{"corrected": out.Corrected}, b.each(c, func(i int, g *group) error {
		return g.jvp(c, &s.kernels, b.parts(tangents, i), b.output(out.Corrected, i))
	})
}

func (s *Server) correctVJP(
	c *tesseract.Call, in *correctIn, cotangents tesseract.Arrays, inputs []string,
) (tesseract.Arrays, error) {
	b, err := broadcastOf(in.byName())
	// The gradient of an input that groups share is summed from that of each, in scratch.
	m, gradients, scratch := maker{c.New, err}, tesseract.Arrays{}, tesseract.Arrays{}
	for _, name := range inputs {
		gradients[name] = m.array(frame.Float32, b.inputs[name].Shape()...)
		if m.err == nil && b.isShared(name) {
			m.err = zeroFrom(c, gradients[name], 0)
			scratch[name] = m.array(frame.Float32, b.partSize(name))
		}
	}
	if m.err != nil {
		return nil, m.err
	}
	return gradients, b.each(c, func(i int, g *group) error {
		parts := b.parts(gradients, i)
		written := maps.Clone(parts)
		maps.Copy(written, scratch)
		err := g.vjp(c, &s.kernels, b.output(cotangents["corrected"], i), written)
		for name, part := range scratch {
			err = cmp.Or(err, addTo(c, &s.kernels, parts[name], part))
		}
		return err
	})
}

func (s *Server) correctJacobian(
	c *tesseract.Call, in *correctIn, inputs, _ []string,
) (map[string]tesseract.Arrays, error) {
	out, b, err := in.outputs(frame.Abstract)
	if err != nil {
		return nil, err
	}
	columns := 0
	for _, name := range inputs {
		columns += b.inputs[name].Size()
	}
	m, by := maker{c.New, checkJacobian(out.Corrected.Size(), columns)}, tesseract.Arrays{}
	for _, name := range inputs {
		by[name] = m.array(frame.Float32, slices.Concat(b.shape, b.inputs[name].Shape())...)
		if m.err == nil {
			m.err = zeroFrom(c, by[name], 0)
		}
	}
	if m.err != nil {
		return nil, m.err
	}
	widths := [3]int{in.Raw.Size(), in.Pedestal.Size(), in.Gain.Size()}
	return map[string]tesseract.Arrays{"corrected": by}, b.each(c, func(i int, g *group) error {
		if g.Raw.Size() == 0 { // it has no rows
			return nil
		}
		corners := tesseract.Arrays{}
		for name, jacobian := range by {
			corner := i*g.Raw.Size()*b.inputs[name].Size() + b.start(name, i)
			corners[name] = elements(jacobian, corner, jacobian.Size()-corner)
		}
		return g.jacobian(c, &s.kernels, corners, widths)
	})
}
