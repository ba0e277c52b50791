package detector

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/photonflow/photonflow/internal/zmtp"
)

const (
	redialTime = 100 * time.Millisecond
	// pollTime is the longest that a socket is waited on before the others, the context and the clock get a look.
	pollTime = 10 * time.Millisecond
	// glanceTime is the same for a socket that likely has nothing.
	glanceTime = time.Millisecond
	// stallTime is how long an image may take before its connection counts as broken.
	stallTime = 10 * time.Second
)

// socket is one port's subscription. A goroutine connects it, and the stream's reader reads it.
type socket struct {
	port      int
	address   string
	dialed    chan *zmtp.Conn
	refused   chan error
	lost      chan struct{}
	connected atomic.Bool

	conn  *zmtp.Conn
	stage stage
	size  int  // of the part that was started
	more  bool // follows it
	text  []byte
	head  streamHeader
	image bool  // the head has one
	fault error // the latest message that made no sense, until it is taken

	// Its place in the latest acquisition.
	seen, ended, silent bool
	redialed            bool // since the last frame
	number, index       uint64
	polled              time.Time
	cell                int
	own                 streamHeader // of its first frame
	ahead               uint64       // how far its module counts ahead of the first, which is taken off each number
	masked              bool         // it had no frame at the start
	idle                bool         // and had sent an end message instead
	frames              int
	dense               bool // two of its frames came in a row

	unfinished bool // the acquisition before ended while it was silent
	streaming  bool // a frame has come since its last end message
	spareEnds  int  // end messages that followed no frame, since the latest acquisition began
}

// stage is how far the next message was read.
type stage int

const (
	beforeHeader stage = iota
	inHeader
	beforeImage
	inOddImage // a part of the wrong size, which may be the next header
	atHead
	atHeadInHeader // the next header was started in place of the head's image
)

// dial keeps the socket connected until ctx ends.
func (p *socket) dial(ctx context.Context) {
	dialer := net.Dialer{Timeout: 2 * time.Second, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: time.Second}}
	said := ""
	for ctx.Err() == nil {
		// The kernel tunes the buffer to several megabytes. Asking for a size would cap it at rmem_max, often far less.
		if c, err := dialer.DialContext(ctx, "tcp", p.address); err == nil {
			stop := context.AfterFunc(ctx, func() { c.Close() })
			// A connection to a free local port can meet itself.
			if c.LocalAddr().String() != c.RemoteAddr().String() {
				said = p.hold(ctx, c, said)
			}
			stop()
			c.Close()
		}
		select {
		case <-ctx.Done():
		case <-time.After(redialTime):
		}
	}
}

// hold lends c to the reader until it is lost. It reports a refusal that differs from the last, and returns it.
func (p *socket) hold(ctx context.Context, c net.Conn, said string) string {
	z, err := zmtp.Subscribe(c)
	if errors.Is(err, zmtp.ErrProtocol) && err.Error() != said {
		select {
		case p.refused <- err:
		default:
		}
		return err.Error()
	} else if err != nil {
		return said
	}
	p.connected.Store(true)
	defer p.connected.Store(false)
	p.dialed <- z
	select {
	case <-p.lost:
	case <-ctx.Done():
	}
	return ""
}

func (p *socket) hangUp(err error) {
	if errors.Is(err, zmtp.ErrProtocol) {
		p.fault = err
	}
	p.conn, p.stage, p.redialed = nil, beforeHeader, true
	p.lost <- struct{}{}
}

func (p *socket) has() bool { return p.stage >= atHead }

// poll reports whether a message is at the head, having waited so long for one.
func (p *socket) poll(wait time.Duration) bool {
	if p.has() {
		return true
	}
	if p.conn == nil {
		select {
		case p.conn = <-p.dialed:
		case p.fault = <-p.refused:
			return false
		case <-time.After(wait):
			return false
		}
	}
	deadline := time.Now().Add(wait)
	err := p.conn.SetReadDeadline(deadline)
	for err == nil && !p.has() {
		err = p.step()
	}
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		p.hangUp(err)
	}
	return err == nil
}

