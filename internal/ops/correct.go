package ops

import (
	"slices"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/tesseract"
)

type correctIn struct {
	Raw      frame.Array `tesseract:"raw,differentiable" dtype:"float32" doc:"A frame, or a stack of them with any leading dimensions."`
	Pedestal frame.Array `tesseract:"pedestal,differentiable" dtype:"float32" shape:"[*,*]"`
	Gain     frame.Array `tesseract:"gain,differentiable" dtype:"float32" shape:"[*,*]"`
}

type correctOut struct {
	Corrected frame.Array `tesseract:"corrected,differentiable" dtype:"float32" doc:"Shaped like raw."`
}

func (s *Server) correct() tesseract.Operation[correctIn, correctOut] {
	return tesseract.Operation[correctIn, correctOut]{
		Name:         "correct",
		Description:  "corrected = (raw - pedestal) / gain, for each frame of a stack.",
		AbstractEval: func(in *correctIn) (*correctOut, error) { return in.outputs(frame.Abstract) },
		Apply:        s.correctApply, JVP: s.correctJVP, VJP: s.correctVJP, Jacobian: s.correctJacobian,
	}
}

func (in *correctIn) check() error {
	shape := in.Raw.Shape()
	if len(shape) < 2 {
		return tesseract.Invalid("raw", "shape %v: want at least rows and columns", shape)
	}
	shape = shape[len(shape)-2:]
	if err := checkMap("pedestal", in.Pedestal, shape); err != nil {
		return err
	}
	return checkMap("gain", in.Gain, shape)
}

// checkMap refuses an array that has not one value for each pixel.
func checkMap(name string, a frame.Array, shape []int) error {
	if !slices.Equal(a.Shape(), shape) {
		return tesseract.Invalid(name, "shape %v, and a frame has %v", a.Shape(), shape)
	}
	return nil
}

func (in *correctIn) outputs(alloc allocator) (*correctOut, error) {
	m := maker{alloc, in.check()}
	out := &correctOut{m.array(frame.Float32, in.Raw.Shape()...)}
	return out, m.err
}

func (in *correctIn) byName() tesseract.Arrays {
	return tesseract.Arrays{"raw": in.Raw, "pedestal": in.Pedestal, "gain": in.Gain}
}

func (in *correctIn) frames() int { return in.Raw.Size() / max(in.Gain.Size(), 1) }

// launch runs one of correct's kernels. A thread goes through up to that many frames, where the grid allows.
func (in *correctIn) launch(c *tesseract.Call, k *device.Kernel, frames int, arrays ...frame.Array) error {
	const mostRows = 65535
	args := []device.Arg{in.Raw.Arg(), in.Pedestal.Arg(), in.Gain.Arg(), device.Arg(in.frames()), device.Arg(in.Gain.Size())}
	for _, a := range arrays {
		args = append(args, arg(a))
	}
	return launch(c, k, in.Gain.Size(), min(max(stage.Ceil(in.frames(), max(frames, 1)), 1), mostRows), args...)
}

// framesPerThread lets a thread reuse its pixel's pedestal and gain.
const framesPerThread = 8

// eachRun calls do, on all cores, for runs of n pixels from p on. They are the elements of raw from i on.
func (in *correctIn) eachRun(do func(i, p, n int)) {
	pixels := in.Gain.Size()
	spread(in.Raw.Size(), 1, func(from, to int) {
		for from < to {
			p := from % pixels
			n := min(to-from, pixels-p)
			do(from, p, n)
			from += n
		}
	})
}

func (s *Server) correctApply(c *tesseract.Call, in *correctIn) (*correctOut, error) {
	out, err := in.outputs(c.New)
	if err != nil {
		return nil, err
	}
	if c.Device().IsGPU() {
		return out, in.launch(c, s.kernels.correct, framesPerThread, out.Corrected)
	}
	raw, pedestal, gain, y := floats(in.Raw), floats(in.Pedestal), floats(in.Gain), floats(out.Corrected)
	in.eachRun(func(i, p, n int) {
		pedestal, gain, y := pedestal[p:][:n], gain[p:][:n], y[i:][:n]
		for k, x := range raw[i:][:n] {
			y[k] = (x - pedestal[k]) / gain[k]
		}
	})
	return out, nil
}

