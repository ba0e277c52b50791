// Package zmtp speaks ZeroMQ's wire protocol, version 3.0 with no security, for PUB and SUB sockets.
// It reads a message's parts into the caller's memory, and every read can go on after a deadline.
package zmtp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"
)

// Limits on what a peer may send.
const (
	MaxPart = 1 << 30
	MaxPeek = 64 << 10 // a command, or a part that is read whole
)

// ErrProtocol marks a peer that does not speak as expected, unlike a connection that broke.
var ErrProtocol = errors.New("not a usable ZeroMQ peer")

// A Fault is an error in what a peer sent, after which the reading can go on.
type Fault struct{ Err error }

func (f Fault) Error() string { return f.Err.Error() }
func (f Fault) Unwrap() error { return f.Err }

const (
	flagMore, flagLong, flagCommand = 1, 2, 4

	greetingBytes = 64
	handshakeTime = 5 * time.Second
	// What is read past a need has to be copied later, so it is about one header.
	readAhead = 1 << 10
)

// Conn is a connection after its handshake. One goroutine may read while another writes.
type Conn struct {
	net.Conn
	buf      []byte
	from, to int // the unread bytes of buf
	left     int // the unread bytes of the current part
}

// Subscribe makes c a SUB socket that takes every message.
func Subscribe(c net.Conn) (*Conn, error) {
	z, err := handshake(c, "SUB", "PUB")
	if err != nil {
		return nil, err
	}
	_, err = c.Write(append(AppendPart(nil, 1, false), 1))
	return z, err
}

// Publish makes c a PUB socket, and waits for the peer to subscribe. Topics are left to the peer, which filters too.
func Publish(c net.Conn) (*Conn, error) {
	z, err := handshake(c, "PUB", "SUB")
	for asked := false; err == nil && !asked; {
		var body []byte
		if _, _, err = z.Next(); err == nil {
			body, err = z.Peek()
		}
		asked = len(body) > 0 && body[0] == 1
	}
	return z, err
}

func handshake(c net.Conn, ours, theirs string) (*Conn, error) {
	z := &Conn{Conn: c, buf: make([]byte, MaxPeek+2*readAhead)}
	_ = c.SetDeadline(time.Now().Add(handshakeTime))
	hello := make([]byte, greetingBytes)
	hello[0], hello[9], hello[10] = 0xff, 0x7f, 3
	copy(hello[12:], "NULL")
	if _, err := c.Write(hello); err != nil {
		return nil, err
	}
	// An older peer sends less than a whole greeting.
	b, err := z.fill(11)
	if err != nil {
		return nil, err
	} else if b[0] != 0xff || b[9]&1 == 0 || b[10] < 3 {
		return nil, fmt.Errorf("%w: it does not greet with ZMTP 3", ErrProtocol)
	}
	if b, err = z.fill(greetingBytes); err != nil {
		return nil, err
	} else if mechanism := bytes.TrimRight(b[12:32], "\x00"); string(mechanism) != "NULL" {
		return nil, fmt.Errorf("%w: it wants the security mechanism %q", ErrProtocol, mechanism)
	}
	z.from += greetingBytes
	if err := z.command("\x05READY\x0bSocket-Type\x00\x00\x00" + string(rune(len(ours))) + ours); err != nil {
		return nil, err
	}
	flags, err := z.frame()
	if err != nil {
		return nil, err
	}
	if b, err = z.Peek(); err != nil {
		return nil, err
	}
	b, ready := bytes.CutPrefix(b, []byte("\x05READY"))
	if flags&flagCommand == 0 || !ready {
		return nil, fmt.Errorf("%w: it refused the handshake", ErrProtocol)
	}
	if kind := socketType(b); kind != theirs && kind != "X"+theirs {
		return nil, fmt.Errorf("%w: its socket is of type %.16q, not %s", ErrProtocol, kind, theirs)
	}
	return z, c.SetDeadline(time.Time{})
}

