package ops

import (
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/tesseract"
)

// A group is frames of a call to correct that share one pedestal and one gain. Its arrays are
// flat.
type group struct{ Raw, Pedestal, Gain frame.Array }

func (g *group) frames() int { return g.Raw.Size() / max(g.Gain.Size(), 1) }

// launch runs one of correct's kernels. A thread goes through up to that many frames, where the
// grid allows.
func (g *group) launch(c *tesseract.Call, k *device.Kernel, frames int, more ...device.Arg) error {
	const mostRows = 65535
	args := []device.Arg{
		g.Raw.Arg(), g.Pedestal.Arg(), g.Gain.Arg(),
		device.Arg(g.frames()), device.Arg(g.Gain.Size()),
	}
	args = append(args, more...)
	rows := min(max(stage.Ceil(g.frames(), max(frames, 1)), 1), mostRows)
	return launch(c, k, g.Gain.Size(), rows, args...)
}

// framesPerThread lets a thread reuse its pixel's pedestal and gain.
const framesPerThread = 8

// eachRun calls do, on all cores, for runs of n pixels from p on. They are the elements of raw
// from i on.
func (g *group) eachRun(do func(i, p, n int)) {
	pixels := g.Gain.Size()
	spread(g.Raw.Size(), 1, func(from, to int) {
		for from < to {
			p := from % pixels
			n := min(to-from, pixels-p)
			do(from, p, n)
			from += n
		}
	})
}

func (g *group) apply(c *tesseract.Call, k *kernels, corrected frame.Array) error {
	if c.Device().IsGPU() {
		return g.launch(c, k.correct, framesPerThread, arg(corrected))
	}
	raw, pedestal, gain := floats(g.Raw), floats(g.Pedestal), floats(g.Gain)
	y := floats(corrected)
	g.eachRun(func(i, p, n int) {
		pedestal, gain, y := pedestal[p:][:n], gain[p:][:n], y[i:][:n]
		for k, x := range raw[i:][:n] {
			y[k] = (x - pedestal[k]) / gain[k]
		}
	})
	return nil
}

func (g *group) jvp(c *tesseract.Call, k *kernels, d tesseract.Arrays, tangent frame.Array) error {
	if c.Device().IsGPU() {
		return g.launch(c, k.correctJVP, framesPerThread,
			arg(d["raw"]), arg(d["pedestal"]), arg(d["gain"]), arg(tangent))
	}
	raw, pedestal, gain := floats(g.Raw), floats(g.Pedestal), floats(g.Gain)
	dy := floats(tangent)
	dRaw, dPedestal, dGain := floats(d["raw"]), floats(d["pedestal"]), floats(d["gain"])
	g.eachRun(func(i, p, n int) {
		for end := i + n; i < end; i, p = i+1, p+1 {
			var sum float32
			if dRaw != nil {
				sum = dRaw[i]
			}
			if dPedestal != nil {
				sum -= dPedestal[p]
			}
			if dGain != nil {
				// The conversion forbids a fused multiply-add.
				sum -= float32((raw[i] - pedestal[p]) / gain[p] * dGain[p])
			}
			dy[i] = sum / gain[p]
		}
	})
	return nil
}

func (g *group) vjp(
	c *tesseract.Call, k *kernels, cotangent frame.Array, d tesseract.Arrays,
) error {
	if c.Device().IsGPU() {
		return g.launch(c, k.correctVJP, g.frames(),
			arg(cotangent), arg(d["raw"]), arg(d["pedestal"]), arg(d["gain"]))
	}
	raw, pedestal, gain := floats(g.Raw), floats(g.Pedestal), floats(g.Gain)
	dy := floats(cotangent)
	dRaw, dPedestal, dGain := floats(d["raw"]), floats(d["pedestal"]), floats(d["gain"])
	spread(len(gain), g.frames(), func(from, to int) {
		sums := make([]struct{ plain, weighted float64 }, to-from)
		for first := 0; first < len(raw); first += len(gain) {
			for p := from; p < to; p++ {
				i, sum := first+p, &sums[p-from]
				if dRaw != nil {
					dRaw[i] = dy[i] / gain[p]
				}
				sum.plain += float64(dy[i])
				// The product is exact, so it may be fused.
				sum.weighted += float64(dy[i]) * float64(raw[i]-pedestal[p])
			}
		}
		for p := from; p < to; p++ {
			divisor := float64(gain[p])
			if dPedestal != nil {
				dPedestal[p] = float32(-sums[p-from].plain / divisor)
			}
			if dGain != nil {
				dGain[p] = float32(-sums[p-from].weighted / (divisor * divisor))
			}
		}
	})
	return nil
}

// jacobian sets the one element in each row that is not 0. The Jacobians in by start at the
// group's first row and column, and have rows of these widths: of raw, the pedestal and the gain.
func (g *group) jacobian(c *tesseract.Call, k *kernels, by tesseract.Arrays, widths [3]int) error {
	if c.Device().IsGPU() {
		return g.launch(c, k.correctJacobian, framesPerThread,
			arg(by["raw"]), arg(by["pedestal"]), arg(by["gain"]),
			device.Arg(widths[0]), device.Arg(widths[1]), device.Arg(widths[2]))
	}
	raw, pedestal, gain := floats(g.Raw), floats(g.Pedestal), floats(g.Gain)
	byRaw, byPedestal, byGain := floats(by["raw"]), floats(by["pedestal"]), floats(by["gain"])
	g.eachRun(func(i, p, n int) {
		for end := i + n; i < end; i, p = i+1, p+1 {
			if byRaw != nil {
				byRaw[i*widths[0]+i] = 1 / gain[p]
			}
			if byPedestal != nil {
				byPedestal[i*widths[1]+p] = -1 / gain[p]
			}
			if byGain != nil {
				byGain[i*widths[2]+p] = -((raw[i] - pedestal[p]) / gain[p]) / gain[p]
			}
		}
	})
	return nil
}

// addTo adds part to sum, element by element.
func addTo(c *tesseract.Call, k *kernels, sum, part frame.Array) error {
	n := sum.Size()
	if c.Device().IsGPU() {
		return launch(c, k.addTo, n, 1, sum.Arg(), part.Arg(), device.Arg(n))
	}
	sums := floats(sum)
	for i, x := range floats(part) {
		sums[i] += x
	}
	return nil
}
