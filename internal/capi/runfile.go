package capi

import (
	"context"
	"errors"
	"io"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
)

// readRun fills into as far as the run goes, and returns the frames' numbers.
// It also fills headers, as far as that has room.
func readRun(
	ctx context.Context, run *detector.Run, into frame.Array, headers []byte,
) (numbers []uint64, err error) {
	for n := into.Shape()[0]; len(numbers) < n; {
		rest, err := into.Slice(len(numbers), n)
		if err != nil {
			return nil, err
		}
		s, err := run.Read(ctx, rest)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		numbers = append(numbers, s.Numbers...)
		s.Release()
		if len(headers) > 0 {
			headers = headers[copy(headers, run.Headers()):]
		}
	}
	return numbers, nil
}

func init() {
	type args struct {
		Run      ref[*detector.Run]
		Position int
	}
	slow("file.open", func(_ request, a struct {
		detector.Options
		Path string
	}) (any, error) {
		run, err := detector.Open(a.Path, a.Options)
		if err != nil {
			return nil, err
		}
		info, metadata := run.Info(), run.Metadata()
		opened := map[string]any{"run": owned(run, func() { _ = run.Close() }), "metadata": metadata, "mask": nil}
		if info.Mask != nil {
			opened["mask"], err = giveSlice(append([]uint8{}, info.Mask...), info.Rows, info.Cols)
		}
		return opened, err
	})
	slow("file.describe", func(_ request, a struct{ Path string }) (any, error) {
		metadata, err := detector.Describe(a.Path, detector.Options{})
		var values map[string]string
		if err == nil && metadata.Master != "" {
			values, err = detector.MasterValues(metadata.Master)
		}
		return map[string]any{"metadata": metadata, "values": values}, err
	})
	quick("file.seek", func(_ request, a args) (any, error) { return nil, a.Run.v.Seek(a.Position) })
	// Python keeps the position, so that a read which fails or is interrupted leaves it unchanged.
	slow("file.read", func(r request, a args) (any, error) {
		run := a.Run.v
		if run.Tell() != a.Position {
			if err := run.Seek(a.Position); err != nil {
				return nil, err
			}
		}
		var headers []byte
		if room, ok := r.arrays["headers"]; ok {
			headers = room.Bytes()
		}
		numbers, err := readRun(r, run, r.arrays["into"], headers)
		if err != nil {
			return nil, err
		}
		read := map[string]any{"frames": len(numbers), "position": run.Tell(), "warnings": run.Stats().Warnings}
		if len(numbers) > 0 {
			read["first"] = numbers[0]
		}
		return read, nil
	})
}
