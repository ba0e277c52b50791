package detector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/fault"
	"github.com/photonflow/photonflow/internal/zmtp"
)

// StreamOptions say how to read a receiver's stream.
type StreamOptions struct {
	// UDPPorts is the number of the detector's UDP ports, each of which has a socket; 0 is 1.
	UDPPorts int
	// ADCOrder says that the detector is an old MOENCH03, whose pixels Read puts in order.
	ADCOrder bool
	// RowsRead is the detector's readnrows, if it reads out only the central rows of each module. The stream does
	// not state it, and calls all such frames incomplete.
	RowsRead int
	// MaxLag is how far the reader may fall behind a detector before it drops frames. 0 is the time of 750 frames,
	// which is most of a receiver's queue, and at least 100 ms. Less than 0 is never.
	MaxLag time.Duration
	// Salvage is as in Options. The lost rows are known by the receiver's padding; with that off, a port that lacks any
	// packet is lost whole.
	Salvage bool
}

// Stream is a subscription to slsReceiver's ZeroMQ stream. Calls of Next and of Read take turns.
type Stream struct {
	address string
	opt     StreamOptions
	sockets []*socket
	closed  context.Context
	close   context.CancelFunc
	dialers sync.WaitGroup
	failed  fault.First // a dialer's panic, which closes the stream
	passed  atomic.Int64

	mu       sync.Mutex
	current  *Acquisition
	first    streamHeader // of the latest acquisition, even a refused one
	previous streamHeader // of the one before
	resumed  bool         // the next goes on where the latest has ended
	faulted  bool         // Next has reported a fault, and no sound message has come since
	latest   uint64       // the frame number that was counted last
	counted  bool         // a frame of the latest acquisition
}

// Subscribe returns at once, and connects to tcp://HOST:PORT whenever a receiver is there.
func Subscribe(address string, opt StreamOptions) (*Stream, error) {
	opt.UDPPorts = cmp.Or(opt.UDPPorts, 1)
	if opt.UDPPorts < 0 || opt.UDPPorts > maxPorts || opt.RowsRead < 0 {
		return nil, fmt.Errorf("%s: want 1 to %d ports, and rows that are not negative", address, maxPorts)
	}
	host, base, err := splitAddress(address, opt.UDPPorts)
	if err != nil {
		return nil, err
	} else if base == 0 {
		return nil, fmt.Errorf("%s: port 0 has no receiver; the usual one is 30001", address)
	}
	s := &Stream{address: address, opt: opt}
	s.closed, s.close = context.WithCancel(context.Background())
	for i := range opt.UDPPorts {
		p := newSocket(i, net.JoinHostPort(host, strconv.Itoa(base+i)))
		s.sockets = append(s.sockets, p)
		s.dialers.Go(func() {
			if err := fault.Try(func() { p.dial(s.closed) }); err != nil {
				s.failed.Keep(err)
				s.close()
			}
		})
	}
	return s, nil
}

func splitAddress(address string, ports int) (host string, base int, err error) {
	host, port, err := net.SplitHostPort(strings.TrimPrefix(address, "tcp://"))
	base, err2 := strconv.Atoi(port)
	if err != nil || err2 != nil || host == "" || strings.Contains(host, "/") || base < 0 || base > 1<<16-ports {
		return "", 0, fmt.Errorf("%s: want tcp://HOST:PORT, with a port up to %d", address, 1<<16-ports)
	}
	return host, base, nil
}

// Next waits for the first frame of the next acquisition, passing what is left of the last. A port that has no frame
// within a second of it is masked. After any error but that of ctx or os.ErrClosed it can be called again, and then
// passes the acquisition that it refused.
func (s *Stream) Next(ctx context.Context) (*Acquisition, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = nil
	for {
		for _, p := range s.sockets {
			if err := s.stopped(ctx); err != nil {
				return nil, err
			}
			has, garbled := p.poll(pollTime), p.fault
			if p.fault = nil; garbled != nil && !s.faulted {
				s.faulted = true
				return nil, fmt.Errorf("tcp://%s: %w", p.address, zmtp.Fault{Err: garbled})
			}
			if !has {
				continue
			}
			s.faulted = false
			if p.ended = p.ended || !p.head.data; !p.head.data || !p.ended && !p.begins(&s.first) {
				if p.head.data && (!s.counted || p.head.number > s.latest || len(s.sockets) == 1) {
					s.passed.Add(1)
					s.latest, s.counted = p.head.number, true
				}
				p.pass()
				continue
			}
			return s.begin(ctx, s.earliest(p))
		}
	}
}

// Passed counts the frames that came and are in no acquisition's Stats: those of one that was refused, or that was
// not read to its end. It may be called from any goroutine.
func (s *Stream) Passed() int { return int(s.passed.Load()) }

func (s *Stream) stopped(ctx context.Context) error {
	if s.closed.Err() != nil {
		return closedError(s.address, s.failed.Err())
	}
	return ctx.Err()
}

