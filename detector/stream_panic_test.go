package detector

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/fault"
)

func expectPanic(t *testing.T, call string, err error) {
	t.Helper()
	if _, ok := errors.AsType[*fault.Panic](err); !ok {
		t.Errorf("%s returned %v", call, err)
	}
}

func TestPanicOfADialerClosesTheStream(t *testing.T) {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	s := subscribe(t, "tcp://"+l.Addr().String(), StreamOptions{})
	close(s.sockets[0].refused) // the dialer panics when it reports that the peer does not speak ZeroMQ
	c := must(l.Accept())
	defer c.Close()
	must(c.Write([]byte(strings.Repeat("x", 64))))

	_, err := s.Next(patient(t))
	expectPanic(t, "Next", err)
	if !errors.Is(err, os.ErrClosed) {
		t.Errorf("the error does not say that Next need not be called again: %v", err)
	}
	expectPanic(t, "Close", s.Close())
}

// A riggedListener panics in one step of its own or of its connections.
type riggedListener struct {
	net.Listener
	step string
}

func (l riggedListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	if l.step == "accept" {
		c.Close()
		panic("boom")
	}
	return &riggedConn{Conn: c, step: l.step}, nil
}

type riggedConn struct {
	net.Conn
	step    string
	sending atomic.Bool // the handshake is over, and frames go out
}

func (c *riggedConn) Write(b []byte) (int, error) {
	if strings.Contains(string(b), "jsonversion") {
		c.sending.Store(true)
	}
	if c.step == "handshake" || c.step == "write" && c.sending.Load() {
		panic("boom")
	}
	if c.step == "read" && c.sending.Load() {
		c.Close() // which ends the Read that is waiting
	}
	return c.Conn.Write(b)
}

func (c *riggedConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if c.step == "read" && c.sending.Load() {
		panic("boom")
	}
	return n, err
}

// A lender counts the stacks that it has given out and not got back.
type lender struct {
	frame.Source
	lent atomic.Int32
}

func (l *lender) Read(ctx context.Context, into frame.Array) (frame.Stack, error) {
	s, err := l.Source.Read(ctx, into)
	if err != nil {
		return s, err
	}
	l.lent.Add(1)
	buf := must(s.Buffer().Slice(s.Offset(), s.ByteSize(), func() { l.lent.Add(-1) }))
	s.Array = must(frame.FromBuffer(buf, 0, s.DType(), s.Shape()...))
	return s, nil
}

func TestPanicOfAWorkerClosesThePublisher(t *testing.T) {
	set := DefaultSimulation()
	set.Rows, set.Cols = 20, 20
	for _, step := range []string{"accept", "handshake", "write", "read"} {
		t.Run(step, func(t *testing.T) {
			src := &lender{Source: must(NewSimulator(set)).DataSource(1 << 30)}
			p := must(Listen("127.0.0.1:0", src))
			l := riggedListener{must(net.Listen("tcp", "127.0.0.1:0")), step}
			p.listeners = append(p.listeners, l)
			p.start(func() { p.accept(0, l) })
			subscribe(t, "tcp://"+l.Addr().String(), StreamOptions{})

			expectPanic(t, "Replay", p.Replay(patient(t), src, ReplayOptions{}))
			expectPanic(t, "Close", p.Close())
			if n := src.lent.Load(); n != 0 {
				t.Errorf("%d stacks were not released", n)
			}
		})
	}
}