func (s *Server) correctJVP(c *tesseract.Call, in *correctIn, d tesseract.Arrays, _ []string) (tesseract.Arrays, error) {
	out, err := in.outputs(c.New)
	if err != nil {
		return nil, err
	}
	result := tesseract.Arrays{"corrected": out.Corrected}
	if c.Device().IsGPU() {
		return result, in.launch(c, s.kernels.correctJVP, framesPerThread, d["raw"], d["pedestal"], d["gain"], out.Corrected)
	}
	raw, pedestal, gain, dy := floats(in.Raw), floats(in.Pedestal), floats(in.Gain), floats(out.Corrected)
	dRaw, dPedestal, dGain := floats(d["raw"]), floats(d["pedestal"]), floats(d["gain"])
	in.eachRun(func(i, p, n int) {
		for end := i + n; i < end; i, p = i+1, p+1 {
			var sum float32
			if dRaw != nil {
				sum = dRaw[i]
			}
			if dPedestal != nil {
				sum -= dPedestal[p]
			}
			if dGain != nil {
				sum -= float32((raw[i] - pedestal[p]) / gain[p] * dGain[p]) // the conversion forbids a fused multiply-add
			}
			dy[i] = sum / gain[p]
		}
	})
	return result, nil
}

func (s *Server) correctVJP(c *tesseract.Call, in *correctIn, cotangents tesseract.Arrays, inputs []string) (tesseract.Arrays, error) {
	m, d := maker{c.New, in.check()}, tesseract.Arrays{}
	for _, name := range inputs {
		d[name] = m.array(frame.Float32, in.byName()[name].Shape()...)
	}
	if m.err != nil {
		return nil, m.err
	}
	if c.Device().IsGPU() {
		return d, in.launch(c, s.kernels.correctVJP, in.frames(), cotangents["corrected"], d["raw"], d["pedestal"], d["gain"])
	}
	raw, pedestal, gain, dy := floats(in.Raw), floats(in.Pedestal), floats(in.Gain), floats(cotangents["corrected"])
	dRaw, dPedestal, dGain := floats(d["raw"]), floats(d["pedestal"]), floats(d["gain"])
	spread(len(gain), in.frames(), func(from, to int) {
		sums := make([]struct{ plain, weighted float64 }, to-from)
		for first := 0; first < len(raw); first += len(gain) {
			for p := from; p < to; p++ {
				i, sum := first+p, &sums[p-from]
				if dRaw != nil {
					dRaw[i] = dy[i] / gain[p]
				}
				sum.plain += float64(dy[i])
				sum.weighted += float64(dy[i]) * float64(raw[i]-pedestal[p]) // exact, so it may be fused
			}
		}
		for p := from; p < to; p++ {
			g := float64(gain[p])
			if dPedestal != nil {
				dPedestal[p] = float32(-sums[p-from].plain / g)
			}
			if dGain != nil {
				dGain[p] = float32(-sums[p-from].weighted / (g * g))
			}
		}
	})
	return d, nil
}

func (s *Server) correctJacobian(c *tesseract.Call, in *correctIn, inputs, _ []string) (map[string]tesseract.Arrays, error) {
	m, by, columns := maker{c.New, in.check()}, tesseract.Arrays{}, 0
	for _, name := range inputs {
		columns += in.byName()[name].Size()
	}
	if m.err == nil {
		m.err = checkJacobian(in.Raw.Size(), columns)
	}
	for _, name := range inputs {
		if by[name] = m.array(frame.Float32, slices.Concat(in.Raw.Shape(), in.byName()[name].Shape())...); m.err == nil {
			m.err = zeroFrom(c, by[name], 0)
		}
	}
	if m.err != nil {
		return nil, m.err
	}
	result := map[string]tesseract.Arrays{"corrected": by}
	if c.Device().IsGPU() {
		return result, in.launch(c, s.kernels.correctJacobian, framesPerThread, by["raw"], by["pedestal"], by["gain"])
	}
	raw, pedestal, gain := floats(in.Raw), floats(in.Pedestal), floats(in.Gain)
	byRaw, byPedestal, byGain := floats(by["raw"]), floats(by["pedestal"]), floats(by["gain"])
	in.eachRun(func(i, p, n int) {
		for end := i + n; i < end; i, p = i+1, p+1 {
			if byRaw != nil {
				byRaw[i*len(raw)+i] = 1 / gain[p]
			}
			if byPedestal != nil {
				byPedestal[i*len(gain)+p] = -1 / gain[p]
			}
			if byGain != nil {
				byGain[i*len(gain)+p] = -((raw[i] - pedestal[p]) / gain[p]) / gain[p]
			}
		}
	})
	return result, nil
}
