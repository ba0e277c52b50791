package ring

import (
	"errors"
	"testing"
)

func TestUntakenFramesAreCounted(t *testing.T) {
	each(t, func(r *rig) {
		for _, c := range []struct {
			name    string
			leave   func(*Importer)
			untaken int
			want    error
		}{
			{"closed", func(in *Importer) { _ = in.Close() }, 22, nil},
			{"aborted", (*Importer).Abort, 22, ErrImporterLost},
			{"older", func(in *Importer) { _ = in.Close() }, 18, nil},
		} {
			r.run(c.name, func(r *rig) {
				e := r.exporter(Policy{Mode: Lossless})
				in := r.importer()
				if c.name == "older" { // which marks no slot, so both of its two count as taken
					in.conn.seat.signer.Store(0)
				}
				check(r, r.send(e, 8, 0))
				r.take(in, 1, 0)
				c.leave(in)
				check(r, r.send(e, 18, 0))
				if err := e.Close(); !errors.Is(err, c.want) || e.Stats().Untaken != c.untaken {
					r.Errorf("%d untaken, and %v", e.Stats().Untaken, err)
				}
			})
		}
	})
}

func TestTheOnlyReaderIsKilled(t *testing.T) {
	each(t, func(r *rig) {
		e := r.exporter(Policy{Mode: Lossless})
		c := r.start(job{Role: "read", Mode: uint32(Lossless)}).ready()
		check(r, r.send(e, 20, 0), e.Drain(ctx))
		c.kill()
		check(r, r.send(e, 41, 0))
		wantErr(r, e.Close(), ErrImporterLost)
		if got := e.Stats().Untaken; got != 41 {
			r.Errorf("%d untaken", got)
		}
	})
}

func TestALateImporterCountsEarlierFrames(t *testing.T) {
	each(t, func(r *rig) {
		for mode, earlier := range map[Mode]int{Lossless: 8, Latest: 4} {
			r.run(mode, func(r *rig) {
				e := r.exporter(Policy{Mode: mode})
				check(r, r.send(e, 8, 0))
				in := r.importer()
				if mode == Lossless {
					check(r, r.send(e, 4, 0))
				}
				r.take(in, uint64(earlier+1), 0)
				if got := in.Stats().Earlier; got != earlier {
					r.Errorf("%d earlier frames, want %d", got, earlier)
				}
			})
		}
	})
}
