package ring

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

func (r *rig) waitFor(e *Exporter, importers int) {
	r.Helper()
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	check(r, e.WaitForImporters(limited, importers))
}

// readHere reads in this process.
func (r *rig) readHere(j job) func() report {
	in, own, done := r.importer(), openRig(r.dev, r.spec), make(chan report, 1)
	go func() {
		rep := own.read(in, j)
		own.close()
		done <- rep
	}()
	return func() report {
		rep := <-done
		if rep.Fault != "" {
			r.Error(rep.Fault)
		}
		return rep
	}
}

func (r *rig) deliver(mode Mode, frames int, here bool, readers ...job) {
	e := r.exporter(Policy{Mode: mode})
	var reports []func() report
	for _, j := range readers {
		j.Role, j.Mode = "read", uint32(mode)
		c := r.start(j)
		reports = append(reports, func() report { return c.ready().report() })
	}
	if here {
		reports = append(reports, r.readHere(job{Mode: uint32(mode)}))
	}
	r.waitFor(e, len(reports))
	check(r, r.send(e, frames, 0), e.Close())
	for i, report := range reports {
		rep := report()
		r.Logf("reader %d: %+v", i, rep.ImporterStats)
		if rep.Frames+rep.Missed != frames || rep.Frames == 0 || rep.Lost || mode == Lossless && rep.Missed+rep.Overwritten != 0 {
			r.Errorf("reader %d of %d frames: %+v", i, frames, rep)
		}
	}
}

func TestMillionFrames(t *testing.T) {
	each(t, func(r *rig) {
		frames := 1_000_000
		if testing.Short() || raced() {
			frames = 10_000
		} else if !r.dev.IsGPU() {
			frames = 100_000
		}
		for _, mode := range []Mode{Lossless, Latest} {
			r.run(mode, func(r *rig) {
				r.spec.Stack, r.spec.Slots = 512, 4
				r.deliver(mode, frames, false, job{}, job{Pause: time.Millisecond})
			})
		}
	})
}

func TestEightReaders(t *testing.T) {
	each(t, func(r *rig) {
		r.deliver(Lossless, 401, true, job{}, job{}, job{}, job{}, job{OnHost: true}, job{OnHost: true}, job{Pause: time.Millisecond})
	})
}

// With two slots the exporter cannot spare one that is being read.
func TestCrowdedRingTearsNothing(t *testing.T) {
	each(t, func(r *rig) {
		r.spec.Slots, r.spec.Stack = 2, 16
		frames := 80_000
		if raced() {
			frames = 8000
		}
		r.deliver(Latest, frames, true, job{}, job{OnHost: true})
	})
}

func (r *rig) killRounds() int {
	if r.dev.IsGPU() || testing.Short() {
		return 4
	}
	return 10
}

func TestKilledWriter(t *testing.T) {
	each(t, func(r *rig) {
		random, in := rand.New(rand.NewPCG(1, 2)), r.importer()
		r.spec.Stack = 32
		for round := range r.killRounds() {
			j := job{Role: "write", Mode: uint32(round % 2), OnHost: round%4 >= 2}
			c := r.start(j).ready()
			if info := must(in.Connect(ctx, patience)); info.PID != c.cmd.Process.Pid || info.Session != uint64(round+1) {
				r.Fatalf("round %d: connected to %+v", round, info)
			}
			wantErr(r, errOf(NewExporter(r.dev, r.spec, Policy{})), ErrNameTaken)
			c.do(order{Frames: 1})
			r.take(in, 1, 0)
			check(r, c.in.Encode(order{Frames: math.MaxInt32, Delay: 200 * time.Microsecond}))
			time.AfterFunc(time.Duration(random.Int64N(int64(40*time.Millisecond))), func() { _ = c.cmd.Process.Kill() })
			if rep := r.read(in, j); rep.Fault != "" || !rep.Lost {
				r.Fatalf("round %d: %+v", round, rep)
			}
			c.kill()
			if info := must(Describe(r.spec.Name)); info.State != "lost" {
				r.Errorf("round %d: the state is %q", round, info.State)
			}
			r.expect(in, 0, Reconnecting, nil)
		}
		r.spec.Slots = 5
		e := r.exporter(Policy{})
		check(r, r.export(e, 1))
		r.take(in, 1, 0)
		check(r, e.Close())
	})
}

