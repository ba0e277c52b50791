package ring

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/stage"
)

// Source is one session of a ring as a frame.Source. On a lossless ring its stacks are views of the slots, so
// release them promptly. On any other they are checked copies, on the same device, and frames that were missed or
// torn count as dropped.
type Source struct {
	importer  *Importer
	ring      Info
	pool      *stage.Pool // nil for views
	rest      frame.Stack // of the last slot, with a reference
	err       error
	delivered atomic.Int64
}

// OpenSource waits for an exporter of frames with one channel, and attaches to it.
func OpenSource(ctx context.Context, dev *device.Device, name string) (*Source, error) {
	r, err := NewImporter(dev, name, ImporterOptions{})
	if err != nil {
		return nil, err
	}
	s := &Source{importer: r}
	if s.ring, err = r.Connect(ctx, Forever); err == nil && s.ring.Channels != 1 {
		err = named(name, fmt.Errorf("its pixels have %d channels, and a detector's have 1", s.ring.Channels))
	}
	if err != nil {
		_ = r.Close()
		return nil, err
	}
	if s.ring.Mode != Lossless {
		if s.pool = r.host; s.ring.OnGPU {
			s.pool = r.resident
		}
	}
	return s, nil
}

// Ring describes the ring as it was when the source attached.
func (s *Source) Ring() Info { return s.ring }

// Info implements frame.Source.
func (s *Source) Info() frame.Info {
	return frame.Info{Name: "ring://" + s.ring.Name, Detector: s.ring.Detector, DType: s.ring.DType, Rows: s.ring.Height, Cols: s.ring.Width, Frames: -1}
}

// Read implements frame.Source. Into only says how many frames are wanted at most. After the last frame of an
// exporter that died it returns ErrExporterLost, not io.EOF.
func (s *Source) Read(ctx context.Context, into frame.Array) (frame.Stack, error) {
	if shape := into.Shape(); len(shape) != 3 || shape[0] < 1 {
		return frame.Stack{}, named(s.ring.Name, fmt.Errorf("got room for %v, want room for at least one frame", into))
	}
	for s.rest.Len() == 0 {
		if s.err != nil {
			return frame.Stack{}, s.err
		}
		if err := s.fetch(ctx); err != nil {
			return frame.Stack{}, err
		}
	}
	all, n := s.rest, min(s.rest.Len(), into.Shape()[0])
	s.delivered.Add(int64(n))
	if n == all.Len() {
		s.rest = frame.Stack{}
		return all, nil
	}
	s.rest, _ = all.Slice(n, all.Len())
	part, err := all.Slice(0, n)
	return part, errors.Join(err, part.Retain())
}

func (s *Source) fetch(ctx context.Context) error {
	switch f, outcome, err := s.importer.next(ctx, Forever, s.pool); outcome {
	case NewFrame:
		s.rest.Array, _ = f.Array.Reshape(f.Array.Shape()[:3]...)
		s.rest.Numbers = f.Numbers
	case Shutdown:
		if s.err = err; err == nil {
			s.err = io.EOF
		}
	case Reconnecting:
		if s.err = err; err == nil {
			s.err = named(s.ring.Name, fmt.Errorf("%w, and another has taken its place", ErrExporterLost))
		}
	default: // a slow exporter is no error; a dead one ends the session
		return err
	}
	return nil
}

// Stats implements frame.Source.
func (s *Source) Stats() frame.SourceStats {
	seen := s.importer.Stats()
	stats := frame.SourceStats{Delivered: int(s.delivered.Load()), Dropped: seen.Missed}
	if stats.Dropped > 0 {
		stats.Warnings = []frame.Warning{{Code: "dropped_frames", Message: fmt.Sprintf(
			"%d of %d frames of %s were overwritten before they could be read; export in lossless mode, or with larger stacks",
			stats.Dropped, stats.Dropped+stats.Delivered, s.Info().Name)}}
	}
	if seen.Earlier > 0 {
		late := fmt.Sprintf("%s had carried %d frames before this reader joined; start the "+
			"reader first, and have the writer wait for it (ring send --readers N)",
			s.Info().Name, seen.Earlier)
		stats.Warnings = append(stats.Warnings, frame.Warning{Code: "joined_late", Message: late})
	}
	return stats
}

// Close detaches. It must not be called during a Read.
func (s *Source) Close() error {
	s.rest.Release()
	s.rest, s.err = frame.Stack{}, named(s.ring.Name, errImporterClosed)
	return s.importer.Close()
}

// Abort is Close for a reader that failed; see Importer.Abort.
func (s *Source) Abort() {
	s.importer.Abort()
	_ = s.Close()
}
