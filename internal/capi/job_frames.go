package capi

import (
	"context"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/source"
)

// A frameNeed asks Python for the frames of a run from a position on: at least one, and none from To on.
type frameNeed struct {
	Run  string `json:"run"`
	From int    `json:"from"`
	To   int    `json:"to"`
}

// fetcher borrows the frames of one of Python's runs, a chunk at a time.
func (j *running) fetcher(name string) source.FetchFunc {
	return func(ctx context.Context, from, to int) (frame.Array, error) {
		select {
		case j.needs <- frameNeed{name, from, to}:
		case <-ctx.Done():
			return frame.Array{}, context.Cause(ctx)
		}
		select {
		case frames := <-j.answer:
			return frames, nil
		case <-ctx.Done():
			return frame.Array{}, context.Cause(ctx)
		}
	}
}

// give answers the last need. A job that has ended meanwhile drops the frames.
func (j *running) give(ctx context.Context, frames frame.Array) error {
	if err := frames.Retain(); err != nil {
		return err
	}
	select {
	case j.answer <- frames:
		return nil
	case <-j.done:
	case <-ctx.Done():
	}
	frames.Release()
	return ctx.Err()
}
