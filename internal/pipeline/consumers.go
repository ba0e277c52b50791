package pipeline

import (
	"context"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/histogram"
)

// NewFinder returns a finder that fits the pipeline. It makes records only if they are wanted, so that otherwise
// none crosses the link. The mask of the pipeline's source is added to opt's.
func (p *Pipeline) NewFinder(opt cluster.Options, records bool) (*cluster.Finder, error) {
	mask, err := MergeMasks(opt.Mask, p.info.Mask)
	if err != nil {
		return nil, err
	}
	opt.Mask, opt.GainBits = mask, p.info.Detector == "Jungfrau"
	opt.Threads, opt.InFlight, opt.Records = p.opt.Threads, p.inFlight, cluster.Nowhere
	if records {
		opt.Records = cluster.OnHost
	}
	f, err := cluster.NewFinder(p.dev, p.info.Rows, p.info.Cols, opt)
	if err != nil || !p.dev.IsGPU() {
		return f, err
	}
	// Allocating later would stall the GPU. This is room for a usual flux, and the finder grows it if need be.
	const pixelsPerCluster, mostBytes = 64, 32 << 20
	opt = f.Options()
	record := cluster.Format{Size: opt.Size, DType: opt.DType}.RecordSize()
	if err := f.Reserve(p.opt.Batch, min(p.info.Rows*p.info.Cols/pixelsPerCluster, mostBytes/record/p.opt.Batch)); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// Clusters is the consumer that searches the frames.
type Clusters struct {
	Finder *cluster.Finder
	// Write, if set, gets the clusters in order, in pieces of bounded size. It must not keep the view.
	Write func(*cluster.View) error
}

// Submit implements Consumer.
func (c Clusters) Submit(frames frame.Stack) (func() error, error) {
	ticket, err := c.Finder.Submit(frames)
	if err != nil {
		return nil, err
	}
	return func() error {
		// No context: a batch that has moved the pedestal and the sums must reach the file too.
		for view, err := range c.Finder.Pieces(context.Background(), ticket) {
			if err == nil && c.Write != nil {
				err = c.Write(view)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}, nil
}

// Counts is the consumer that fills a pixel histogram. The last frames are counted when it is flushed or read.
type Counts struct{ Histogram *histogram.Histogram }

// Submit implements Consumer.
func (c Counts) Submit(frames frame.Stack) (func() error, error) {
	if err := c.Histogram.Fill(frames.Array); err != nil {
		return nil, err
	}
	// The histogram keeps its own reference to frames that it has yet to read, so they are not lent again. Waiting
	// for the upload keeps the reader from running ahead of the link.
	return func() error { return frames.Buffer().Ready().Wait(context.Background()) }, nil
}

// Func is a consumer that does all its work in the last step, where results are written.
type Func func(frames frame.Stack) error

// Submit implements Consumer.
func (f Func) Submit(frames frame.Stack) (func() error, error) {
	return func() error {
		if err := frames.Buffer().Ready().Wait(context.Background()); err != nil {
			return err
		}
		return f(frames)
	}, nil
}
