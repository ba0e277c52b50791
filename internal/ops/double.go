package ops

import (
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/tesseract"
)

type doubleIn struct {
	X frame.Array `tesseract:"x,differentiable" dtype:"float32" shape:"[*]"`
}

type doubleOut struct {
	Y frame.Array `tesseract:"y,differentiable" dtype:"float32" shape:"[*]"`
}

func (s *Server) double() tesseract.Operation[doubleIn, doubleOut] {
	return tesseract.Operation[doubleIn, doubleOut]{
		Name:        "double",
		Description: "y = 2x. It does so little that it measures the cost of a call.",
		Apply: func(c *tesseract.Call, in *doubleIn) (*doubleOut, error) {
			y, err := s.twice(c, in.X)
			return &doubleOut{y}, err
		},
		AbstractEval: func(in *doubleIn) (*doubleOut, error) {
			y, err := frame.Abstract(frame.Float32, in.X.Shape()...)
			return &doubleOut{y}, err
		},
		JVP: func(c *tesseract.Call, _ *doubleIn, tangents tesseract.Arrays, _ []string) (tesseract.Arrays, error) {
			y, err := s.twice(c, tangents["x"])
			return tesseract.Arrays{"y": y}, err
		},
		VJP: func(c *tesseract.Call, _ *doubleIn, cotangents tesseract.Arrays, _ []string) (tesseract.Arrays, error) {
			x, err := s.twice(c, cotangents["y"])
			return tesseract.Arrays{"x": x}, err
		},
		Jacobian: func(c *tesseract.Call, in *doubleIn, _, _ []string) (map[string]tesseract.Arrays, error) {
			jacobian, err := s.twiceJacobian(c, in.X.Size())
			return map[string]tesseract.Arrays{"y": {"x": jacobian}}, err
		},
	}
}

func (s *Server) twice(c *tesseract.Call, x frame.Array) (frame.Array, error) {
	n := x.Size()
	y, err := c.New(frame.Float32, n)
	if err != nil {
		return y, err
	}
	if c.Device().IsGPU() {
		return y, launch(c, s.kernels.twice, stage.Ceil(n, 4), 1, x.Arg(), y.Arg(), device.Arg(n))
	}
	spread(n, 1, func(from, to int) { twice(floats(y)[from:to], floats(x)[from:to]) })
	return y, nil
}

// twice is unrolled, since Go has no vector loops.
func twice(y, x []float32) {
	for ; len(x) >= 4 && len(y) >= 4; x, y = x[4:], y[4:] {
		y[0], y[1], y[2], y[3] = 2*x[0], 2*x[1], 2*x[2], 2*x[3]
	}
	for i, v := range x {
		y[i] = 2 * v
	}
}

func (s *Server) twiceJacobian(c *tesseract.Call, n int) (jacobian frame.Array, err error) {
	if err = checkJacobian(n, n); err != nil {
		return jacobian, err
	}
	if jacobian, err = c.New(frame.Float32, n, n); err != nil {
		return jacobian, err
	}
	if err = zeroFrom(c, jacobian, 0); err != nil {
		return jacobian, err
	}
	if c.Device().IsGPU() {
		return jacobian, launch(c, s.kernels.twiceJacobian, n, 1, jacobian.Arg(), device.Arg(n))
	}
	elements := floats(jacobian)
	for i := range n {
		elements[i*n+i] = 2
	}
	return jacobian, nil
}
