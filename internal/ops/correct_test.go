package ops

import (
	"math"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/tesseract"
)

var (
	corrected     = []string{"corrected"}
	correctInputs = [][]string{{"raw"}, {"pedestal"}, {"gain"}, {"raw", "pedestal", "gain"}}
)

func correctArrays(seed uint64, shape []int) tesseract.Arrays {
	pixels := shape[len(shape)-2:]
	return tesseract.Arrays{"raw": uniform(seed, shape...), "pedestal": uniform(seed+1, pixels...), "gain": uniform(seed+2, pixels...)}
}

func correctTree(a tesseract.Arrays) tree {
	return tree{"raw": a["raw"], "pedestal": a["pedestal"], "gain": a["gain"]}
}

// slope is the central difference of element i of the output, along the tangents.
func slope(in, tangents tesseract.Arrays, i int) float64 {
	const h = 1e-5
	at := func(name string, step float64) float64 {
		k := i % in[name].Size()
		if d, ok := tangents[name]; ok {
			return float64(floats(in[name])[k]) + step*float64(floats(d)[k])
		}
		return float64(floats(in[name])[k])
	}
	f := func(step float64) float64 { return (at("raw", step) - at("pedestal", step)) / at("gain", step) }
	return (f(h) - f(-h)) / (2 * h)
}

func near(t *testing.T, what string, i int, got float32, want float64) {
	if !(math.Abs(float64(got)-want) <= 1e-5*max(1, math.Abs(want))) {
		t.Fatalf("%s, element %d: got %v, want %v", what, i, got, want)
	}
}

func TestCorrectKernels(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		client, cpu := local(t, dev, "correct"), local(t, device.CPU(), "correct")
		for _, shape := range [][]int{{1, 1}, {2, 3, 2, 5}, {0, 2, 2}, {3, 0, 2}, {67, 29, 37}} {
			in, all, weights := correctArrays(1, shape), correctArrays(4, shape), uniform(7, shape...)
			want := make([]float32, weights.Size())
			for i := range want {
				p := i % in["gain"].Size()
				want[i] = (floats(in["raw"])[i] - floats(in["pedestal"])[p]) / floats(in["gain"])[p]
			}
			same(t, "corrected", fetched(client.Apply(t.Context(), correctTree(in)))["corrected"], want)

			for _, names := range correctInputs {
				tangents := tesseract.Arrays{}
				for _, name := range names {
					tangents[name] = all[name]
				}
				jvp := fetched(client.JVP(t.Context(), correctTree(in), tangents, corrected))["corrected"]
				same(t, "JVP against the CPU", jvp, floats(fetched(cpu.JVP(t.Context(), correctTree(in), tangents, corrected))["corrected"]))
				for i := range want {
					near(t, "JVP", i, floats(jvp)[i], slope(in, tangents, i))
				}
				cotangents := tesseract.Arrays{"corrected": weights}
				vjp, onCPU := fetched(client.VJP(t.Context(), correctTree(in), cotangents, names)), fetched(cpu.VJP(t.Context(), correctTree(in), cotangents, names))
				for _, name := range names {
					same(t, "VJP against the CPU", vjp[name], floats(onCPU[name]))
					// Each output depends on one element of this input, so any tangent reveals the derivative.
					sums, along := make([]float64, in[name].Size()), tesseract.Arrays{name: all[name]}
					for i, weight := range floats(weights) {
						sums[i%len(sums)] += float64(weight) * slope(in, along, i) / float64(floats(all[name])[i%len(sums)])
					}
					for i, sum := range sums {
						near(t, "VJP of "+name, i, floats(vjp[name])[i], sum)
					}
				}
			}
		}
	})
}

func TestCorrectJacobianKernel(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		client, in := local(t, dev, "correct"), correctArrays(1, []int{19, 2, 3})
		for _, names := range correctInputs {
			got := fetched(client.Jacobian(t.Context(), correctTree(in), names, corrected))
			for _, name := range names {
				jacobian, width := floats(got["corrected."+name]), in[name].Size()
				for column := range width {
					unit := make([]float32, width)
					unit[column] = 1
					for row := range in["raw"].Size() {
						near(t, name, row*width+column, jacobian[row*width+column], slope(in, tesseract.Arrays{name: must(frame.Of(unit, width))}, row))
					}
				}
			}
		}
	})
}
