package ring

import (
	"testing"
	"time"
)

func TestAReaderThatSpinsGetsFramesAndTheEnd(t *testing.T) {
	each(t, func(r *rig) {
		e := r.exporter(Policy{Mode: Lossless})
		in := must(NewImporter(r.dev, r.spec.Name, ImporterOptions{Spin: Forever}))
		defer in.Close()
		r.expect(in, time.Millisecond, NoFrame, nil)
		sent := make(chan error)
		go func() {
			time.Sleep(5 * time.Millisecond)
			sent <- r.export(e, 2)
		}()
		f, outcome, err := in.Next(ctx, Forever)
		check(r, err, <-sent)
		if outcome != NewFrame || r.wrong(f.Array, 1) != 0 {
			r.Fatalf("got %v, or wrong frames", outcome)
		}
		check(r, f.Release(nil), e.Close())
		r.expect(in, Forever, Shutdown, nil)
	})
}
