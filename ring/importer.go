package ring

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/stage"
)

// Outcome is what a call for a frame came to.
type Outcome int

// The outcomes, as in cuda-link.
const (
	NoFrame      Outcome = iota // the exporter published nothing new in the time allowed
	NewFrame                    // the only one that comes with a frame
	Shutdown                    // the exporter has ended; reported once, with ErrExporterLost if it did not close
	Reconnecting                // there is no exporter, or it has started anew; the next frames may have another form
	Timeout                     // a frame was published, and its copy did not finish within ImporterOptions.Timeout
)

func (o Outcome) String() string {
	return map[Outcome]string{NoFrame: "no frame", NewFrame: "new frame", Shutdown: "shutdown", Reconnecting: "reconnecting", Timeout: "timeout"}[o]
}

// Forever as a wait ends only with a frame, the end of a session, a timeout or the context.
const Forever time.Duration = math.MaxInt64

// ImporterOptions are an importer's settings.
type ImporterOptions struct {
	// Timeout is how long the copy of a published frame may take; default 5 s. The frame stays due after it.
	Timeout time.Duration
	// Spin is how long a wait for a frame keeps its core busy before it sleeps. A reader that
	// spins has a frame sooner, since waking a core is slow. It may be Forever.
	Spin time.Duration
}

// ImporterStats is what an importer has seen, over all sessions.
type ImporterStats struct {
	Frames      int `json:"frames"`      // given out
	Missed      int `json:"missed"`      // published while it was attached, and never given out
	Overwritten int `json:"overwritten"` // of those given out as views, which were no longer whole at their release
	Sessions    int `json:"sessions"`
	Earlier     int `json:"earlier"` // published before it attached, and never given out
}

// Importer reads a ring. It may be made before the exporter, and follows it through restarts and changes of form.
// Its methods may be called from several goroutines.
type Importer struct {
	dev            *device.Device
	name           string
	timeout, spin  time.Duration
	host, resident *stage.Pool
	closing        atomic.Bool

	frames, missed, overwritten, sessions, earlier atomic.Int64

	mu       sync.Mutex // held while waiting
	conn     *connection
	tried    time.Time // to connect
	obstacle error     // why that failed, if there is a ring
	lost     int       // frames missed since the last one given out
	keeper   keeper
}

// NewImporter attaches to a ring now if there is one, and otherwise on a later call. Dev is the GPU that the ring is
// on; any device can read a ring in host memory. It does not take over dev: close both.
func NewImporter(dev *device.Device, name string, opt ImporterOptions) (*Importer, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	if dev == nil || opt.Timeout < 0 || opt.Spin < 0 {
		return nil, named(name, errors.New("there is no device, or the timeout or the spin is negative"))
	}
	r := &Importer{
		dev: dev, name: name, timeout: cmp.Or(opt.Timeout, 5*time.Second), spin: opt.Spin,
		host: stage.NewPool(dev.AllocHost), resident: stage.NewPool(dev.Alloc),
	}
	if err := r.connect(); err != nil {
		return nil, named(name, err)
	}
	return r, nil
}

