package detector

import (
	"context"
	"fmt"
	"image"
	"io"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/photonflow/photonflow/frame"
)

const (
	// gatherTime is how long a Read goes on filling its array after the first frame.
	gatherTime = 50 * time.Millisecond
	// joinTime is how long the other ports wait for one that has nothing, before they go on without it.
	joinTime = 500 * time.Millisecond
)

// Acquisition is a frame.Source that ends with the receiver's end message, or where the next acquisition begins.
//
// It keeps no images: each port's next one waits in its socket until the other ports have reached its number.
type Acquisition struct {
	*layout
	stream *Stream
	ports  []*socket // of the tiles
	info   frame.Info
	first  streamHeader
	enough uint32 // packets that complete an image, if only some rows are read out
	closed atomic.Bool

	scratch    scratch
	lag        lagMeter
	last, step uint64 // the latest frame number, and how far it was from the one before
	widest     uint64 // of those steps
	hasLast    bool
	waiting    time.Time // since when a port has held up the others
	err        error
	count      streamTally

	plan    plan
	stated  uint64 // how many frames a Publisher says that it had
	clocks  clockWatch
	times   []uint64
	clocked bool              // the time stamps run
	doubt   portsDiffer       // until a frame's time stamps have settled it
	parts   []image.Rectangle // that the latest frame lacks

	statsMu sync.Mutex
	shown   streamTally
}

// Info describes the frames, whose count is not known.
func (a *Acquisition) Info() frame.Info { return a.info }

// FileName returns the receiver's path prefix, which is text from the network and no safe path.
func (a *Acquisition) FileName() string { return string(a.first.name) }

// FileIndex returns the receiver's acquisition index.
func (a *Acquisition) FileIndex() uint64 { return a.first.fileIndex }

// Close ends the reading of this acquisition, and leaves the stream open.
func (a *Acquisition) Close() error {
	a.closed.Store(true)
	return nil
}

// Read waits for a frame, and fills the start of into with it and those of the next 50 ms. It returns io.EOF after
// the last. The reading can go on after ctx has ended a Read.
func (a *Acquisition) Read(ctx context.Context, into frame.Array) (frame.Stack, error) {
	room, err := capacity(into, a.info)
	if err != nil {
		return frame.Stack{}, err
	}
	a.stream.mu.Lock()
	defer a.stream.mu.Unlock()
	numbers := make([]uint64, 0, room)
	var began time.Time
	var lost lostParts
	for len(numbers) < room && (len(numbers) == 0 || time.Since(began) < gatherTime) {
		if a.err == nil && (a.closed.Load() || a.stream.current != a) {
			a.err = fmt.Errorf("%s: %w", a.info.Name, os.ErrClosed)
		}
		if err = a.err; err == nil {
			err = a.stream.stopped(ctx)
		}
		if err != nil {
			break
		}
		if lead := a.gather(); lead != nil && a.take(ctx, lead, into.Bytes()[len(numbers)*a.frameBytes():][:a.frameBytes()]) {
			if len(a.parts) > 0 {
				lost.set(len(numbers), slices.Clone(a.parts))
			}
			if numbers = append(numbers, a.last); len(numbers) == 1 {
				began = time.Now()
			}
		}
		a.statsMu.Lock()
		a.shown = a.count
		a.statsMu.Unlock()
	}
	if len(numbers) == 0 {
		return frame.Stack{}, err
	}
	stack, err := deliver(into, numbers)
	stack.Lost = lost.take(len(numbers))
	return stack, err
}

// gather polls each port once. If none is worth waiting for, it returns one with the lowest frame number.
func (a *Acquisition) gather() (lead *socket) {
	awaited, ended := false, false
	for _, p := range a.stream.sockets {
		switch a.advance(p); {
		case p.ended:
			ended = ended || !p.masked
		case !p.has():
			awaited = awaited || !p.silent && !p.masked
		case p.masked: // it is left for the others to reach
		case lead == nil || p.head.number < lead.head.number:
			lead = p
		}
	}
	if lead == nil && !ended {
		return nil
	}
	if awaited {
		if a.waiting.IsZero() {
			a.waiting = time.Now()
		}
		late := time.Since(a.waiting) > joinTime
		for _, p := range a.stream.sockets {
			// A lossless publisher speaks on every port for every frame, however long that takes.
			p.silent = p.silent || late && !p.has() && (!a.first.lossless || p.conn == nil)
		}
		return nil
	}
	if a.waiting = (time.Time{}); lead == nil {
		a.countTail()
		a.compareEnds()
		a.end(false)
	} else if slices.ContainsFunc(a.stream.sockets, func(p *socket) bool { return p.resumes(lead.head.number) }) {
		a.end(true)
		return nil
	}
	return lead
}

// resumes reports whether a masked port has begun to send, when the others have reached this number.
func (p *socket) resumes(number uint64) bool { return p.masked && !p.ended && (p.seen || p.at(number)) }

// end ends the acquisition. If a masked port has resumed, the next one goes on with the frames at the heads.
func (a *Acquisition) end(resumed bool) {
	a.err, a.count.resumed, a.stream.resumed = io.EOF, resumed, resumed
	for _, p := range a.stream.sockets {
		p.ended = p.ended || p.masked && p.idle || resumed
	}
}

