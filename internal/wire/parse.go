package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/photonflow/photonflow/device"
)

const (
	piece     = 512 << 10 // bytes in one read or write of a connection
	maxText   = 64 << 20  // bytes in all the keys, strings and numbers of a message, outside its buffers
	maxNumber = 1 << 10   // characters in one number
)

var pieces = sync.Pool{New: func() any { return new([piece]byte) }}

// Message is a parsed tree, for one goroutine.
type Message struct {
	Root any
	// Set these before decoding. Without Dir, binref is refused; without IPC, cuda_ipc is.
	Dir *Dir
	IPC bool
	// Consume makes Release remove the files that were read, as a client does with its results.
	Consume bool

	codec    *Codec
	buffers  []*device.Buffer
	files    map[string]*os.File
	elements int
	bytes    int64
}

// Parse reads one JSON value and the end of r. Size is its length, or -1. A fault of the text is an *Error, whose
// Loc is the byte offset; an error of r comes back wrapped.
func (c *Codec) Parse(r io.Reader, size int64) (*Message, error) {
	if size > c.opts.MaxBody {
		return nil, fault(TooLarge, "the body has %d bytes, and the most is %d", size, c.opts.MaxBody)
	}
	window := pieces.Get().(*[piece]byte)
	defer pieces.Put(window)
	m := &Message{codec: c}
	p := &parser{r: r, window: window[:], size: size, opts: &c.opts, msg: m}
	if size < 0 {
		p.size = c.opts.MaxBody
	}
	if p.need(3) && bytes.HasPrefix(p.buf, []byte("\xef\xbb\xbf")) {
		p.buf = p.buf[3:]
	}
	root, err := p.value(0, nil)
	if err == nil {
		if p.peek(); len(p.buf) > 0 || !errors.Is(p.err, io.EOF) {
			err = p.invalid("the end of the body")
		}
	}
	if err != nil {
		m.Release()
		return nil, err
	}
	m.Root = root
	return m, nil
}

// Release gives up what Parse took. Decoded arrays stay valid. The message may be nil.
func (m *Message) Release() {
	if m == nil {
		return
	}
	for _, b := range m.buffers {
		b.Release()
	}
	for name, f := range m.files {
		m.Dir.consume(name, f)
	}
	m.buffers, m.files = nil, nil
}

type parser struct {
	r           io.Reader
	err         error  // of r, once it has ended
	window, buf []byte // buf is what was read and is not yet parsed
	read, size  int64
	opts        *Options
	msg         *Message
	scratch     []byte

	values, text, leaves int
	promised             int64 // bytes reserved on the word of a shape
}

// need reads until n bytes are at hand, and reports whether they are.
func (p *parser) need(n int) bool { return len(p.buf) >= n || p.fill(n) }

func (p *parser) fill(n int) bool {
	if p.err != nil {
		return false
	}
	have := copy(p.window, p.buf)
	for have < n && p.err == nil {
		var got int
		got, p.err = p.r.Read(p.window[have:])
		have += got
		if p.read += int64(got); p.read > p.opts.MaxBody {
			have, p.err = 0, fault(TooLarge, "the body has more than %d bytes", p.opts.MaxBody)
		}
	}
	p.buf = p.window[:have]
	return have >= n
}

// peek skips white space and returns the next byte, or 0 at the end.
func (p *parser) peek() byte {
	for p.need(1) {
		if c := p.buf[0]; c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
		p.buf = p.buf[1:]
	}
	return 0
}

func (p *parser) accept(c byte) bool {
	if p.peek() != c {
		return false
	}
	p.buf = p.buf[1:]
	return true
}

// invalid explains why something expected is not there.
func (p *parser) invalid(expected string) error {
	if e, ok := errors.AsType[*Error](p.err); ok {
		return e
	}
	if p.err != nil && !errors.Is(p.err, io.EOF) {
		return fmt.Errorf("reading the body: %w", p.err)
	}
	return At(fault("json_invalid", "JSON decode error: expected %s", expected), int(p.read)-len(p.buf))
}

// count charges one value, of n bytes of text.
func (p *parser) count(n int) error {
	if p.values++; p.values > p.opts.MaxValues {
		return fault(TooLarge, "the body has more than %d values; send a large array as an encoded one", p.opts.MaxValues)
	}
	return p.checkText(n, true)
}

func (p *parser) checkText(n int, charge bool) error {
	if p.text+n > maxText {
		return fault(TooLarge, "the body has more than %d bytes of text that is not an array", maxText)
	}
	if charge {
		p.text += n
	}
	return nil
}

// items calls each for every item of the list or object that starts here.
func (p *parser) items(depth int, end byte, each func() error) error {
	if depth >= p.opts.MaxDepth {
		return fault(TooLarge, "the body is nested more than %d deep", p.opts.MaxDepth)
	}
	if p.buf = p.buf[1:]; p.accept(end) {
		return nil
	}
	for {
		if err := each(); err != nil {
			return err
		}
		if p.accept(',') {
			continue
		}
		if p.accept(end) {
			return nil
		}
		return p.invalid("',' or '" + string(end) + "'")
	}
}

// value parses any value. If it is the "data" of an object, envelope is what has been read of that.
func (p *parser) value(depth int, envelope map[string]any) (any, error) {
	if err := p.count(0); err != nil {
		return nil, err
	}
	switch p.peek() {
	case '{':
		return p.object(depth, envelope)
	case '[':
		list := []any{}
		err := p.items(depth, ']', func() error {
			v, err := p.value(depth+1, nil)
			list = append(list, v)
			return err
		})
		return list, err
	case '"':
		return p.string()
	}
	word, err := p.word()
	switch {
	case err != nil || word[0] == 'n':
		return nil, err
	case word[0] == 't' || word[0] == 'f':
		return word[0] == 't', nil
	}
	return json.Number(word), p.checkText(len(word), true)
}

