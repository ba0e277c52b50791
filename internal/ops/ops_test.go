package ops

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/tesseract"
)

type tree = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func local(t *testing.T, dev *device.Device, name string) *tesseract.Client {
	server := must(NewServer(dev, name, tesseract.ServerOptions{}))
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	})
	return server.Local()
}

// fetched copies a result's arrays to the host, by path.
func fetched(r *tesseract.Result, err error) map[string]frame.Array {
	defer must(r, err).Release()
	arrays := map[string]frame.Array{}
	for path, field := range r.Fields() {
		arrays[path] = must(field.(frame.Array).To(device.CPU()))
	}
	return arrays
}

func data[T frame.Element](a frame.Array) []T { return must(frame.Data[T](a)) }

func same[T frame.Element](t *testing.T, what string, got frame.Array, want []T) {
	t.Helper()
	if got := data[T](got); !slices.Equal(got, want) {
		t.Errorf("%s: got %d elements %v, want %d %v", what, len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
}

// uniform has values from 1 to 2.
func uniform(seed uint64, shape ...int) frame.Array {
	r, values := rand.New(rand.NewPCG(seed, 0)), make([]float32, must(frame.ByteSize(frame.Uint8, shape...)))
	for i := range values {
		values[i] = 1 + r.Float32()
	}
	return must(frame.Of(values, shape...))
}

func TestDoubleKernel(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		client, host := local(t, dev, "double"), uniform(1, 140_000)
		copy(data[float32](host)[1:], []float32{float32(math.Inf(-1)), math.MaxFloat32, math.SmallestNonzeroFloat32})
		all := must(host.To(dev))
		defer all.Release()
		for _, n := range []int{0, 1, 3, 4, 5, 1023, 1024, 1025, 131_075} {
			for _, from := range []int{0, 1, 2, 4} { // 0 and 4 are aligned
				x, want := must(all.Slice(from, from+n)), slices.Clone(data[float32](host)[from:from+n])
				for i := range want {
					want[i] += want[i]
				}
				same(t, "y", fetched(client.Apply(t.Context(), tree{"x": x}))["y"], want)
			}
		}
		in, v := tree{"x": uniform(2, 3)}, must(frame.Of([]float32{1, -2, 5}, 3))
		same(t, "JVP", fetched(client.JVP(t.Context(), in, tesseract.Arrays{"x": v}, []string{"y"}))["y"], []float32{2, -4, 10})
		same(t, "VJP", fetched(client.VJP(t.Context(), in, tesseract.Arrays{"y": v}, []string{"x"}))["x"], []float32{2, -4, 10})
		same(t, "Jacobian", fetched(client.Jacobian(t.Context(), in, []string{"x"}, []string{"y"}))["y.x"], []float32{2, 0, 0, 0, 2, 0, 0, 0, 2})
	})
}

func TestCountsSaturate(t *testing.T) {
	a := must(frame.Of(make([]uint32, 3), 3))
	if err := putCounts(a, 7, math.MaxUint32, 1<<32+5); err != nil {
		t.Fatal(err)
	}
	same(t, "counts", a, []uint32{7, math.MaxUint32, math.MaxUint32})
}

func TestRefusals(t *testing.T) {
	frames, ones := must(frame.Of(make([]uint16, 12), 2, 2, 3)), uniform(1, 2, 3)
	find := func(name string, value any) tree {
		in := tree{"frames": frames, "mean": ones, "variance": ones}
		in[name] = value
		return in
	}
	for _, c := range []struct {
		op   string
		in   tree
		want string
	}{
		{"correct", tree{"raw": uniform(1, 3), "pedestal": ones, "gain": ones}, "rows and columns"},
		{"correct", tree{"raw": ones, "pedestal": uniform(1, 3, 2), "gain": ones}, "pedestal"},
		{"find", find("size", 4), "cluster size 4"},
		{"find", find("n_sigma", 0), "n_sigma"},
		{"find", find("epoch", -1), "epoch"},
		{"find", find("spectrum_hi", -1), "spectrum_hi"},
		{"find", find("max_clusters", -1), "max_clusters"},
		{"find", find("max_clusters", math.MaxInt32), "elements"},
		{"find", find("variance", uniform(1, 2, 2)), "variance"},
		{"find", find("variance", must(frame.Of([]float32{1, 1, 1, 1, -1, 1}, 2, 3))), "variance -1 at row 1, column 1"},
		{"histogram", tree{"frames": frames, "bins": 4, "lo": 3, "hi": 3}, "range"},
		{"histogram", tree{"frames": frames, "bins": 4, "lo": 0, "hi": 3, "mean": uniform(1, 1, 1)}, "mean"},
	} {
		if _, err := local(t, device.CPU(), c.op).Apply(t.Context(), c.in); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want an error about %s", c.op, err, c.want)
		}
	}
	_, err := local(t, device.CPU(), "double").Jacobian(t.Context(), tree{"x": uniform(1, 12_000)}, []string{"x"}, []string{"y"})
	if err == nil || !strings.Contains(err.Error(), "Jacobian of 12000×12000") {
		t.Errorf("an oversized Jacobian: got %v", err)
	}
}
