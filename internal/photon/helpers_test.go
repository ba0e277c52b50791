package photon

import (
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
)

var usual = cluster.Format{Size: 3, DType: frame.Int32}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func ok(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 13)) }

func oneOf[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// A form is one of the implementations of the engine.
type form struct {
	dev                 *device.Device
	reference, portable bool
}

func (f form) open(t rapid.TB, opt Options) *Engine {
	t.Helper()
	opt.Reference = f.reference
	e, err := New(f.dev, opt)
	ok(t, err)
	if f.portable {
		e.backend.(*cpuBackend).kernels = portableKernels(opt.Format.DType)
	}
	if t, isTest := t.(testing.TB); isTest {
		t.Cleanup(func() { _ = e.Close() })
	}
	return e
}

func referenceForm() form { return form{dev: device.CPU(), reference: true} }

// eachFastForm runs f for the portable code, for the fastest on this CPU, and on the GPU.
func eachFastForm(t *testing.T, f func(t *testing.T, form form)) {
	t.Helper()
	t.Run("portable", func(t *testing.T) { f(t, form{dev: device.CPU(), portable: true}) })
	gputest.Each(t, func(t *testing.T, dev *device.Device) { f(t, form{dev: dev}) })
}

func eachForm(t *testing.T, f func(t *testing.T, form form)) {
	t.Helper()
	t.Run("reference", func(t *testing.T) { f(t, referenceForm()) })
	eachFastForm(t, f)
}

// photonsOf adds a scene, and returns its photons.
func photonsOf(t rapid.TB, e *Engine, s *scene) []Photon {
	t.Helper()
	photons := make([]Photon, s.array().Shape()[0])
	ok(t, e.Add(s.array(), s.counts, photons))
	return photons
}