func socketType(properties []byte) string {
	for b := properties; len(b) > 0 && len(b) >= 5+int(b[0]); {
		name, rest := b[1:][:b[0]], b[5+int(b[0]):]
		size := binary.BigEndian.Uint32(b[1+len(name):])
		if uint64(size) > uint64(len(rest)) {
			break
		}
		if bytes.EqualFold(name, []byte("Socket-Type")) {
			return string(rest[:size])
		}
		b = rest[size:]
	}
	return ""
}

func (z *Conn) command(body string) error {
	_, err := z.Write(append([]byte{flagCommand, byte(len(body))}, body...))
	return err
}

// AppendPart appends what goes before a part of size bytes.
func AppendPart(b []byte, size int, more bool) []byte {
	var flags byte
	if more {
		flags = flagMore
	}
	if size < 256 {
		return append(b, flags, byte(size))
	}
	return binary.BigEndian.AppendUint64(append(b, flags|flagLong), uint64(size))
}

// fill returns the next n bytes and leaves them unread.
func (z *Conn) fill(n int) ([]byte, error) {
	for z.to-z.from < n {
		z.from, z.to = 0, copy(z.buf, z.buf[z.from:z.to])
		got, err := z.Read(z.buf[z.to : n+readAhead])
		if z.to += got; got == 0 && err != nil {
			return nil, err
		}
	}
	return z.buf[z.from:][:n], nil
}

// Skip passes what is left of the current part.
func (z *Conn) Skip() error {
	for z.left > 0 {
		n := min(z.left, MaxPeek)
		if _, err := z.fill(n); err != nil {
			return err
		}
		z.from, z.left = z.from+n, z.left-n
	}
	return nil
}

// frame starts the next part or command. A command is in the buffer on return.
func (z *Conn) frame() (flags byte, err error) {
	if err := z.Skip(); err != nil {
		return 0, err
	}
	b, err := z.fill(2)
	if err != nil {
		return 0, err
	}
	flags, size := b[0], uint64(b[1])
	if flags&flagLong != 0 {
		if b, err = z.fill(9); err != nil {
			return 0, err
		}
		size = binary.BigEndian.Uint64(b[1:])
	}
	switch isCommand := flags&flagCommand != 0; {
	case flags >= 2*flagCommand:
		return 0, fmt.Errorf("%w: a part has the flags %#x", ErrProtocol, flags)
	case size > MaxPart:
		return 0, tooLarge(size, MaxPart)
	case isCommand && size > MaxPeek:
		return 0, tooLarge(size, MaxPeek)
	case isCommand:
		if _, err := z.fill(len(b) + int(size)); err != nil {
			return 0, err
		}
	}
	z.from, z.left = z.from+len(b), int(size)
	return flags, nil
}

func tooLarge(size uint64, most int) error {
	return fmt.Errorf("%w: it sends a part of %d bytes, and the most is %d", ErrProtocol, size, most)
}

// Next passes the rest of the current part, and starts the next. More says that its message goes on after it.
func (z *Conn) Next() (size int, more bool, err error) {
	for {
		flags, err := z.frame()
		if err != nil || flags&flagCommand == 0 {
			return z.left, flags&flagMore != 0, err
		}
		const ping, mostContext = "\x04PING", 16
		if b := z.buf[z.from:][:z.left]; bytes.HasPrefix(b, []byte(ping)) && len(b) >= len(ping)+2 {
			b = b[len(ping)+2:]
			if err := z.command("\x04PONG" + string(b[:min(len(b), mostContext)])); err != nil {
				return 0, false, err
			}
		}
	}
}

// Peek returns the rest of the current part and leaves it unread. It is valid until the next call.
func (z *Conn) Peek() ([]byte, error) {
	if z.left > MaxPeek {
		return nil, tooLarge(uint64(z.left), MaxPeek)
	}
	return z.fill(z.left)
}

// ReadPart reads the rest of the current part into the end of dst, which has the part's whole size.
func (z *Conn) ReadPart(dst []byte) error {
	n := copy(dst[len(dst)-z.left:], z.buf[z.from:z.to])
	z.from, z.left = z.from+n, z.left-n
	for z.left > 0 {
		n, err := z.Read(dst[len(dst)-z.left:])
		if z.left -= n; n == 0 && err != nil {
			return err
		}
	}
	return nil
}