// step moves on by one stage. It goes by parts and not by messages, because a receiver that leaves out an image
// sends the next header as a part of the same message.
func (p *socket) step() (err error) {
	switch p.stage {
	case beforeHeader:
		if p.size, p.more, err = p.conn.Next(); err == nil {
			p.stage = inHeader
		}
	case inHeader:
		if p.size > zmtp.MaxPeek {
			if p.stage = beforeHeader; p.fault == nil {
				p.fault = fmt.Errorf("a message begins with %d bytes, and a header has at most %d", p.size, zmtp.MaxPeek)
			}
			return nil
		}
		b, err := p.conn.Peek()
		if err != nil {
			return err
		}
		p.text, p.image, p.stage = append(p.text[:0], b...), false, atHead
		if err := p.head.parse(p.text); err != nil {
			if p.stage = beforeHeader; p.fault == nil {
				p.fault = fmt.Errorf("a message does not begin with slsReceiver's header: %w", err)
			}
		} else if p.head.data && p.more {
			p.stage = beforeImage
		}
		p.head.number -= p.ahead
	case beforeImage:
		if p.size, p.more, err = p.conn.Next(); err != nil {
			return err
		}
		p.image, p.stage = !p.more && uint64(p.size) == 2*p.head.rows*p.head.cols, atHead
		if !p.image && 0 < p.size && p.size <= zmtp.MaxPeek {
			p.stage = inOddImage
		}
	case inOddImage:
		b, err := p.conn.Peek()
		if err != nil {
			return err
		}
		if p.stage = atHead; new(streamHeader).parse(b) == nil {
			p.stage = atHeadInHeader
		}
	}
	return err
}

// pass leaves the head. What is unread of its image goes with the next poll.
func (p *socket) pass() {
	switch h := &p.head; {
	case h.data:
		if !p.seen {
			p.own, p.frames, p.dense = h.kept(), 0, false
		}
		p.frames++
		p.dense = p.dense || p.seen && h.number == p.number+1
		p.seen, p.redialed, p.number, p.index = true, false, h.number, h.index
	case !p.streaming:
		p.spareEnds++
	default:
		p.unfinished = false
	}
	p.streaming = p.head.data
	if p.stage == atHeadInHeader {
		p.stage = inHeader
	} else {
		p.stage = beforeHeader
	}
}

// readImage reads the head's image, and reports whether all of it came. An image that is flowing outlasts ctx.
func (p *socket) readImage(ctx context.Context, dst []byte) bool {
	p.pass()
	for waited := time.Duration(0); ; waited += 10 * pollTime {
		_ = p.conn.SetReadDeadline(time.Now().Add(10 * pollTime))
		switch err := p.conn.ReadPart(dst); {
		case err == nil:
			return true
		case !errors.Is(err, os.ErrDeadlineExceeded) || waited > stallTime:
			p.hangUp(err)
			return false
		case ctx.Err() != nil:
			return false
		}
	}
}

// begins reports whether the frame at the head is of a later acquisition than first, with no end message between.
func (p *socket) begins(first *streamHeader) bool {
	h := &p.head
	switch {
	case !p.seen:
		return !p.joins(first)
	case !h.sameRun(&p.own):
		return true
	case h.index < p.index: // unless it is an old frame again
		return h.index == 0 || h.number-h.index != p.number-p.index || p.redialed
	case h.number > p.number:
		return false
	case h.index > p.index: // the detector's count has started again, and several ports cannot be joined across that
		return h.across*h.down > 1
	}
	return p.redialed || h.number < p.number
}

func newSocket(port int, address string) *socket {
	return &socket{port: port, address: address, ended: true, dialed: make(chan *zmtp.Conn, 1), refused: make(chan error, 1), lost: make(chan struct{}, 1)}
}
