package ring

import (
	"io"
	"testing"

	"github.com/photonflow/photonflow/frame"
)

func (r *rig) readStack(s *Source, room int, first uint64, n int) frame.Stack {
	r.Helper()
	stack, err := s.Read(ctx, must(frame.New(cpu, frame.Uint16, room, 64, 64)))
	check(r, err, stack.Check(frame.Uint16, 64, 64))
	if stack.Len() != n || stack.Numbers[0] != first || stack.OnGPU() != r.dev.IsGPU() || r.wrong(stack.Array, first) != 0 {
		r.Fatalf("got %v numbered %v, want %d whole frames from %d", stack.Array, stack.Numbers, n, first)
	}
	return stack
}

func TestLosslessSource(t *testing.T) {
	each(t, func(r *rig) {
		r.spec.Detector = "Moench"
		c := r.start(job{Role: "write", Mode: uint32(Lossless)})
		s := must(OpenSource(ctx, r.dev, r.spec.Name))
		defer s.Close()
		if info := s.Info(); info.Detector != "Moench" || info.Rows != 64 || info.Name != "ring://"+r.spec.Name {
			r.Errorf("got %+v", info)
		}
		c.ready().do(order{Frames: 10})
		check(r, c.in.Encode(order{Frames: 4}), c.in.Encode(order{}))
		part := r.readStack(s, 3, 1, 3)
		r.readStack(s, 3, 4, 1).Release()
		r.readStack(s, 9, 5, 4).Release()
		r.readStack(s, 9, 9, 2).Release()
		if r.expect(s.importer, tick, NoFrame, nil); r.wrong(part.Array, 1) != 0 {
			r.Error("part of a slot did not keep the exporter off it")
		}
		part.Release()
		r.readStack(s, 9, 11, 4).Release()
		wantErr(r, errOf(s.Read(ctx, part.Array)), io.EOF)
		if got := s.Stats(); got.Delivered != 14 || got.Dropped != 0 || got.Warnings != nil {
			r.Errorf("got %+v", got)
		}
		c.ready().ready()
	})
}

func TestLatestSourceCopiesAndCountsDrops(t *testing.T) {
	each(t, func(r *rig) {
		r.spec.Slots = 1
		e := r.exporter(Policy{Blocking: true})
		s := must(OpenSource(ctx, r.dev, r.spec.Name))
		defer s.Close()
		check(r, r.send(e, 12, 0))
		stack := r.readStack(s, 4, 9, 4)
		defer stack.Release()
		if check(r, r.send(e, 8, 0)); r.wrong(stack.Array, 9) != 0 {
			r.Error("a later frame changed a stack")
		}
		e.Abort()
		r.readStack(s, 4, 17, 4).Release()
		wantErr(r, errOf(s.Read(ctx, stack.Array)), ErrExporterLost)
		if got := s.Stats(); got.Delivered != 8 || got.Dropped != 12 || len(got.Warnings) != 1 {
			r.Errorf("got %+v", got)
		}
	})
}