func TestWriterKilledWhileOpening(t *testing.T) {
	t.Parallel()
	r := newRig(t, cpu)
	random := rand.New(rand.NewPCG(3, 4))
	for range 20 {
		r.spec.Stack = 512 // slow to set up
		c := r.start(job{Role: "write"})
		for start := time.Now(); len(segmentsOf(r.spec.Name)) == 0 && time.Since(start) < patience; {
			time.Sleep(50 * time.Microsecond)
		}
		time.Sleep(time.Duration(random.Int64N(int64(2 * time.Millisecond))))
		c.kill()
		// The system may drop the locks a little after the process has gone.
		for start := time.Now(); time.Since(start) < patience; time.Sleep(time.Millisecond) {
			if info, err := Describe(r.spec.Name); err != nil || info.State != stateOpen {
				break
			}
		}
		in := r.importer()
		r.expect(in, 0, Reconnecting, nil)
		r.spec.Stack = 1
		e := r.exporter(Policy{})
		check(r, r.export(e, 1))
		r.take(in, 1, 0)
		check(r, in.Close(), e.Close())
	}
}

func TestKilledReaders(t *testing.T) {
	each(t, func(r *rig) {
		random, e := rand.New(rand.NewPCG(5, 6)), r.exporter(Policy{Mode: Lossless})
		survivor := r.readHere(job{Mode: uint32(Lossless)})
		var victims []*child
		for i := range r.killRounds() {
			victims = append(victims, r.start(job{Role: "read", Mode: uint32(Lossless), OnHost: i%4 == 3, Pause: time.Duration(i%2) * time.Millisecond}))
		}
		r.waitFor(e, 1+len(victims))
		for i, c := range victims {
			time.AfterFunc(time.Duration(random.Int64N(int64(20*time.Millisecond))), func() { _ = c.cmd.Process.Kill() })
			for start := time.Now(); e.Stats().Importers > len(victims)-i; {
				if check(r, r.send(e, 8, 0)); time.Since(start) > patience {
					r.Fatal("the death of a reader was not noticed")
				}
			}
		}
		check(r, r.send(e, 40, 0), e.Close())
		if rep := survivor(); rep.Frames != e.Stats().Frames || rep.Missed != 0 || rep.Lost {
			r.Errorf("of %d frames the survivor got %+v", e.Stats().Frames, rep)
		}
	})
}

func TestViewOutlivesImporterAndExporterProcess(t *testing.T) {
	each(t, func(r *rig) {
		c := r.start(job{Role: "write"}).ready()
		in := r.importer()
		c.do(order{Frames: 4})
		f := r.view(in, 1, 0)
		check(r, in.Close())
		c.do(order{})
		c.kill()
		if wrong := r.wrong(f.Array, 1); wrong != 0 {
			r.Errorf("%d wrong words", wrong)
		}
		check(r, f.Release(r.stream))
	})
}

func TestSlowProducerInAnotherProcess(t *testing.T) {
	each(t, func(r *rig) {
		c := r.start(job{Role: "write", Mode: uint32(Lossless)}).ready()
		in := r.importer()
		for i := range uint64(6) { // twice round, so that each event has also been done before
			c.do(order{Frames: 4, Delay: 30 * time.Millisecond})
			f, _, err := in.NextOnHost(ctx, patience)
			if check(r, err); r.wrong(f.Array, 4*i+1) != 0 {
				r.Errorf("slot %d was read before it was written", i)
			}
			check(r, f.Release(nil))
		}
		if r.dev.IsGPU() { // a frame whose exporter dies before making it must never be given out
			c.do(order{Frames: 4, Delay: 2 * time.Second})
			c.kill()
			f, outcome, err := in.Next(ctx, patience)
			if outcome == NewFrame && r.wrong(f.Array, 25) != 0 {
				r.Error("an unfinished frame was given out")
			} else if outcome != NewFrame && !errors.Is(err, ErrExporterLost) {
				r.Errorf("got %v, %v", outcome, err)
			}
			check(r, r.exporter(Policy{}).Close())
			return
		}
		c.do(order{})
		r.expect(in, patience, Shutdown, nil)
	})
}