func (p *parser) object(depth int, envelope map[string]any) (any, error) {
	object := map[string]any{}
	err := p.items(depth, '}', func() error {
		if p.peek() != '"' {
			return p.invalid("a key")
		}
		key, err := p.string()
		if err != nil {
			return err
		}
		if !p.accept(':') {
			return p.invalid("':'")
		}
		var v any
		switch buffer := key == "buffer" && envelope != nil; {
		case buffer && p.peek() == '"':
			v, err = p.blob(envelope)
		case buffer && p.peek() == '[':
			l := new(literals)
			v, err = l, p.literals(l, depth+1, 0)
		case key == "data":
			v, err = p.value(depth+1, object)
		default:
			v, err = p.value(depth+1, nil)
		}
		if err != nil {
			return err
		}
		object[key] = v
		return p.count(0)
	})
	if b, ok := object["buffer"].(*blob); ok && err == nil && object["encoding"] != string(Base64) {
		object["buffer"], err = p.restore(b)
	}
	return object, err
}

// word returns the number, true, false or null that starts here. It is valid until the next read.
func (p *parser) word() ([]byte, error) {
	p.need(maxNumber + 1)
	text := p.buf[:min(len(p.buf), maxNumber+1)]
	n := numberLength(text)
	if n == 0 {
		for _, w := range [...]string{"true", "false", "null"} {
			if len(text) >= len(w) && string(text[:len(w)]) == w {
				n = len(w)
			}
		}
	}
	switch {
	case n == 0:
		return nil, p.invalid("a value")
	case n > maxNumber:
		return nil, fault(TooLarge, "a number has more than %d characters", maxNumber)
	}
	p.buf = p.buf[n:]
	return text[:n], nil
}

// numberLength returns the length of the JSON number that s starts with, or 0.
func numberLength(s []byte) int {
	i := 0
	skip := func(a, b byte) bool {
		if i < len(s) && (s[i] == a || s[i] == b) {
			i++
			return true
		}
		return false
	}
	digits := func() bool {
		start := i
		for i < len(s) && s[i]-'0' <= 9 {
			i++
		}
		return i > start
	}
	skip('-', '-')
	if !skip('0', '0') && !digits() || skip('.', '.') && !digits() {
		return 0
	}
	if skip('e', 'E') {
		if skip('+', '-'); !digits() {
			return 0
		}
	}
	return i
}

// runs passes on the string that starts here in pieces, with its escapes undone.
func (p *parser) runs(each func(run []byte, escaped bool) error) error {
	p.buf = p.buf[1:]
	// A search looks only as far ahead as the string has proved to be long.
	for reach := 64; p.need(1); {
		run := p.buf[:min(len(p.buf), reach)]
		for _, stop := range [...]byte{'\\', '"'} {
			if i := bytes.IndexByte(run, stop); i >= 0 {
				run = run[:i]
			}
		}
		var err error
		switch {
		case len(run) > 0:
			err = each(run, false)
			p.buf, reach = p.buf[len(run):], min(2*reach, 16<<10)
		case p.buf[0] == '"':
			p.buf = p.buf[1:]
			return nil
		default:
			if run, err = p.escape(); err == nil {
				err = each(run, true)
			}
		}
		if err != nil {
			return err
		}
	}
	return p.invalid("the end of a string")
}

func (p *parser) string() (string, error) {
	var text []byte
	err := p.runs(func(run []byte, escaped bool) (err error) {
		text, err = p.appendText(text, run, escaped)
		return err
	})
	if err != nil {
		return "", err
	}
	return p.finishText(text)
}

func (p *parser) appendText(text, run []byte, escaped bool) ([]byte, error) {
	for _, c := range run {
		if c < ' ' && !escaped {
			return nil, p.invalid("a string without control characters")
		}
	}
	return append(text, run...), p.checkText(len(text)+len(run), false)
}

func (p *parser) finishText(text []byte) (string, error) {
	if !utf8.Valid(text) {
		return "", p.invalid("UTF-8")
	}
	return string(text), p.checkText(len(text), true)
}

// escape returns the bytes that the escape here stands for.
func (p *parser) escape() ([]byte, error) {
	p.need(len(`\ud800\udc00`))
	r, n := hexEscape(p.buf), 6
	if r < 0 && len(p.buf) >= 2 {
		if i := bytes.IndexByte([]byte(`/"\bfnrt`), p.buf[1]); i >= 0 {
			r, n = rune("/\"\\\b\f\n\r\t"[i]), 2
		}
	}
	if r < 0 {
		return nil, p.invalid("a valid escape")
	}
	if utf16.IsSurrogate(r) {
		if r = utf16.DecodeRune(r, hexEscape(p.buf[n:])); r != utf8.RuneError {
			n += 6
		}
	}
	p.buf, p.scratch = p.buf[n:], utf8.AppendRune(p.scratch[:0], r)
	return p.scratch, nil
}

// hexEscape returns the value of the \uXXXX that s starts with, or -1.
func hexEscape(s []byte) (r rune) {
	if len(s) < 6 || s[0] != '\\' || s[1] != 'u' {
		return -1
	}
	for _, c := range s[2:6] {
		switch {
		case c-'0' <= 9:
			r = r<<4 | rune(c-'0')
		case (c|0x20)-'a' <= 5:
			r = r<<4 | rune((c|0x20)-'a'+10)
		default:
			return -1
		}
	}
	return r
}
