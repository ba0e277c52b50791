package pedestal_test

import (
	"archive/zip"
	"bytes"
	"io"
	"math"
	"testing"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/pedestal"
)

// twoPixels has the means 10 and 20, and the variances 1 and 4, from four frames.
func twoPixels(t *testing.T, opt pedestal.Options) *pedestal.Pedestal {
	p := must(pedestal.New(1, 2, opt))
	train(t, p, must(frame.StackOf([]uint16{9, 18, 11, 22, 9, 18, 11, 22}, 1, 2, 0)))
	return p
}

func saved(t *testing.T, p *pedestal.Pedestal) []byte {
	var file bytes.Buffer
	if err := p.Save(&file); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestWithValuesKeepsTheRest(t *testing.T) {
	p := twoPixels(t, pedestal.Options{Window: 4, Detector: "Jungfrau"})
	mean, variance := []float64{12.25, 21}, []float64{1, 4}
	moved := must(p.WithValues(mean, variance))
	mean[0], variance[0] = 99, 99 // it has a copy
	for _, q := range []*pedestal.Pedestal{moved, must(load(t, saved(t, moved), pedestal.Options{}))} {
		same(t, [2][]float64{{12.25, 21}, {1, 4}}, moments(q))
		same(t, p.Stats(), q.Stats())
		same(t, []any{4, 4, "Jungfrau"}, []any{q.Frames(), q.Window(), q.Detector()})
	}
	same(t, [2][]float64{{10, 20}, {1, 4}}, moments(p))

	noisier := must(moved.WithValues([]float64{1, 2}, []float64{36, 64}))
	same(t, []float64{1.5, 7}, []float64{moved.Stats().MedianNoise, noisier.Stats().MedianNoise})

	for _, bad := range [][2][]float64{{{1}, {1}}, {{1, -1}, {1, 1}}, {{1, 1}, {1, math.NaN()}}} {
		if _, err := p.WithValues(bad[0], bad[1]); err == nil {
			t.Errorf("%v is accepted", bad)
		}
	}
}

// Such pedestals share their arrays, which training must not change under the others.
func TestTrainingLeavesRelatedPedestalsAlone(t *testing.T) {
	want := [2][]float64{{12, 24}, {1, 4}}
	first := must(twoPixels(t, pedestal.Options{Window: 4}).WithValues(want[0], want[1]))
	related := []*pedestal.Pedestal{first, first.Clone(), must(first.WithValues(want[0], want[1]))}
	for _, p := range related {
		same(t, want, moments(p))
		train(t, p, must(frame.StackOf([]uint16{16, 32}, 1, 2, 0)))
		same(t, []float64{13, 26}, moments(p)[0]) // a quarter of the way
	}
}

func TestFileKeepsTheDetector(t *testing.T) {
	named := saved(t, twoPixels(t, pedestal.Options{Detector: "Jungfrau"}))
	same(t, "Jungfrau", must(load(t, named, pedestal.Options{})).Detector())
	same(t, "Moench", must(load(t, named, pedestal.Options{Detector: "Moench"})).Detector())
	if unnamed := saved(t, twoPixels(t, pedestal.Options{})); bytes.Contains(unnamed, []byte("detector")) {
		t.Error("a pedestal with no detector has that array")
	}
}

// A user's own archive may have anything under that name, such as the text that numpy.savez writes.
func TestLoadPassesOverAnotherDetectorArray(t *testing.T) {
	x := row(10.0, 20)
	text := "\x93NUMPY\x01\x00\x36\x00{'descr': '<U1', 'fortran_order': False, 'shape': ()}\nM\x00\x00\x00"
	var withText bytes.Buffer
	z := zip.NewWriter(&withText)
	for _, name := range []string{"mean.npy", "noise.npy"} {
		same(t, nil, npy.Write(must(z.Create(name)), x))
	}
	must(io.WriteString(must(z.Create("detector.npy")), text))
	same(t, nil, z.Close())
	for _, file := range [][]byte{
		withText.Bytes(),
		archive(t, arrays{"mean": x, "noise": x, "detector": scalar[int64](3)}),
		archive(t, arrays{"mean": x, "noise": x, "detector": row[uint8](0, 1)}),
	} {
		p, err := load(t, file, pedestal.Options{})
		if err != nil || p.Detector() != "" {
			t.Errorf("%v, or it has a detector", err)
		}
	}
}
