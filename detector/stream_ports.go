package detector

import (
	"bytes"
	"context"
	"time"
)

// A detector's ports stream on their own. Each receiver has its own file name and index, each module its own count of
// frames, and a port outside the receiver's ROI sends only an end message, as the acquisition starts.

const (
	// callTime is how long an acquisition waits for a port's first frame, and shortCallTime how long if that port alone
	// has sent an end message. Meanwhile the others' frames queue up in their receivers.
	callTime      = time.Second
	shortCallTime = 100 * time.Millisecond
	// nearStart is how far apart two ports' first frame numbers may be, if their file indexes differ.
	nearStart = 8
)

// origin returns the number of the first frame that the port's receiver had in this acquisition.
func (h *streamHeader) origin() uint64 { return h.number - h.index }

// kept returns a copy that outlasts the parsed bytes.
func (h *streamHeader) kept() streamHeader {
	c := *h
	c.name, c.unread = bytes.Clone(h.name), bytes.Clone(h.unread)
	return c
}

// joins reports whether a port's first frame is of the acquisition that another port began with first.
func (p *socket) joins(first *streamHeader) bool {
	h, planned := &p.head, plan{}
	planned.observe(first)
	apart := distance(h.origin(), first.origin())
	if frames := planned.frames(); frames > 0 && apart >= frames {
		return false
	}
	return h.sameShape(first) && (h.fileIndex == first.fileIndex || apart <= nearStart)
}

// lingers reports whether a port's first frame is still of the acquisition before, which went on without it.
func (s *Stream) lingers(p *socket) bool {
	h := &p.head
	goesOn := h.sameRun(&p.own) && h.index > p.index && h.origin() == p.number-p.index
	older := p.joins(&s.previous) && (!p.joins(&s.first) || h.fileIndex == s.previous.fileIndex && h.fileIndex != s.first.fileIndex)
	return p.unfinished && (goesOn || older)
}

// setAhead has the port's numbers count so much less than its module does.
func (p *socket) setAhead(ahead uint64) {
	change := ahead - p.ahead
	p.ahead, p.head.number, p.number = ahead, p.head.number-change, p.number-change
}

// earliest returns the lead, or a port that has an earlier acquisition waiting, in which the lead had no part.
func (s *Stream) earliest(lead *socket) *socket {
	for _, p := range s.sockets {
		for began := time.Now(); p.poll(glanceTime) && !p.head.data && time.Since(began) < pollTime; p.pass() {
			p.ended = true
		}
		if h := &p.head; p.has() && h.data && p.ended && !p.joins(&lead.head) && h.number < lead.head.number && h.fileIndex <= lead.head.fileIndex {
			lead = p
		}
	}
	return lead
}

// call waits until every port has its first frame of the acquisition at its head, and returns those that have none.
func (s *Stream) call(ctx context.Context, lead *socket) (absent []int, err error) {
	for began, waiting := time.Now(), true; waiting; {
		if err := s.stopped(ctx); err != nil {
			return nil, err
		}
		waited := time.Since(began)
		absent, waiting = absent[:0], false
		for port, p := range s.sockets {
			if s.callOnce(p) {
				continue
			}
			patience := callTime
			if p.spareEnds > lead.spareEnds {
				patience = shortCallTime
			}
			absent, waiting = append(absent, port), waiting || !p.ended && waited < patience
		}
	}
	for _, port := range absent {
		p := s.sockets[port]
		p.masked, p.silent, p.idle = true, true, p.spareEnds > lead.spareEnds
	}
	for _, p := range s.sockets {
		p.spareEnds = 0
	}
	return absent, nil
}

// callOnce reports whether the port's first frame of this acquisition is at its head.
func (s *Stream) callOnce(p *socket) bool {
	for began := time.Now(); time.Since(began) < pollTime && !p.ended && p.poll(glanceTime); {
		switch {
		case !p.head.data:
			p.pass()
		case s.lingers(p):
			p.pass()
			p.seen = false
		case p.joins(&s.first):
			return true
		default:
			p.ended = true
		}
	}
	return false
}

// alignPorts makes every port count as the first does. Each has its first frame at its head.
func (a *Acquisition) alignPorts() {
	base := &a.ports[0].head
	for _, p := range a.ports[1:] {
		h := &p.head
		switch {
		case h.origin() == base.origin():
		case h.index == base.index && distance(h.time, base.time) <= sameTime:
			a.count.realigned = portsDiffer{true, p.port, h.origin(), a.ports[0].port, base.origin()}
			p.setAhead(h.number - base.number)
		default: // it counts ahead, or one of them has lost its first frames
			a.doubt = portsDiffer{true, p.port, h.origin(), a.ports[0].port, base.origin()}
		}
	}
}

// portsDiffer are two ports whose counts began at different numbers.
type portsDiffer struct {
	found     bool
	port      int
	first     uint64
	basePort  int
	baseFirst uint64
}

// compareTimes takes the time stamps of a frame that every port has.
func (a *Acquisition) compareTimes(number uint64) {
	if a.clocks.slipped(a.times) {
		a.count.slip(number)
	}
	a.clocked = a.clocked || a.times[0] != 0
	if !a.doubt.found {
		return
	}
	together := a.clocked
	for _, time := range a.times {
		together = together && distance(time, a.times[0]) <= sameTime
	}
	if together {
		a.doubt = portsDiffer{}
	}
	a.count.doubt = a.doubt
}

// compareEnds settles, when the acquisition is over, what the time stamps could not.
func (a *Acquisition) compareEnds() {
	together := true
	for _, p := range a.ports {
		together = together && p.number == a.ports[0].number
	}
	switch t := &a.count; {
	case together:
		t.doubt = portsDiffer{}
	case t.realigned.found && !a.clocked:
		t.doubt, t.realigned = t.realigned, portsDiffer{}
	}
}

// sampling reports whether every port has sent a few frames, and none of them two in a row.
func (a *Acquisition) sampling() bool {
	const few = 3
	for _, p := range a.ports {
		if p.frames < few || p.dense {
			return false
		}
	}
	return true
}
