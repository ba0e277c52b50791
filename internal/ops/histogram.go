package ops

import (
	"cmp"
	"errors"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/histogram"
	"github.com/photonflow/photonflow/internal/axis"
	"github.com/photonflow/photonflow/internal/track"
	"github.com/photonflow/photonflow/pedestal"
	"github.com/photonflow/photonflow/tesseract"
)

type histogramIn struct {
	Frames frame.Array `tesseract:"frames" dtype:"uint16" shape:"[*,*,*]"`
	Mean   frame.Array `tesseract:"mean,optional" dtype:"float32" shape:"[*,*]" doc:"A pedestal to subtract, in ADU. It is not tracked."`
	Bins   int         `tesseract:"bins" min:"1" max:"65536"`
	Lo     float64     `tesseract:"lo" doc:"Low edge of the first bin."`
	Hi     float64     `tesseract:"hi" doc:"High edge of the last bin, which is outside it."`
}

type histogramOut struct {
	Counts frame.Array `tesseract:"counts" dtype:"uint32" shape:"[*,*,*]" doc:"By row, column and bin."`
	Edges  frame.Array `tesseract:"edges" dtype:"float32" shape:"[*]"`
	Below  frame.Array `tesseract:"below" dtype:"uint32" shape:"[]" doc:"Values under the range."`
	Above  frame.Array `tesseract:"above" dtype:"uint32" shape:"[]" doc:"Values over it."`
}

// histogramKey is what a histogram cannot change once it is made.
type histogramKey struct {
	rows, cols, bins int
	lo, hi           float64
	subtract         bool
}

func (s *Server) histogram() tesseract.Operation[histogramIn, histogramOut] {
	return tesseract.Operation[histogramIn, histogramOut]{
		Name:         "histogram",
		Description:  "Counts the values of each pixel over a stack of frames, in equal bins.",
		Apply:        s.histogramApply,
		AbstractEval: func(in *histogramIn) (*histogramOut, error) { return in.outputs(frame.Abstract) },
	}
}

func (in *histogramIn) outputs(alloc allocator) (*histogramOut, error) {
	shape := in.Frames.Shape()[1:]
	_, axisErr := axis.New[float32](in.Bins, in.Lo, in.Hi)
	m := maker{alloc, cmp.Or(invalid("frames", track.CheckShape(shape[0], shape[1])), invalid("hi", axisErr))}
	if m.err == nil && in.Mean.DType() != 0 {
		m.err = checkMap("mean", in.Mean, shape)
	}
	out := &histogramOut{m.array(frame.Uint32, shape[0], shape[1], in.Bins), m.array(frame.Float32, in.Bins+1), m.array(frame.Uint32), m.array(frame.Uint32)}
	return out, m.err
}

func (s *Server) histogramApply(c *tesseract.Call, in *histogramIn) (*histogramOut, error) {
	out, err := in.outputs(c.New)
	if err == nil {
		err = settle(c)
	}
	var p *pedestal.Pedestal
	if err == nil && in.Mean.DType() != 0 {
		p, err = pedestalOf(in.Mean, frame.Array{})
	}
	if err != nil {
		return nil, err
	}
	rows, cols := in.Frames.Shape()[1], in.Frames.Shape()[2]
	return out, s.histograms.use(histogramKey{rows, cols, in.Bins, in.Lo, in.Hi, p != nil}, func() (*histogram.Histogram, error) {
		// With a batch of 1, any stack is counted where it lies.
		return histogram.New(c.Device(), rows, cols, histogram.Options{
			Bins: in.Bins, Range: [2]float64{in.Lo, in.Hi}, Pedestal: p, Epoch: histogram.NoTracking, Batch: 1,
		})
	}, func(h *histogram.Histogram) error {
		err := h.Reset()
		if err == nil && p != nil {
			err = h.SetPedestal(p)
		}
		if err == nil {
			err = h.Fill(in.Frames)
		}
		if err == nil {
			_, err = h.Values(out.Counts)
		}
		if err != nil {
			return err
		}
		edges := make([]float32, in.Bins+1)
		for i, edge := range h.Edges() {
			edges[i] = float32(edge)
		}
		outside, err := h.Outside()
		return errors.Join(err, put(out.Edges, edges), putCounts(out.Below, outside.Below), putCounts(out.Above, outside.Above))
	})
}
