package ring

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/fault"
	"github.com/photonflow/photonflow/internal/shm"
)

// tick is how often each side looks whether the other still lives.
const tick = 100 * time.Millisecond

// Policy says how an exporter behaves. A field left at zero takes its default.
type Policy struct {
	Mode     Mode
	Protocol Protocol // default V05
	// Timeout is how long a lossless exporter waits for an importer that takes nothing; default 30 s.
	Timeout time.Duration
	// Blocking makes Export and Publish wait until the frame is in its slot.
	Blocking bool
	// Timing times the parts of each export, for Stats.
	Timing bool
	// IgnoreBarrier goes on while TouchDesigner asks for a pause. A lossless exporter always does.
	IgnoreBarrier bool
	// Group, a name or a number, lets that group's members use the ring too. It needs Linux.
	Group string
}

// Exporter writes a ring. Its methods may be called from several goroutines.
type Exporter struct {
	spec    Spec
	policy  Policy
	dev     *device.Device
	claim   *claim
	wire    wire
	side    side
	session uint64
	slots   slots
	arrays  []frame.Array // the slots, as Acquire gives them
	stream  *device.Stream
	barrier barrier

	mapped       atomic.Int32 // the exporter and its host slots keep the side segment
	stop, minded chan struct{}
	failed       fault.First // a panic in mind

	mu      sync.Mutex
	closed  bool
	index   uint32                   // of the newest publication
	writing pending                  // the slot that is being written
	writers [MaxSlots]*device.Stream // that last wrote each slot; not by handle, which the driver reuses
	stats   ExporterStats
	statsMu sync.Mutex
}

// NewExporter opens a ring with slots in dev's memory. It refuses, with ErrNameTaken, a name that a live exporter
// has, and takes over that of a dead one. It does not take over dev: close both.
func NewExporter(dev *device.Device, spec Spec, policy Policy) (*Exporter, error) {
	if err := checkName(spec.Name); err != nil {
		return nil, err
	}
	policy.Protocol, policy.Timeout = cmp.Or(policy.Protocol, V05), cmp.Or(policy.Timeout, 30*time.Second)
	e := &Exporter{spec: spec.withDefaults(), policy: policy, dev: dev, stop: make(chan struct{}), minded: make(chan struct{})}
	e.mapped.Store(1)
	if err := e.open(); err != nil {
		e.leaveName()
		e.free()
		return nil, named(spec.Name, err)
	}
	go e.mind()
	return e, nil
}

func (e *Exporter) open() (err error) {
	l, known := layouts[e.policy.Protocol]
	switch err := e.spec.check(); {
	case err != nil:
		return err
	case !known:
		return fmt.Errorf("protocol %q: want %s or %s", e.policy.Protocol, V05, V06)
	case e.policy.Mode > Lossless || e.policy.Timeout < 0 || e.dev == nil:
		return errors.New("the mode is not known, the timeout is negative, or there is no device")
	}
	e.wire = newWire(l, e.spec, !e.dev.IsGPU())
	group, err := shm.LookupGroup(e.policy.Group)
	if err != nil {
		return err
	}
	if e.claim, err = claimName(e.spec.Name, e.wire, group); err != nil {
		return err
	}
	e.wire.data = e.claim.segment.Data
	if err := e.openSide(); err != nil {
		return err
	}
	memory, events := make([]device.Handle, e.spec.Slots), make([]device.Handle, e.spec.Slots)
	if e.dev.IsGPU() {
		if e.stream, err = e.dev.NewStream(); err != nil {
			return err
		}
		if err := e.slots.allocate(e.dev, e.spec, memory, events); err != nil {
			return err
		}
		local.Store(e.side.token, &e.slots)
	} else {
		e.mapped.Add(int32(e.spec.Slots))
		e.slots.inHost(e.side, e.unmap)
	}
	for _, buf := range e.slots.buffers {
		// A count of its own, so that a caller's stray Release cannot free the slot.
		own, err := buf.Slice(0, e.spec.slotBytes(), nil)
		if err != nil {
			return err
		}
		a, _ := frame.FromBuffer(own, 0, e.spec.DType, e.spec.Stack, e.spec.Height, e.spec.Width, e.spec.Channels)
		e.arrays = append(e.arrays, a)
	}
	e.wire.begin(e.spec, os.Getpid(), e.session, memory, events)
	e.attachBarrier()
	return e.claim.restore()
}

func (e *Exporter) openSide() error {
	var segment *shm.Segment
	err := fs.ErrExist
	// On Windows an importer may still hold an earlier session's name.
	for e.session = e.claim.lastSession; errors.Is(err, fs.ErrExist); {
		e.session = max(e.session+1, 1)
		segment, err = shm.Create(sideName(e.spec.Name, e.session), e.spec.sideBytes(e.wire.onHost))
	}
	if err != nil {
		return err
	}
	c := controlOf(segment.Data)
	e.side = side{c, segment, e.spec}
	if !segment.TryLock(exporterLock) {
		return ErrNameTaken
	}
	if err := segment.Restrict(e.claim.group); err != nil {
		return err
	}
	c.mode, c.wireID, c.token = e.policy.Mode, e.claim.segment.ID, rand.Uint64()
	c.stack, c.pid = uint32(e.spec.Stack), uint32(os.Getpid())
	copy(c.gpu[:], e.dev.Info().UUID)
	copy(c.detector[:], e.spec.Detector)
	c.magic.Store(sideMagic)
	return nil
}

func (e *Exporter) attachBarrier() {
	if !e.policy.IgnoreBarrier && e.policy.Mode == Latest {
		e.barrier.attach()
	}
}