// closedError is the error of a stream or a publisher that was closed: by its owner, or else by a failure.
func closedError(address string, failure error) error {
	if failure != nil {
		return fmt.Errorf("%s: %w, after an %w", address, os.ErrClosed, failure)
	}
	return fmt.Errorf("%s: %w", address, os.ErrClosed)
}

// begin starts the acquisition of the frame at the lead's head.
func (s *Stream) begin(ctx context.Context, lead *socket) (*Acquisition, error) {
	for _, p := range s.sockets {
		p.setAhead(0)
		p.unfinished = p != lead && !p.ended
		p.seen, p.ended, p.silent, p.masked, p.cell = false, false, false, false, -1
	}
	resumed := s.resumed
	s.previous, s.first, s.counted, s.resumed = s.first, lead.head.kept(), false, false
	m, err := s.describe(&s.first)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.address, err)
	}
	if !s.first.replayed { // a Publisher speaks on every port
		if m.DisabledPorts, err = s.call(ctx, lead); err != nil {
			for _, p := range s.sockets {
				p.ended = true // so that a later Next begins here again
			}
			return nil, err
		}
	}
	l, err := newLayout(&m)
	if err == nil {
		err = l.maskUnread(s.first.unread)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.address, err)
	}
	a := &Acquisition{stream: s, layout: l, lag: lagMeter{limit: s.opt.MaxLag},
		info: frame.Info{Name: s.address, Detector: m.Detector, DType: frame.Uint16, Rows: l.rows, Cols: l.cols, Frames: -1, Mask: l.mask}}
	a.last, a.hasLast = s.latest, resumed
	a.info.Crop = l.crop
	a.info.GainSetting = s.first.replayedGain
	if !s.first.replayed {
		a.info.GainSetting = s.first.gainSetting(m.Detector)
	}
	for _, t := range l.tiles {
		a.ports = append(a.ports, s.sockets[t.port])
	}
	if !s.first.replayed {
		a.alignPorts()
		s.first = a.ports[0].head.kept() // so that the acquisition's name does not depend on who came first
	}
	if 0 < m.RowsRead && m.RowsRead < m.PortRows*min(m.interfaces, m.PortsDown) {
		a.enough = uint32(l.packets)
	}
	if len(m.DisabledPorts) > 0 {
		a.count.silent = m.DisabledPorts
	}
	a.first, a.shown, s.current = s.first, a.count, a
	return a, nil
}

// describe returns what a master would say of the acquisition that h begins.
func (s *Stream) describe(h *streamHeader) (m master, err error) {
	m.Detector, m.ADCOrder, m.RowsRead = h.detector(), s.opt.ADCOrder || h.adcRaw, s.opt.RowsRead
	m.PortRows, m.PortCols, m.PortsDown, m.PortsAcross = int(h.rows), int(h.cols), int(h.down), int(h.across)
	// A frame of which no packet came has no type, and the old MOENCH is read out by a chip test board.
	switch untyped := h.kind == 0 && !h.replayed; {
	case untyped && h.cols == jungfrauCols:
		m.Detector = Jungfrau
	case untyped && h.cols == moenchSide, h.kind == typeChipTestBoard && m.ADCOrder:
		m.Detector = Moench
	case h.kind != 0:
		if err := checkDetector(cmp.Or(m.Detector, fmt.Sprint("type ", h.kind))); err != nil {
			return m, err
		}
	}
	if m.interfaces = 1; h.cols == jungfrauCols && h.rows == jungfrauRows/2 || h.cols == moenchSide && h.rows == moenchSide/2 {
		m.interfaces = 2
	}
	switch ports := m.PortsDown * m.PortsAcross; {
	case h.bits != 16:
		return m, fmt.Errorf("the pixels have %d bits, and only those of 16 are read", h.bits)
	case ports != len(s.sockets):
		return m, fmt.Errorf("the detector has %d UDP ports (%d down, %d across), not %d; give --udp-ports %[1]d", ports, h.down, h.across, len(s.sockets))
	case h.size != 0 && h.size != 2*h.rows*h.cols:
		return m, fmt.Errorf("an image of %dx%d pixels cannot have the %d bytes that its header states", h.rows, h.cols, h.size)
	case m.ADCOrder && m.Detector == Jungfrau:
		return m, errors.New("the detector is a JUNGFRAU, not an old MOENCH03")
	}
	return m, checkShape(m.PortRows, m.PortCols)
}

// Connected reports whether every socket is connected. It may be called from any goroutine.
func (s *Stream) Connected() bool {
	for _, p := range s.sockets {
		if !p.connected.Load() {
			return false
		}
	}
	return true
}

// Close disconnects, and ends a Next or a Read in progress.
func (s *Stream) Close() error {
	s.close()
	s.dialers.Wait()
	return s.failed.Err()
}
