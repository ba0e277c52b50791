package zmtp

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"
)

// The bytes are spelled out from RFC 23.
var greeting = "\xff\x00\x00\x00\x00\x00\x00\x00\x01\x7f\x03\x01NULL" + strings.Repeat("\x00", 48)

const readyPub = "\x04\x19\x05READY\x0bSocket-Type\x00\x00\x00\x03PUB"

// peer gives its bytes a few at a time, and once slow, with a deadline between any two reads.
type peer struct {
	net.Conn
	in         []byte
	out        bytes.Buffer
	slow, late bool
}

func (p *peer) SetDeadline(time.Time) error { return nil }
func (p *peer) Write(b []byte) (int, error) { return p.out.Write(b) }

func (p *peer) Read(b []byte) (int, error) {
	if p.late = p.slow && !p.late; p.late {
		return 0, os.ErrDeadlineExceeded
	} else if len(p.in) == 0 {
		return 0, io.EOF
	}
	n := copy(b, p.in[:min(3, len(p.in))])
	p.in = p.in[n:]
	return n, nil
}

func insist(do func() error) (err error) {
	for err = do(); errors.Is(err, os.ErrDeadlineExceeded); err = do() {
	}
	return err
}

func TestReadsGoOnAfterDeadlines(t *testing.T) {
	long := strings.Repeat("0123456789", 30)
	p := &peer{in: []byte(greeting + readyPub + "\x01\x02hi\x04\x09\x04PING\x00\x00ab\x01\x04skip\x02\x00\x00\x00\x00\x00\x00\x01\x2c" + long)}
	z, err := Subscribe(p)
	if err != nil {
		t.Fatal(err)
	}
	p.slow = true
	for _, want := range []string{"hi", "skip", long} {
		var size int
		var more bool
		err := insist(func() (err error) { size, more, err = z.Next(); return err })
		if err != nil || size != len(want) || more != (want != long) {
			t.Fatalf("got %d, %v, %v for %q", size, more, err, want)
		}
		if got := make([]byte, size); want != "skip" && (insist(func() error { return z.ReadPart(got) }) != nil || string(got) != want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	if got, want := p.out.String()[64:], strings.Replace(readyPub, "PUB", "SUB", 1)+"\x00\x01\x01\x04\x07\x04PONGab"; got != want {
		t.Errorf("sent %q, want %q", got, want)
	}
}

func TestRefusals(t *testing.T) {
	for in, want := range map[string]string{
		"HTTP/1.1 400 Bad Request":                                   "ZMTP 3",
		strings.Replace(greeting, "NULL\x00", "CURVE", 1):            "CURVE",
		greeting + strings.Replace(readyPub, "PUB", "REP", 1):        `"REP"`,
		greeting + readyPub + "\x02\xff\xff\xff\xff\xff\xff\xff\xff": "the most is",
		greeting + readyPub + "\x10\x00":                             "flags",
	} {
		z, err := Subscribe(&peer{in: []byte(in)})
		if err == nil {
			_, _, err = z.Next()
		}
		if !errors.Is(err, ErrProtocol) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", in, err, want)
		}
	}
}

func FuzzConn(f *testing.F) {
	f.Add([]byte(readyPub + "\x01\x02hi\x04\x07\x04PING\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\x01x"))
	f.Add([]byte(strings.Replace(readyPub, "PUB", "SUB", 1) + "\x00\x01\x01"))
	f.Fuzz(func(t *testing.T, b []byte) {
		for _, start := range []func(net.Conn) (*Conn, error){Subscribe, Publish} {
			z, err := start(&peer{in: append([]byte(greeting), b...)})
			for err == nil {
				var size int
				if size, _, err = z.Next(); err != nil {
					break
				}
				if part, err := z.Peek(); err == nil && (len(part) != size || !bytes.Contains(b, part)) {
					t.Fatalf("a part of %d bytes reads %q", size, part)
				}
			}
		}
	})
}
