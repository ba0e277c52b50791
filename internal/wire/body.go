package wire

import (
	"errors"
	"io"
	"sync"

	"github.com/segmentio/asm/base64"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

// Body is a message that is ready to be sent.
type Body struct {
	parts  []part
	shared []*device.Buffer // GPU memory that the text names
	held   []*device.Buffer // host memory that the parts read
	file   *outFile         // on loan

	// An HTTP transport may still be reading when an early reply has ended the call.
	mu       sync.RWMutex
	released bool
}

// A part is finished text, bytes to be sent as base64, or an array to be sent as JSON.
type part struct {
	encoding Encoding
	data     []byte
	array    frame.Array
}

// Len returns the size in bytes, or -1 if a large array is written as JSON.
func (b *Body) Len() (n int64) {
	for _, p := range b.parts {
		switch p.encoding {
		case JSON:
			return -1
		case Base64:
			n += int64(base64.StdEncoding.EncodedLen(len(p.data)))
		default:
			n += int64(len(p.data))
		}
	}
	return n
}

// Memory returns about how many bytes of the host the body keeps until its release.
func (b *Body) Memory() (n int64) {
	for _, p := range b.parts {
		if p.encoding == "" {
			n += int64(len(p.data))
		}
	}
	for _, buf := range b.held {
		n += int64(buf.Len())
	}
	return n
}

// WriteTo writes the message in large pieces.
func (b *Body) WriteTo(w io.Writer) (int64, error) { return (&reader{body: b}).WriteTo(w) }

// Reader returns the message from its start. It fails, safely, once the body is released.
func (b *Body) Reader() io.ReadCloser { return &reader{body: b} }

// Shares reports whether the message names GPU memory.
func (b *Body) Shares() bool { return len(b.shared) > 0 }

// Release gives up the arrays and files. A client calls it when the reply has arrived. The body may be nil.
func (b *Body) Release() {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.released {
		return
	}
	b.released = true
	release(b.shared)
	release(b.held)
	if b.file != nil {
		b.file.recycle()
	}
}

type reader struct {
	body    *Body
	next    int    // part
	text    []byte // ready to go
	data    []byte // still to become base64
	printer *printer
	scratch []byte
}

func (r *reader) Close() error { return nil }

func (r *reader) Read(p []byte) (n int, err error) {
	r.body.mu.RLock()
	defer r.body.mu.RUnlock()
	if r.body.released {
		return 0, errors.New("the message was released while it was being sent")
	}
	for n < len(p) {
		switch {
		case len(r.text) > 0:
			copied := copy(p[n:], r.text)
			n, r.text = n+copied, r.text[copied:]
		case len(r.data) > 0:
			out := p[n:]
			take := min(len(r.data), max(len(out)/4, 1)*3)
			size := base64.StdEncoding.EncodedLen(take)
			if len(out) < size { // a group straddles two reads
				r.text = make([]byte, size)
				out, size = r.text, 0
			}
			base64.StdEncoding.Encode(out, r.data[:take])
			n, r.data = n+size, r.data[take:]
		case r.printer != nil && !r.printer.done():
			r.scratch = r.printer.append(r.scratch[:0], 32<<10)
			r.text = r.scratch
		case r.next == len(r.body.parts):
			return n, io.EOF
		default:
			switch part := r.body.parts[r.next]; part.encoding {
			case JSON:
				r.printer = &printer{a: part.array}
			case Base64:
				r.data = part.data
			default:
				r.text = part.data
			}
			r.next++
		}
	}
	return n, nil
}

func (r *reader) WriteTo(w io.Writer) (int64, error) {
	buf := pieces.Get().(*[piece]byte)
	defer pieces.Put(buf)
	// Hiding the other methods keeps io from choosing a small buffer.
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, buf[:])
}