// mind does the chores that must not wait for the next export. If one panics, dead importers may keep their slots
// for good, so from then on every export and every wait fails, and so does Close.
func (e *Exporter) mind() {
	defer close(e.minded)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-e.stop:
			return
		case <-ticker.C:
			e.failed.Keep(fault.Try(e.doChores))
		}
	}
}

func (e *Exporter) doChores() {
	e.evictDead()
	e.attachBarrier()
	_ = e.claim.restore()
}

func (e *Exporter) evictDead() {
	for i := range e.side.taken {
		if e.side.segment.TryLock(i) {
			e.side.evict(i)
			e.side.segment.Unlock(i)
		}
	}
}

// Spec returns the ring's form, with the defaults filled in.
func (e *Exporter) Spec() Spec { return e.spec }

// await sleeps until ready. It gives up once no importer has done anything for as long as patience, if that is not 0.
func (e *Exporter) await(ctx context.Context, patience time.Duration, ready func() bool) error {
	if ready() {
		return nil
	}
	last := e.side.bell.Rings()
	for stirred := time.Now(); ; {
		seen := e.side.bell.Rings()
		if seen != last {
			last, stirred = seen, time.Now()
		}
		nap := tick
		if patience > 0 {
			nap = min(nap, patience-time.Since(stirred))
		}
		switch {
		case ready():
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case e.failed.Err() != nil:
			return named(e.spec.Name, e.failed.Err())
		case nap <= 0:
			return named(e.spec.Name, fmt.Errorf("%w: an importer has taken nothing for %v", ErrTimeout, patience))
		}
		e.side.segment.Sleep(exporterBell, &e.side.bell, seen, nap)
	}
}

func (e *Exporter) lock() error {
	e.mu.Lock()
	if e.closed {
		e.mu.Unlock()
		return named(e.spec.Name, fmt.Errorf("exporter %w", device.ErrReleased))
	}
	return nil
}

// WaitForImporters returns once n of our importers are attached, so that they miss nothing. Stock ones cannot be
// seen. Other calls on the exporter wait meanwhile.
func (e *Exporter) WaitForImporters(ctx context.Context, n int) error {
	if n > MaxImporters {
		return named(e.spec.Name, fmt.Errorf("%d importers, and the most is %d", n, MaxImporters))
	}
	if err := e.lock(); err != nil {
		return err
	}
	defer e.mu.Unlock()
	return e.await(ctx, 0, func() bool { return e.side.importers() >= n })
}

// Drain returns once the importers of a lossless ring have taken and released every frame.
func (e *Exporter) Drain(ctx context.Context) error {
	if err := e.lock(); err != nil {
		return err
	}
	defer e.mu.Unlock()
	return e.drain(ctx)
}

func (e *Exporter) drain(ctx context.Context) error {
	if e.policy.Mode != Lossless {
		return nil
	}
	return e.await(ctx, e.policy.Timeout, func() bool {
		for slot := range e.spec.Slots {
			if e.needed(slot) {
				return false
			}
		}
		return true
	})
}

// Close drains a lossless ring, tells the importers that it has ended, and gives up the name. The ring is closed
// also if it returns an error. The slots are freed once our importers have let go of them.
//
// It returns ErrImporterLost if an importer of a lossless ring died or aborted, and there are
// frames that no other took.
func (e *Exporter) Close() error { return e.end(true) }

// Abort is Close for a run that failed. It does not drain, and our importers get ErrExporterLost after the frames
// that they still can.
func (e *Exporter) Abort() { _ = e.end(false) }

// The values of control.closed.
const closedWell, closedBadly = 1, 2

func (e *Exporter) end(well bool) (err error) {
	if e.lock() != nil {
		return nil
	}
	defer e.mu.Unlock()
	e.statsMu.Lock()
	e.closed = true
	e.statsMu.Unlock()
	for _, event := range e.slots.events {
		err = cmp.Or(err, event.Wait(context.Background()))
	}
	// Importers learn of the end before the drain: one may be holding its last frames until it does.
	if well && err == nil {
		e.side.closed.Store(closedWell)
	} else {
		e.side.closed.Store(closedBadly)
	}
	e.side.ringImporters()
	if well {
		err = cmp.Or(err, e.drain(context.Background()), e.checkTaken())
	}
	close(e.stop)
	<-e.minded
	err = cmp.Or(err, named(e.spec.Name, e.failed.Err()))
	if well && e.dev.IsGPU() && e.index != 0 { // a stock importer looks at this flag first, and would lose the last frame
		age := time.Duration(1e9 * (shm.Now() - e.wire.note(e.wire.slotOf(e.index)).time))
		time.Sleep(min(tick-age, tick))
	}
	e.wire.setShutDown()
	e.leaveName()
	e.barrier.segment.Load().Close()
	if e.dev.IsGPU() {
		time.Sleep(tick) // stock importers acknowledge nothing; this is the time that their own exporter gives them
	}
	if e.side.seatsUsed.Load() == 0 {
		e.free()
		return err
	}
	go fault.Log(e.freeWhenUnused)
	return err
}

// freeWhenUnused waits until the last importer has left or died.
func (e *Exporter) freeWhenUnused() {
	for ; e.side.seatsUsed.Load() != 0; time.Sleep(tick) {
		e.evictDead()
	}
	e.free()
}

func (e *Exporter) leaveName() {
	if e.side.segment != nil {
		_ = shm.Remove(sideName(e.spec.Name, e.session))
	}
	if e.claim != nil {
		e.claim.unlink()
		e.claim.segment.Close()
	}
}

func (e *Exporter) free() {
	if e.side.control != nil {
		local.Delete(e.side.token)
	}
	for _, a := range e.arrays {
		a.Release()
	}
	e.slots.release()
	_ = e.stream.Close()
	e.unmap()
}

func (e *Exporter) unmap() {
	if e.mapped.Add(-1) == 0 {
		e.side.segment.Close()
	}
}
