package ops

import (
	"slices"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/tesseract"
)

// sources returns, for each element of the output, the element of an input that it is made from.
func sources(input, output []int) (indices []int) {
	input = slices.Insert(slices.Clone(input), len(input)-2,
		slices.Repeat([]int{1}, len(output)-len(input))...)
	indices = []int{0}
	for axis, n := range output {
		var longer []int
		for _, index := range indices {
			for i := range n {
				longer = append(longer, index*input[axis]+min(i, input[axis]-1))
			}
		}
		indices = longer
	}
	return indices
}

func TestCorrectBroadcastKernels(t *testing.T) {
	names := []string{"raw", "pedestal", "gain"}
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		client := local(t, dev, "correct")
		for _, leading := range [][4][]int{ // of raw, the pedestal, the gain and the output
			{{3, 3}, {1}, {1}, {3, 3}},
			{{1, 3}, {1}, {3}, {3, 3}},
			{{3}, {3}, {}, {3}},
			{{2, 1, 2}, {1, 3}, {2}, {2, 3, 2}},
			{{1, 2}, {0}, {}, {0, 2}},
			{{1, 0}, {2}, {}, {2, 0}},
		} {
			shape := append(leading[3], 2, 3)
			in, tangents, from := tesseract.Arrays{}, tesseract.Arrays{}, map[string][]int{}
			for k, name := range names {
				own := append(leading[k], 2, 3)
				in[name], tangents[name] = uniform(uint64(k), own...), uniform(uint64(3+k), own...)
				from[name] = sources(own, shape)
			}
			weights, inputs, ctx := uniform(7, shape...), correctTree(in), t.Context()
			y := fetched(client.Apply(ctx, inputs))["corrected"]
			jvp := fetched(client.JVP(ctx, inputs, tangents, corrected))["corrected"]
			vjp := fetched(client.VJP(ctx, inputs, tesseract.Arrays{"corrected": weights}, names))
			jacobians := fetched(client.Jacobian(ctx, inputs, names, corrected))
			if !slices.Equal(y.Shape(), shape) {
				t.Fatalf("%v: the shape is %v", leading, y.Shape())
			}

			sums, dense := map[string][]float64{}, map[string][]float64{}
			for name, a := range in {
				sums[name] = make([]float64, a.Size())
				dense[name] = make([]float64, y.Size()*a.Size())
			}
			for i, weight := range floats(weights) {
				at := func(a tesseract.Arrays, name string) float64 {
					return float64(floats(a[name])[from[name][i]])
				}
				gain := at(in, "gain")
				want, along := (at(in, "raw")-at(in, "pedestal"))/gain, 0.0
				for k, slope := range []float64{1 / gain, -1 / gain, -want / gain} {
					name := names[k]
					along += slope * at(tangents, name)
					sums[name][from[name][i]] += slope * float64(weight)
					dense[name][i*in[name].Size()+from[name][i]] = slope
				}
				near(t, "corrected", i, floats(y)[i], want)
				near(t, "JVP", i, floats(jvp)[i], along)
			}
			for _, name := range names {
				allNear(t, "VJP of "+name, vjp[name], sums[name])
				allNear(t, "Jacobian by "+name, jacobians["corrected."+name], dense[name])
			}
		}
	})
}

func allNear(t *testing.T, what string, got frame.Array, want []float64) {
	for i, x := range want {
		near(t, what, i, floats(got)[i], x)
	}
}

func TestCorrectRefusesWhatDoesNotBroadcast(t *testing.T) {
	client := local(t, device.CPU(), "correct")
	for _, shapes := range [][3][]int{
		{{2, 3, 1, 1}, {3, 1, 1}, {1, 1}},
		{{1, 1, 1}, {2, 1, 1}, {3, 1, 1}},
		{{1, 1}, {1, 1, 1}, {1, 1}},
		{{1, 1}, {1}, {1, 1}},
		{{1, 1, 1, 1}, {300, 1, 1, 1}, {1, 300, 1, 1}},
	} {
		_, err := client.Apply(t.Context(), tree{
			"raw": uniform(1, shapes[0]...), "pedestal": uniform(2, shapes[1]...),
			"gain": uniform(3, shapes[2]...),
		})
		if err == nil {
			t.Errorf("%v was taken", shapes)
		}
	}
}
