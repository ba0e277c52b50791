package ring

import (
	"errors"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/fault"
)

// betweenChores runs change while the exporter's own goroutine is stopped.
func (e *Exporter) betweenChores(change func()) {
	close(e.stop)
	<-e.minded
	change()
	e.stop, e.minded = make(chan struct{}), make(chan struct{})
	go e.mind()
}

func TestPanicInAChoreFailsTheExporter(t *testing.T) {
	each(t, func(r *rig) {
		e := r.exporter(Policy{})
		claim := e.claim
		e.betweenChores(func() { e.claim = nil })
		waitErr := e.WaitForImporters(ctx, 1) // none comes, so only the failure ends this
		e.betweenChores(func() { e.claim = claim })

		errs := map[string]error{
			"WaitForImporters": waitErr, "Export": r.export(e, 1), "Acquire": r.render(e, 1), "Close": e.Close(),
		}
		for call, err := range errs {
			if _, ok := errors.AsType[*fault.Panic](err); !ok {
				r.Errorf("%s returned %v", call, err)
			}
		}
	})
}

// Nobody waits for the freeing of a ring that an importer still has. The panic is printed, and the process goes on.
func TestPanicInALateFreeEndsNothing(t *testing.T) {
	each(t, func(r *rig) {
		e := r.exporter(Policy{})
		in := r.importer()
		freed := make(chan struct{})
		buf := must(device.Wrap(nil).Slice(0, 0, func() {
			defer close(freed)
			panic("this test means to panic")
		}))
		e.arrays = append(e.arrays, must(frame.FromBuffer(buf, 0, frame.Uint8, 0)))
		check(r, e.Close(), in.Close())
		<-freed
	})
}
