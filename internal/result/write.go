package result

import (
	"fmt"
	"io"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/memory"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/plot"
	"github.com/photonflow/photonflow/internal/report"
)

// WriteNpy writes the array as a .npy file.
func WriteNpy(w io.Writer, r *Result) error {
	if err := npy.WriteHeader(w, r.DType, r.Shape()...); err != nil {
		return err
	}
	return r.Values.Pieces(func(piece []byte) error {
		_, err := w.Write(piece)
		return err
	})
}

// WriteCounts is WriteNpy for counts of which a frame adds at most one to a bin. It sets r.Saturated, and warns of it.
func WriteCounts(w io.Writer, r *Result) error { return watchCounts(w, r, WriteNpy) }

// Load brings the values into memory. As WriteCounts does, it may set r.Saturated and warn of it.
func (r *Result) Load() error {
	if _, inMemory := r.Values.(Memory); !inMemory {
		size, _ := frame.ByteSize(r.DType, r.Shape()...)
		if err := memory.CheckArray(size, "the counts of the %s", r.Kind.Noun); err != nil {
			return fmt.Errorf("%w; name an output, and they go to that file", err)
		}
	}
	all, err := r.Array()
	if err != nil {
		return err
	}
	r.Values = Memory(all.Bytes())
	if !r.Kind.Saturates {
		return nil
	}
	return WriteCounts(io.Discard, r)
}

func watchCounts(w io.Writer, r *Result, write WriteFunc) error {
	if r.Frames <= mostCount(r.DType) {
		return write(w, r)
	}
	return writeWatched(w, r, write, largerType(r.DType))
}

// WatchingSums returns write with a look at each count of a sum. It sets Saturated, and warns of it.
func WatchingSums(write WriteFunc) WriteFunc {
	return func(w io.Writer, r *Result) error {
		if r.Merged == nil {
			return write(w, r)
		}
		return writeWatched(w, r, write, "add fewer at a time")
	}
}

func writeWatched(w io.Writer, r *Result, write WriteFunc, remedy string) error {
	watched := *r
	counter := &saturationCounter{Values: r.Values, dtype: r.DType}
	watched.Values = counter
	if err := write(w, &watched); err != nil {
		return err
	}
	r.Saturated = counter.full
	r.Warnings = report.JoinWarnings(r.Warnings, saturationWarning(counter.full, r.DType, remedy))
	return nil
}

// DrawImage writes a picture of uint64 counts of shape (rows, cols).
func DrawImage(w io.Writer, r *Result) error {
	counts, err := Data[uint64](r)
	if err != nil {
		return err
	}
	values := make([]float64, len(counts))
	for i, n := range counts {
		values[i] = float64(n)
	}
	return plot.Image(w, r.Title, r.Label, values, r.Axes[0].Bins, r.Axes[1].Bins)
}
