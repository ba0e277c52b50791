package pipeline

import (
	"context"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/histogram"
)

// Clusters is the consumer that searches the frames.
type Clusters struct {
	Finder *cluster.Finder
	// Write, if set, gets the clusters in order, in pieces of bounded size. It must not keep the batch.
	Write func(*cluster.Batch) error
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
	if err := EachWhole(frames, func(whole frame.Stack) error { return c.Histogram.Fill(whole.Array) }); err != nil {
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