// connect returns no error, and no connection, if there is no exporter yet.
func (r *Importer) connect() (err error) {
	r.conn, err = connect(r.dev, r.name)
	if errors.Is(err, ErrDamaged) { // a stock exporter may be half-way through rewriting it
		time.Sleep(tick / 2)
		r.conn, err = connect(r.dev, r.name)
	}
	r.tried, r.obstacle = time.Now(), nil
	switch {
	case err == nil:
		r.sessions.Add(1)
		r.earlier.Add(int64(r.conn.counted))
	case errors.Is(err, ErrDamaged):
		return err
	case errors.Is(err, errNotReady):
		r.obstacle = err
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	return nil
}

var errImporterClosed = fmt.Errorf("importer %w", device.ErrReleased)

// Connect waits for an exporter as long as wait, and describes its ring. It fails with fs.ErrNotExist if none came.
func (r *Importer) Connect(ctx context.Context, wait time.Duration) (Info, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch err := r.awaitExporter(ctx, time.Now(), wait); {
	case err != nil:
		return Info{}, named(r.name, err)
	case r.conn == nil:
		return Info{}, named(r.name, errors.Join(fmt.Errorf("no exporter: %w", fs.ErrNotExist), r.obstacle))
	}
	return r.conn.info(), nil
}

func (r *Importer) awaitExporter(ctx context.Context, start time.Time, wait time.Duration) error {
	const retry = 10 * time.Millisecond
	for r.conn == nil {
		if err := r.interrupted(ctx); err != nil {
			return err
		}
		if r.obstacle == nil || time.Since(r.tried) >= retry { // looking for a name is cheap; opening handles is not
			if err := r.connect(); err != nil || r.conn != nil {
				return err
			}
		}
		left := wait - time.Since(start)
		if left <= 0 {
			break
		}
		time.Sleep(min(left, retry))
	}
	return nil
}

func (r *Importer) interrupted(ctx context.Context) error {
	if r.closing.Load() {
		return errImporterClosed
	}
	return ctx.Err()
}

// Next returns the next frames as a view of their slot, complete and with no copy, which the caller releases. It
// waits for a publication as long as wait, which may be 0 or Forever. The end of ctx is noticed within 0.1 s.
func (r *Importer) Next(ctx context.Context, wait time.Duration) (*Frame, Outcome, error) {
	return r.next(ctx, wait, nil)
}

// NextOnHost is Next for a copy in host memory, which has been checked to be whole. Frames that were overwritten
// during their copy count as missed.
func (r *Importer) NextOnHost(ctx context.Context, wait time.Duration) (*Frame, Outcome, error) {
	return r.next(ctx, wait, r.host)
}

// next copies the frames into a buffer of the pool, if there is one.
func (r *Importer) next(ctx context.Context, wait time.Duration, pool *stage.Pool) (f *Frame, outcome Outcome, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	start := time.Now()
	if err := r.awaitExporter(ctx, start, wait); err != nil || r.conn == nil {
		return nil, Reconnecting, named(r.name, err)
	}
	for c := r.conn; ; {
		if err := r.interrupted(ctx); err != nil {
			return nil, NoFrame, named(r.name, err)
		}
		var rings uint32
		if c.seat != nil {
			rings = c.seat.bell.Rings()
		}
		over := c.over() // before the look for frames, so that the last ones are not lost
		o, found, err := c.find()
		if found && (!over || !c.stock()) {
			f, outcome, err = r.receive(ctx, o, pool)
		} else if found {
			c.letGo(o.slot)
			found = false
		}
		left := wait - time.Since(start)
		switch {
		case err != nil || outcome == NewFrame || outcome == Timeout:
			return f, outcome, named(r.name, err)
		case outcome == Shutdown || over && !found:
			return r.disconnect()
		case left <= 0:
			return nil, NoFrame, nil
		case !found && time.Since(start) < r.spin:
			c.spin(rings, min(left, tick, r.spin-time.Since(start)))
		case !found:
			c.sleep(rings, min(left, tick))
		}
	}
}

func (r *Importer) disconnect() (*Frame, Outcome, error) {
	c := r.conn
	r.missed.Add(int64(c.unseen()))
	r.conn, r.lost = nil, 0
	c.stop()
	switch c.ended {
	case stateLost:
		return nil, Shutdown, named(r.name, ErrExporterLost)
	case stateReplaced:
		return nil, Reconnecting, nil
	}
	return nil, Shutdown, nil
}

// eager is how long a wait that is about to end spins rather than sleeps.
const eager = 500 * time.Microsecond

// spin is sleep without giving up the core.
func (c *connection) spin(rings uint32, limit time.Duration) {
	runtime.Gosched()
	if c.stock() { // only a look at its slots tells of a frame
		return
	}
	for start := time.Now(); c.seat.bell.Rings() == rings && time.Since(start) < limit; {
		_, _ = c.slots.events[0].Done() // which keeps the driver's code and data in the cache
	}
}

func (c *connection) sleep(rings uint32, limit time.Duration) {
	if c.stock() { // it rings no bell on Linux
		time.Sleep(min(limit, 200*time.Microsecond))
		return
	}
	for start := time.Now(); c.side.begun.Load() >= c.next && time.Since(start) < min(limit, eager); {
		if c.seat.bell.Rings() != rings {
			return
		}
		_, _ = c.slots.events[0].Done() // after a sleep the first call into the driver is slow, so it is made early
	}
	c.side.segment.Sleep(c.place, &c.seat.bell, rings, limit)
}

// receive waits for an offer's copy, and takes it. NoFrame means that it was overwritten first.
func (r *Importer) receive(ctx context.Context, o offer, pool *stage.Pool) (*Frame, Outcome, error) {
	c := r.conn
	outcome, err := r.awaitCopy(ctx, o)
	if outcome != NewFrame {
		c.letGo(o.slot)
		return nil, outcome, err
	}
	f, err := r.newFrame(o, pool)
	if err != nil && !errors.Is(err, ErrOverwritten) {
		return nil, NoFrame, err // the frames stay due
	}
	if !c.started && o.before < c.counted { // this slot was counted as earlier
		r.earlier.Add(-int64(c.counted - o.before))
	}
	c.started = true
	missed := c.take(o)
	if f == nil {
		missed += len(o.numbers)
	}
	r.missed.Add(int64(missed))
	if r.lost += missed; f == nil {
		return nil, NoFrame, nil
	}
	if pool != nil && !c.stock() {
		c.side.ringExporter() // the slot became free only now
	}
	r.frames.Add(int64(len(o.numbers)))
	f.Missed, r.lost = r.lost, 0
	return f, NewFrame, nil
}

// awaitCopy waits on the host. A stream that waited for the event would hang for good if the exporter died first.
func (r *Importer) awaitCopy(ctx context.Context, o offer) (Outcome, error) {
	c := r.conn
	for start := time.Now(); ; {
		done, err := c.slots.events[o.slot].Done()
		switch {
		case !c.whole(o):
			return NoFrame, nil
		case done || c.ended == stateClosed && !c.stock(): // closing waits for the copies
			return NewFrame, nil
		case c.over() && (c.ended != stateClosed || c.stock()):
			return Shutdown, nil
		case err != nil:
			return NoFrame, err
		}
		if err := r.interrupted(ctx); err != nil {
			return NoFrame, err
		}
		if time.Since(start) > r.timeout {
			return Timeout, nil
		}
		if time.Since(start) < 4*eager {
			runtime.Gosched()
		} else {
			time.Sleep(100 * time.Microsecond)
		}
	}
}

// Stats returns the totals so far. It does not wait for Next.
func (r *Importer) Stats() ImporterStats {
	return ImporterStats{
		Frames: int(r.frames.Load()), Missed: int(r.missed.Load()), Earlier: int(r.earlier.Load()),
		Overwritten: int(r.overwritten.Load()), Sessions: int(r.sessions.Load()),
	}
}

// Close detaches, and ends a Next that is waiting. Frames stay valid until their release.
func (r *Importer) Close() error { return r.end(true) }

// Abort is Close for a reader that failed. If no other takes the rest of a lossless ring, the
// exporter's Close returns ErrImporterLost.
func (r *Importer) Abort() { _ = r.end(false) }

func (r *Importer) end(well bool) error {
	if r.closing.Swap(true) {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.keeper.close()
	if r.conn != nil {
		if !well && !r.conn.stock() {
			r.conn.side.lost.Add(1)
		}
		r.conn.stop()
		r.conn = nil
	}
	r.host.Close()
	r.resident.Close()
	return named(r.name, err)
}