// advance brings a port to its next frame of this acquisition, if that comes soon.
func (a *Acquisition) advance(p *socket) {
	if p.ended || p.silent && time.Since(p.polled) < joinTime {
		return
	}
	wait := pollTime
	if p.silent || p.masked {
		wait = glanceTime
	}
	for began := time.Now(); ; {
		asked := time.Now()
		has := p.poll(wait)
		p.polled = time.Now()
		a.lag.waited += p.polled.Sub(asked)
		if p.fault != nil {
			a.count.garbled, a.count.fault, p.fault = a.count.garbled+1, p.fault, nil
		}
		if !has {
			p.silent = p.silent || p.masked
			return
		}
		p.silent = false
		switch h := &p.head; {
		case !h.data: // before the port's first frame, it is a repeat or an early one
			if p.ended = p.seen; p.seen {
				a.stated = max(a.stated, h.sent)
			}
			p.pass()
		case !p.seen && a.stream.lingers(p):
			p.pass()
			p.seen = false
		case p.begins(&a.first):
			p.ended = true
		case p.seen && h.number <= p.number && h.index <= p.index:
			number, index := p.number, p.index
			p.pass()
			if p.number, p.index = number, index; p == a.ports[0] {
				a.count.positions, a.count.Incomplete, a.count.repeated = a.count.positions+1, a.count.Incomplete+1, a.count.repeated+1
			}
		case a.hasLast && h.number <= a.last && len(a.stream.sockets) > 1: // the others have gone on without it
			p.pass()
		default:
			return
		}
		if p.ended || p.polled.Sub(began) > pollTime {
			return
		}
	}
}

// take passes the lead's frame on every port, and reports whether it is now in dst.
func (a *Acquisition) take(ctx context.Context, lead *socket, dst []byte) bool {
	t, number := &a.count, lead.head.number
	if a.hasLast && number > a.last {
		step := number - a.last
		gap := int(min(step-1, uint64(math.MaxInt/2-t.Missing-t.Dropped)))
		if a.lag.shedding && step > a.step { // the sender's queue overflowed, and we were the cause
			t.Dropped += gap
		} else {
			t.Missing += gap
		}
		a.step, a.widest = step, max(a.widest, step)
	} else if a.hasLast {
		t.restarts++
	} else {
		// The index tells of frames before the first. Those that the stream had are counted already.
		late := lead.head.index
		if number > a.stream.latest {
			late = min(late, number-a.stream.latest-1)
		}
		t.late = int(min(late, math.MaxInt/2))
		t.Missing = t.late
	}
	a.last, a.hasLast = number, true
	a.stream.latest, a.stream.counted = number, true
	t.positions++
	behind := !a.first.lossless && a.lag.behind(lead.head.time, time.Now())
	a.plan.observe(&lead.head)
	good, whole := a.judge(number)
	a.parts = a.parts[:0]
	if good && behind {
		t.Dropped, good = t.Dropped+1, false
	}
	for i, p := range a.ports {
		tile, has, short := a.tiles[i], p.at(number), a.short(&p.head)
		switch {
		case has && good && p.image:
			if !a.readImage(ctx, p, tile, dst) {
				t.Incomplete, t.noPort, good = t.Incomplete+1, t.noPort+1, false
			} else if short {
				a.parts = a.appendPadded(a.parts, tile, dst, int(p.head.packets))
			}
			continue
		case has:
			p.pass()
		}
		a.parts = append(a.parts, tile.Rectangle)
	}
	t.sampled = t.noPort+t.Salvaged > 1 && len(a.ports) > 1 && a.sampling()
	if good && !whole {
		if good = a.worthKeeping(a.parts); good {
			t.salvage(a.parts)
			a.clearLost(dst, a.parts)
		} else {
			t.Incomplete++
		}
	}
	if good {
		a.clearHoles(dst)
		t.Delivered++
	}
	return good
}

func (p *socket) at(number uint64) bool { return !p.ended && p.has() && p.head.number == number }

func (a *Acquisition) readImage(ctx context.Context, p *socket, t tile, dst []byte) bool {
	if img := a.direct(dst, t); img != nil {
		return p.readImage(ctx, img)
	}
	if a.scratch == nil {
		a.scratch = make(scratch, 1)
	}
	img := a.scratch.get(0, t.bytes())
	if !p.readImage(ctx, img) {
		return false
	}
	a.place(dst, t, img)
	return true
}

// short reports whether an image lacks packets.
func (a *Acquisition) short(h *streamHeader) bool {
	return !h.complete && (a.enough == 0 || h.packets < a.enough)
}

// judge reports whether the frame that the ports have is worth reading, and counts it if not.
func (a *Acquisition) judge(number uint64) (good, whole bool) {
	t := &a.count
	absent, short, forced := false, false, false
	a.times = a.times[:0]
	for _, p := range a.ports {
		h := &p.head
		if !p.at(number) || !p.image {
			absent = true
			continue
		}
		if h.packets > 0 {
			a.times = append(a.times, h.time)
		}
		if a.short(h) {
			short, t.packets, t.wantPackets = true, int(h.packets), a.packets
		} else if h.complete && !h.replayed && !a.adcOrder && a.info.Detector == Moench && a.rows == moenchSide {
			t.scrambled = t.scrambled || h.packets == 40 || h.packets == 239
		}
		if a.info.Detector != Jungfrau || h.packets == 0 {
			continue
		}
		if p.cell >= 0 && p.cell != h.storageCell() {
			a.err = fmt.Errorf("%s: the acquisition uses several storage cells (frame %d is from cell %d, an earlier one from %d), and each has a pedestal of its own",
				a.info.Name, number, h.storageCell(), p.cell)
			a.stream.passed.Add(1)
			return false, false
		}
		p.cell, forced = h.storageCell(), forced || h.forcedGain()
	}
	if len(a.times) == len(a.ports) {
		a.compareTimes(number)
	}
	if whole = !absent && !short; !whole && !forced && a.stream.opt.Salvage {
		return true, false
	}
	return t.judge(absent, short, forced), whole
}
