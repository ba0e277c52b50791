package capi

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/cli"
)

// A frameNeed asks Python for the frames of a run from a position on: at least one, and none from To on.
type frameNeed struct {
	Run  string `json:"run"`
	From int    `json:"from"`
	To   int    `json:"to"`
}

// A lentRun is a run whose uint16 frames Python lends, a chunk at a time. They are numbered by their positions.
type lentRun struct {
	command   *command
	info      frame.Info
	at, to    int
	held      frame.Array // the last chunk, which has the positions from heldFrom up to heldTo
	heldFrom  int
	heldTo    int
	delivered atomic.Int64
}

func newLentRun(c *command, name string, shape [3]int, from, to int) (cli.Sequence, error) {
	if to == 0 || to > shape[0] {
		to = shape[0]
	}
	if from >= to {
		return nil, fmt.Errorf("%s has %d frames, so there is none from position %d on", name, shape[0], from)
	}
	info := frame.Info{Name: name, DType: frame.Uint16, Rows: shape[1], Cols: shape[2], Frames: to - from}
	return &lentRun{command: c, info: info, at: from, to: to}, nil
}

func (r *lentRun) Info() frame.Info { return r.info }
func (r *lentRun) Tell() int        { return r.at }

func (r *lentRun) Stats() frame.SourceStats {
	return frame.SourceStats{Delivered: int(r.delivered.Load())}
}

func (r *lentRun) Seek(position int) error {
	r.at = position
	return nil
}

func (r *lentRun) Close() error {
	if r.heldTo > r.heldFrom {
		r.held.Release()
	}
	r.held, r.heldFrom, r.heldTo = frame.Array{}, 0, 0
	return nil
}

func (r *lentRun) Read(ctx context.Context, into frame.Array) (frame.Stack, error) {
	if r.at >= r.to {
		_ = r.Close()
		return frame.Stack{}, io.EOF
	}
	if r.at < r.heldFrom || r.at >= r.heldTo {
		if err := r.fetch(ctx); err != nil {
			return frame.Stack{}, err
		}
	}
	n := min(into.Shape()[0], min(r.heldTo, r.to)-r.at)
	part, err := r.held.Slice(r.at-r.heldFrom, r.at-r.heldFrom+n)
	if err != nil {
		return frame.Stack{}, err
	}
	frames, err := frame.NewStack(part, uint64(r.at))
	if err != nil {
		return frame.Stack{}, err
	}
	r.at += n
	r.delivered.Add(int64(n))
	return frames, frames.Retain()
}

func (r *lentRun) fetch(ctx context.Context) error {
	_ = r.Close()
	select {
	case r.command.needs <- frameNeed{r.info.Name, r.at, r.to}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	select {
	case a := <-r.command.answer:
		if s := a.Shape(); a.DType() != frame.Uint16 || len(s) != 3 || s[0] == 0 || s[1] != r.info.Rows || s[2] != r.info.Cols {
			a.Release()
			return fmt.Errorf("%s gave %v from position %d on, and should have %d×%d uint16 frames up to %d",
				r.info.Name, a, r.at, r.info.Rows, r.info.Cols, r.to)
		}
		r.held, r.heldFrom, r.heldTo = a, r.at, r.at+a.Shape()[0]
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// give answers the last need. A command that has ended meanwhile drops the frames.
func (c *command) give(ctx context.Context, frames frame.Array) error {
	if err := frames.Retain(); err != nil {
		return err
	}
	select {
	case c.answer <- frames:
		return nil
	case <-c.done:
	case <-ctx.Done():
	}
	frames.Release()
	return ctx.Err()
}
