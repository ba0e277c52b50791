package wire

import (
	"bytes"

	"github.com/segmentio/asm/base64"

	"github.com/photonflow/photonflow/device"
)

const (
	shortString = 1 << 10 // a buffer that ends within this many characters stays a string
	maxBlobs    = 4096    // later buffers stay strings too, since each blob takes a pinned page at least
	overshoot   = 32      // the vector decoder may write this far beyond its result
)

// A blob is a long buffer, decoded as base64 while it arrives, before its encoding may be known. Its text is
// always the first n bytes, encoded, and then rest.
type blob struct {
	buf   *device.Buffer
	n     int
	rest  []byte
	stuck bool // rest is not base64
	size  int  // n, and the bytes of the last group
}

// blob parses the string that is the buffer of an envelope.
func (p *parser) blob(envelope map[string]any) (any, error) {
	if p.need(shortString); len(p.msg.buffers) >= maxBlobs || bytes.IndexByte(p.buf[1:min(len(p.buf), shortString)], '"') >= 0 {
		return p.string()
	}
	// A shape that came first saves growing the buffer, if the rest of the body could bear it out.
	first := 0
	if a, err := describe(envelope); err == nil && a.Size() <= p.opts.MaxElements {
		if n := min(int64(a.ByteSize()), p.room()); p.promised+n <= p.opts.MaxBody {
			first, p.promised = int(n), p.promised+n
		}
	}
	b := new(blob)
	err := p.reserve(b, first)
	if err == nil {
		err = p.runs(func(run []byte, escaped bool) error { return p.feed(b, run, escaped) })
	}
	if b.buf != nil {
		p.msg.buffers = append(p.msg.buffers, b.buf)
	}
	if err != nil {
		return nil, err
	}
	if !b.stuck && len(b.rest) == 4 {
		if n, err := base64.StdEncoding.Decode(b.buf.Bytes()[b.n:], b.rest); err == nil && n > 0 {
			b.size = b.n + n
			return b, nil
		}
	}
	return p.restore(b)
}

// room is the most that the rest of the body can decode to.
func (p *parser) room() int64 { return max(0, p.size-p.read+int64(len(p.buf))) / 4 * 3 }

// reserve makes room for n more bytes, and for the last group.
func (p *parser) reserve(b *blob, n int) error {
	if b.buf != nil && b.n+n+overshoot <= b.buf.Len() {
		return nil
	}
	buf, err := p.msg.codec.host.get(b.n + max(n, int(min(int64(b.n), p.room()))) + 2*overshoot)
	if err != nil {
		return err
	}
	if b.buf != nil {
		copy(buf.Bytes(), b.buf.Bytes()[:b.n])
		b.buf.Release()
	}
	b.buf = buf
	return nil
}

// feed decodes a run, but keeps back the last group, which alone may be padded.
func (p *parser) feed(b *blob, run []byte, escaped bool) (err error) {
	if !b.stuck && len(b.rest) > 0 && len(b.rest)+len(run) > 4 {
		fill := 4 - len(b.rest)
		if b.rest, err = p.appendText(b.rest, run[:fill], escaped); err != nil {
			return err
		}
		if run, err = run[fill:], p.groups(b, b.rest); err != nil {
			return err
		}
		if !b.stuck {
			b.rest = b.rest[:0]
		}
	}
	if whole := (len(run) - 1) &^ 3; !b.stuck && whole > 0 {
		if err := p.groups(b, run[:whole]); err != nil {
			return err
		}
		if !b.stuck {
			run = run[whole:]
		}
	}
	b.rest, err = p.appendText(b.rest, run, escaped)
	return err
}

func (p *parser) groups(b *blob, text []byte) error {
	want := len(text) / 4 * 3
	if err := p.reserve(b, want); err != nil {
		return err
	}
	// The count also shows padding, and the line breaks that the decoder skips.
	n, err := base64.StdEncoding.Decode(b.buf.Bytes()[b.n:], text)
	if b.stuck = err != nil || n != want; !b.stuck {
		b.n += n
	}
	return nil
}

// restore returns the text of a blob that is not the base64 of an array after all.
func (p *parser) restore(b *blob) (string, error) {
	n := b.n / 3 * 4
	if err := p.checkText(n+len(b.rest), false); err != nil {
		return "", err
	}
	text := make([]byte, n, n+len(b.rest))
	base64.StdEncoding.Encode(text, b.buf.Bytes()[:b.n])
	return p.finishText(append(text, b.rest...))
}

// unbase64 returns the bytes of a buffer, with a reference for the caller.
func (c *Codec) unbase64(buffer any) (*device.Buffer, error) {
	if b, ok := buffer.(*blob); ok {
		return b.buf.Slice(0, b.size, nil)
	}
	s, ok := buffer.(string)
	if !ok {
		return nil, At(fault("string_type", "Input should be a valid string"), "data", string(Base64), "buffer")
	}
	buf, err := c.host.get(len(s)/4*3 + overshoot)
	if err != nil {
		return nil, err
	}
	defer buf.Release()
	n, err := base64.StdEncoding.Decode(buf.Bytes(), []byte(s))
	if err != nil || base64.StdEncoding.EncodedLen(n) != len(s) {
		return nil, undecodable(Base64, "it is not padded, standard base64")
	}
	return buf.Slice(0, n, nil)
}
