package capi

import (
	"cmp"
	"fmt"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/aare"
	"github.com/photonflow/photonflow/internal/raw"
)

// hostSlice returns the memory of an array as elements of T, or nil if there is no such array.
// Python lends arrays of records as their bytes.
func hostSlice[T any](r request, name string) []T {
	if a, ok := r.arrays[name]; ok && !a.OnGPU() {
		return raw.As[T](a.Bytes())
	}
	return nil
}

type etaArgs struct {
	cluster.Format
	Kind         aare.Kind
	Interpolator ref[*aare.Interpolator]
	OfSquare     bool // for etas that are given
}

func measureEtas(r request, a etaArgs) (any, error) {
	c, err := r.records(a.Format)
	if err != nil {
		return nil, err
	}
	switch c.DType {
	case frame.Float32:
		return nil, aare.Measure(hostSlice[aare.Record[float32]](r, "into"), c, a.Kind)
	case frame.Float64:
		return nil, aare.Measure(hostSlice[aare.Record[float64]](r, "into"), c, a.Kind)
	}
	return nil, aare.Measure(hostSlice[aare.Record[int32]](r, "into"), c, a.Kind)
}

// placePhotons measures etas of a kind, or with no kind takes those in the array "etas".
func placePhotons(r request, a etaArgs) (any, error) {
	c, err := r.records(a.Format)
	if err != nil {
		return nil, err
	}
	photons := hostSlice[aare.Photon](r, "into")
	if a.Kind == "" {
		etas := hostSlice[aare.Eta](r, "etas")
		if len(etas) != c.Len() {
			return nil, fmt.Errorf("%d clusters and %d etas: each needs one", c.Len(), len(etas))
		}
		given := func(i int) aare.Eta { return etas[i] }
		return a.Interpolator.v.Place(photons, c, given, a.OfSquare)
	}
	measure, err := aare.Measurer(c, a.Kind)
	if err != nil {
		return nil, err
	}
	return a.Interpolator.v.Place(photons, c, measure, a.Kind.OfSquare())
}

func pushPedestal[T int16 | float32 | float64](r request, window int) error {
	mean, meanErr := frame.Data[T](r.arrays["mean"])
	frames, err := frame.Data[uint16](r.arrays["frames"])
	if err := cmp.Or(meanErr, err); err != nil {
		return err
	}
	p := aare.Pedestal[T]{Window: window, Moments: hostSlice[aare.Moments](r, "moments"), Mean: mean}
	return p.Push(frames, hostSlice[T](r, "threshold"))
}

type calibrationArgs struct{ Pixels, Threads int }

func calibrate[T float32 | float64](r request, a calibrationArgs) error {
	values := func(name string) []T { return hostSlice[T](r, name) }
	frames := hostSlice[uint16](r, "frames")
	return aare.Calibrate(values("into"), frames, values("pd"), values("cal"), a.Pixels, a.Threads)
}

func init() {
	quick("calibration.apply", func(r request, a calibrationArgs) (any, error) {
		if r.arrays["into"].DType() == frame.Float32 {
			return nil, calibrate[float32](r, a)
		}
		return nil, calibrate[float64](r, a)
	})
	quick("calibration.tally", func(r request, a calibrationArgs) (any, error) {
		frames := hostSlice[uint16](r, "frames")
		return nil, aare.AddByGain(hostSlice[aare.Tally](r, "tallies"), frames, a.Threads)
	})
	quick("clusters.eta", measureEtas)
	quick("clusters.reduce", func(r request, a struct {
		cluster.Format
		To int
	}) (any, error) {
		c, err := r.records(a.Format)
		if err != nil {
			return nil, err
		}
		reduced := cluster.Clusters{Format: cluster.Format{Size: a.To, DType: a.DType}}
		reduced.Records = hostSlice[byte](r, "into")
		return nil, aare.Reduce(reduced, c)
	})
	quick("interpolator.new", func(r request, _ struct{}) (any, error) {
		floats := func(name string) []float64 { return hostSlice[float64](r, name) }
		p, err := aare.NewInterpolator(floats("counts"), floats("x"), floats("y"), floats("energy"))
		if err != nil {
			return nil, err
		}
		return owned(p, nil), nil
	})
	quick("interpolator.place", placePhotons)
	quick("pedestal.push", func(r request, a struct{ Window int }) (any, error) {
		switch r.arrays["mean"].DType() {
		case frame.Int16:
			return nil, pushPedestal[int16](r, a.Window)
		case frame.Float32:
			return nil, pushPedestal[float32](r, a.Window)
		}
		return nil, pushPedestal[float64](r, a.Window)
	})
}
