package detector

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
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
	info   frame.Info
	first  streamHeader
	enough uint32 // packets that complete an image, if only some rows are read out
	closed atomic.Bool

	scratch    scratch
	lag        lagMeter
	last, step uint64 // the latest frame number, and how far it was from the one before
	hasLast    bool
	waiting    time.Time // since when a port has held up the others
	err        error
	count      streamTally

	statsMu sync.Mutex
	shown   streamTally
}

type streamTally struct {
	tally
	garbled   int
	late      int   // of the missing, those before the first frame
	fault     error // of the latest garbled message
	scrambled bool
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
	return deliver(into, numbers)
}

// gather polls each port once. If none is worth waiting for, it returns one with the lowest frame number.
func (a *Acquisition) gather() (lead *socket) {
	awaited, ended := false, false
	for _, p := range a.stream.sockets {
		switch a.advance(p); {
		case p.ended:
			ended = true
		case !p.has():
			awaited = awaited || !p.silent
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
		a.err = io.EOF
	}
	return lead
}

// advance brings a port to its next frame of this acquisition, if that comes soon.
func (a *Acquisition) advance(p *socket) {
	if p.ended || p.silent && time.Since(p.polled) < joinTime {
		return
	}
	for began := time.Now(); ; {
		asked := time.Now()
		has := p.poll()
		p.polled = time.Now()
		a.lag.waited += p.polled.Sub(asked)
		if p.fault != nil {
			a.count.garbled, a.count.fault, p.fault = a.count.garbled+1, p.fault, nil
		}
		if !has {
			return
		}
		p.silent = false
		switch h := &p.head; {
		case !h.data: // before the port's first frame, it is a repeat or an early one
			p.ended = p.seen
			p.pass()
		case !p.seen && !h.sameRun(&a.first) && h.sameRun(&a.stream.previous):
			p.pass()
			p.seen = false
		case p.begins(&a.first):
			p.ended = true
		case p.seen && h.number <= p.number && h.index <= p.index:
			number, index := p.number, p.index
			p.pass()
			if p.number, p.index = number, index; p == a.stream.sockets[0] {
				a.count.positions, a.count.Incomplete, a.count.repeated = a.count.positions+1, a.count.Incomplete+1, a.count.repeated+1
			}
		case a.hasLast && h.number <= a.last && len(a.tiles) > 1: // the others have gone on without it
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
		a.step = step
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
	good := a.judge(number)
	if good && behind {
		t.Dropped, good = t.Dropped+1, false
	}
	for i, p := range a.stream.sockets {
		switch {
		case !p.at(number):
		case !good:
			p.pass()
		case !a.readImage(ctx, p, a.tiles[i], dst):
			t.Incomplete, t.noPort, good = t.Incomplete+1, t.noPort+1, false
		}
	}
	if good {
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

// judge reports whether the frame that the ports have is good, and counts it if not.
func (a *Acquisition) judge(number uint64) bool {
	t := &a.count
	absent, short, forced := false, false, false
	for _, p := range a.stream.sockets {
		h := &p.head
		if !p.at(number) || !p.image {
			absent = true
			continue
		}
		if !h.complete && (a.enough == 0 || h.packets < a.enough) {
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
			return false
		}
		p.cell, forced = h.storageCell(), forced || h.forcedGain()
	}
	return t.judge(absent, short, forced)
}

// Stats accounts for every frame number from the acquisition's first, by the frame index, to the latest that arrived.
func (a *Acquisition) Stats() frame.SourceStats {
	a.statsMu.Lock()
	t := a.shown
	a.statsMu.Unlock()
	missing := t.Missing
	t.Missing = 0 // a stream has other causes than a file
	list := t.warnings(a.info.Name, false)
	warn := func(when bool, code, format string, args ...any) {
		if when {
			list = append(list, frame.Warning{Code: code, Message: a.info.Name + ": " + fmt.Sprintf(format, args...)})
		}
	}
	advice := "check that rx_zmqfreq is 1, and the network"
	if t.late > missing/2 {
		advice = fmt.Sprintf("%d of them are the first, so subscribe before the acquisition starts", t.late)
	}
	warn(missing > (t.positions+missing)/100, "missing_frames", "%d frame numbers never arrived beside %d that did; %s", missing, t.positions, advice)
	warn(t.Dropped > 0, "dropped_frames", "%d frames were dropped because the processing fell behind; lower the rate, or use a faster device", t.Dropped)
	warn(t.Delivered == 0 && t.Incomplete >= 10 && t.packets > 0 && a.enough == 0, "unread_rows",
		"no frame is complete; if the detector reads out only some rows (readnrows), give their number with --rows-read")
	warn(t.garbled > 0, "bad_messages", "%d messages were skipped, the last because %v; check what else publishes there", t.garbled, t.fault)
	warn(t.scrambled, "adc_order", "the packets are those of an old MOENCH03, whose pixels are not in order; give --adc-order")
	t.Missing, t.Warnings = missing, list
	return t.SourceStats
}
