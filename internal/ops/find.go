package ops

import (
	"cmp"
	"errors"
	"math"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/axis"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/track"
	"github.com/photonflow/photonflow/pedestal"
	"github.com/photonflow/photonflow/tesseract"
)

type findIn struct {
	Frames   frame.Array `tesseract:"frames" dtype:"uint16" shape:"[*,*,*]"`
	Mean     frame.Array `tesseract:"mean" dtype:"float32" shape:"[*,*]" doc:"Each pixel's pedestal, in ADU."`
	Variance frame.Array `tesseract:"variance" dtype:"float32" shape:"[*,*]" doc:"Each pixel's variance in the dark, in ADU squared."`

	MaxClusters  int     `tesseract:"max_clusters" default:"65536" min:"0" max:"2147483647" doc:"Rows in the arrays of clusters."`
	Size         int     `tesseract:"size" default:"3" doc:"Side of a cluster: 3, 5, 7 or 9."`
	NSigma       float64 `tesseract:"n_sigma" default:"5" doc:"The cut, in units of a pixel's noise."`
	Epoch        int     `tesseract:"epoch" default:"64" doc:"Frames between updates of the pedestal, within the call; 0 for none."`
	Window       int     `tesseract:"pedestal_window" default:"1000" doc:"Frames in the pedestal's moving average."`
	SpectrumBins int     `tesseract:"spectrum_bins" default:"2048" min:"1" max:"1048576"`
	SpectrumLo   float64 `tesseract:"spectrum_lo" default:"0"`
	SpectrumHi   float64 `tesseract:"spectrum_hi" default:"8192"`
}

type findOut struct {
	Counts    frame.Array `tesseract:"counts" dtype:"uint32" shape:"[*]" doc:"Clusters in each frame."`
	HitMap    frame.Array `tesseract:"hitmap" dtype:"uint32" shape:"[*,*]" doc:"How often each pixel was a centre."`
	Spectrum  frame.Array `tesseract:"spectrum" dtype:"uint32" shape:"[*]" doc:"Clusters by their total."`
	Below     frame.Array `tesseract:"below" dtype:"uint32" shape:"[]" doc:"Clusters under the spectrum's range."`
	Above     frame.Array `tesseract:"above" dtype:"uint32" shape:"[]" doc:"Clusters over it."`
	NClusters frame.Array `tesseract:"n_clusters" dtype:"uint32" shape:"[]" doc:"Clusters found, which may be more than max_clusters."`
	Clusters  clusters    `tesseract:"clusters"`
}

// clusters has the first max_clusters clusters, by frame and then in raster order.
type clusters struct {
	Frame  frame.Array `tesseract:"frame" dtype:"int32" shape:"[*]" doc:"Position in the stack, and -1 in the padding."`
	X      frame.Array `tesseract:"x" dtype:"uint16" shape:"[*]" doc:"Column of the centre."`
	Y      frame.Array `tesseract:"y" dtype:"uint16" shape:"[*]" doc:"Row of the centre."`
	Values frame.Array `tesseract:"values" dtype:"float32" shape:"[*,*,*]" doc:"In ADU above the pedestal."`
}

// finderKey is what a finder cannot change once it is made.
type finderKey struct {
	rows, cols, size, epoch, window, bins int
	lo, hi                                float64
}

func (s *Server) find() tesseract.Operation[findIn, findOut] {
	return tesseract.Operation[findIn, findOut]{
		Name:         "find",
		Description:  "Finds photon clusters in a stack of frames, starting from the pedestal that is given.",
		Apply:        s.findApply,
		AbstractEval: func(in *findIn) (*findOut, error) { return in.outputs(frame.Abstract) },
	}
}

// invalid blames err, which may be nil, on an input.
func invalid(path string, err error) error {
	if err == nil {
		return nil
	}
	return tesseract.Invalid(path, "%v", err)
}

func (in *findIn) outputs(alloc allocator) (*findOut, error) {
	shape, n := in.Frames.Shape(), in.MaxClusters
	if in.Size < 3 || in.Size > 9 || in.Size%2 == 0 {
		return nil, tesseract.Invalid("size", "cluster size %d: want 3, 5, 7 or 9", in.Size)
	}
	_, axisErr := axis.New[float64](in.SpectrumBins, in.SpectrumLo, in.SpectrumHi)
	m := maker{alloc, cmp.Or(invalid("frames", track.CheckShape(shape[1], shape[2])),
		checkMap("mean", in.Mean, shape[1:]), checkMap("variance", in.Variance, shape[1:]),
		invalid("n_sigma", track.CheckNSigma(in.NSigma)), invalid("pedestal_window", track.CheckWindow(in.Window)),
		invalid("epoch", track.CheckEpoch(in.Epoch, in.Window)), invalid("spectrum_hi", axisErr))}
	out := &findOut{
		Counts: m.array(frame.Uint32, shape[0]), HitMap: m.array(frame.Uint32, shape[1:]...), Spectrum: m.array(frame.Uint32, in.SpectrumBins),
		Below: m.array(frame.Uint32), Above: m.array(frame.Uint32), NClusters: m.array(frame.Uint32),
		Clusters: clusters{m.array(frame.Int32, n), m.array(frame.Uint16, n), m.array(frame.Uint16, n), m.array(frame.Float32, n, in.Size, in.Size)},
	}
	return out, m.err
}

// pedestalOf makes a pedestal of arrays that are ready. With no variance it is 0.
func pedestalOf(mean, variance frame.Array) (*pedestal.Pedestal, error) {
	means, err := doubles(mean)
	variances := make([]float64, len(means))
	if err == nil && variance.DType() != 0 {
		variances, err = doubles(variance)
	}
	if err != nil {
		return nil, err
	}
	p, err := pedestal.FromArrays(means, variances, mean.Shape()[0], mean.Shape()[1], 0, pedestal.Options{})
	return p, invalid("", err)
}

func (s *Server) findApply(c *tesseract.Call, in *findIn) (*findOut, error) {
	out, err := in.outputs(c.New)
	if err == nil {
		err = settle(c)
	}
	if err != nil {
		return nil, err
	}
	p, err := pedestalOf(in.Mean, in.Variance)
	if err != nil {
		return nil, err
	}
	rows, cols := p.Shape()
	key := finderKey{rows, cols, in.Size, in.Epoch, in.Window, in.SpectrumBins, in.SpectrumLo, in.SpectrumHi}
	return out, s.finders.use(key, func() (*cluster.Finder, error) {
		return cluster.NewFinder(c.Device(), rows, cols, cluster.Options{
			Size: in.Size, DType: frame.Float32, PedestalWindow: in.Window, Epoch: cmp.Or(in.Epoch, cluster.NoTracking), Records: cluster.OnDevice,
			Spectrum: true, SpectrumBins: in.SpectrumBins, SpectrumRange: [2]float64{in.SpectrumLo, in.SpectrumHi},
		})
	}, func(f *cluster.Finder) error {
		if err := errors.Join(f.SetPedestal(p), f.SetNSigma(in.NSigma), f.ResetSums()); err != nil {
			return err
		}
		if err := s.search(c, f, in, out); err != nil {
			return err
		}
		hits, hitsErr := f.HitMap()
		spectrum, err := f.Spectrum()
		if err := errors.Join(hitsErr, err); err != nil {
			return err
		}
		return errors.Join(putCounts(out.HitMap, hits...), putCounts(out.Spectrum, spectrum.Counts...),
			putCounts(out.Below, spectrum.Below), putCounts(out.Above, spectrum.Above))
	})
}

// search fills in the clusters and their counts.
func (s *Server) search(c *tesseract.Call, f *cluster.Finder, in *findIn, out *findOut) error {
	stack, err := frame.NewStack(in.Frames, 0)
	if err != nil {
		return err
	}
	counts, ends := make([]uint64, 0, stack.Len()), make([]int32, 0, stack.Len())
	total := 0
	for view, err := range f.Views(c.Context(), stack) {
		if err != nil {
			return err
		}
		if n := min(view.Total(), in.MaxClusters-total); n > 0 {
			if err := s.unpack(c, view, n, out.Clusters, total); err != nil {
				return err
			}
		}
		for _, n := range view.Counts() {
			total += n
			counts, ends = append(counts, uint64(n)), append(ends, int32(min(total, math.MaxInt32)))
		}
	}
	kept, list := min(total, in.MaxClusters), out.Clusters
	return errors.Join(putCounts(out.Counts, counts...), putCounts(out.NClusters, uint64(total)), s.label(c, list.Frame, ends),
		zeroFrom(c, list.X, kept), zeroFrom(c, list.Y, kept), zeroFrom(c, list.Values, kept*in.Size*in.Size))
}

// unpack copies the first n records of a view into the list, from row at on.
func (s *Server) unpack(c *tesseract.Call, view *cluster.View, n int, list clusters, at int) error {
	records, err := view.Records()
	if err != nil {
		return err
	}
	area := list.Values.Shape()[1] * list.Values.Shape()[2]
	if c.Device().IsGPU() {
		err := launch(c, s.kernels.unpack, n*(area+1), 1, records.Arg(), device.Arg(n), device.Arg(area),
			list.X.Arg()+device.Arg(2*at), list.Y.Arg()+device.Arg(2*at), list.Values.Arg()+device.Arg(4*area*at))
		return errors.Join(err, settle(c)) // the finder is about to reuse the records
	}
	words, values := raw.As[uint32](records.Bytes()), raw.As[uint32](list.Values.Bytes())[at*area:]
	x, y := raw.As[uint16](list.X.Bytes())[at:], raw.As[uint16](list.Y.Bytes())[at:]
	spread(n, area, func(from, to int) {
		for i := from; i < to; i++ {
			record := words[i*(area+1):][:area+1]
			x[i], y[i] = uint16(record[0]), uint16(record[0]>>16)
			copy(values[i*area:], record[1:])
		}
	})
	return nil
}

// label writes each cluster's frame, given where the clusters of each frame end.
func (s *Server) label(c *tesseract.Call, frames frame.Array, ends []int32) error {
	if c.Device().IsGPU() {
		onGPU, err := c.New(frame.Int32, len(ends))
		if err == nil {
			err = put(onGPU, ends)
		}
		if err != nil {
			return err
		}
		return launch(c, s.kernels.label, frames.Size(), 1, onGPU.Arg(), device.Arg(len(ends)), frames.Arg(), device.Arg(frames.Size()))
	}
	labels, next := raw.As[int32](frames.Bytes()), 0
	for i := range labels {
		for next < len(ends) && int(ends[next]) <= i {
			next++
		}
		if labels[i] = int32(next); next == len(ends) {
			labels[i] = -1
		}
	}
	return nil
}
