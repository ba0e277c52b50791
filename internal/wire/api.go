package wire

import (
	"errors"
	"io"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

// Message is a parsed tree, for one goroutine.
type Message struct {
	Root any
	// Set these before decoding. Without Dir, binref is refused; without IPC, cuda_ipc is.
	Dir *Dir
	IPC bool
	// Consume makes Release remove the files that were read, as a client does with its results.
	Consume bool
}

// Parse reads one JSON value and the end of r. Size is its length, or -1. A fault of the text is an *Error, whose
// Loc is the byte offset; an error of r comes back wrapped.
func (c *Codec) Parse(r io.Reader, size int64) (*Message, error) { return nil, errors.ErrUnsupported }

// Array decodes a value of the tree: an envelope, a number or a nested list. The elements are cast to want, unless
// that is 0. The array is in pooled host memory or, for cuda_ipc, where the sender has it. The caller releases it.
func (m *Message) Array(v any, want frame.DType) (frame.Array, error) {
	return frame.Array{}, errors.ErrUnsupported
}

// Release gives up what Parse took. Decoded arrays stay valid.
func (m *Message) Release() {}

// Describe returns the type and shape that an object names, as an abstract array, and its encoding: "" if it has no data.
func Describe(v any) (frame.Array, Encoding, error) { return frame.Array{}, "", errors.ErrUnsupported }

// Castable reports whether the protocol lets one type stand for another.
func Castable(from, to frame.DType) bool { return from == to }

// Cast returns a with elements of type want: a itself with one more reference, or a pooled copy.
func (c *Codec) Cast(a frame.Array, want frame.DType) (frame.Array, error) {
	return frame.Array{}, errors.ErrUnsupported
}

// Format says how the arrays of a message are written.
type Format struct {
	Encoding Encoding // JSON, Base64 or Binref; empty is Base64
	LZ4      bool     // for Base64 and Binref
	IPC      bool     // arrays on a GPU go as cuda_ipc
	Dir      *Dir     // for Binref
	// RunID puts the file in the folder "run_" + RunID.
	RunID string
	// Reuse is for a client's inputs: the file is written again once the body has been released.
	Reuse bool
}

// Body is a message that is ready to be sent.
type Body struct{}

// Encode prepares a tree. Its arrays must be complete, or carry a ready event; the body holds references of its
// own. An abstract array becomes its shape and type alone. Values of other types go through encoding/json.
func (c *Codec) Encode(tree any, f Format) (*Body, error) { return nil, errors.ErrUnsupported }

// Len returns the size in bytes, or -1 if a large array is written as JSON.
func (b *Body) Len() int64 { return 0 }

// WriteTo writes the message in large pieces.
func (b *Body) WriteTo(w io.Writer) (int64, error) { return 0, errors.ErrUnsupported }

// Reader returns the message from its start. It fails, safely, once the body is released.
func (b *Body) Reader() io.ReadCloser { return nil }

// Shares reports whether the message names GPU memory.
func (b *Body) Shares() bool { return false }

// Release gives up the arrays and files. A client calls it when the reply has arrived.
func (b *Body) Release() {}

// DirOptions bound the files that were written and that their reader has not removed. Zero means the default.
type DirOptions struct {
	MaxAge   time.Duration // 1 h
	MaxBytes int64         // 4 GiB
}

// Dir is a directory of binref files, which no name can leave.
type Dir struct{}

// OpenDir opens a directory that exists.
func OpenDir(path string, o DirOptions) (*Dir, error) { return nil, errors.ErrUnsupported }

// Close removes the files kept for reuse. The directory may be nil.
func (d *Dir) Close() error { return nil }

// CheckRunID returns an *Error if id cannot be part of a folder's name.
func CheckRunID(id string) error { return errors.ErrUnsupported }

// The headers of GPU exports.
const (
	ExportsHeader = "Tesseract-Exports"
	DoneHeader    = "Tesseract-Exports-Done"
)

// Holder is who a reply's GPU memory is kept for.
type Holder int

// The holders.
const (
	Acknowledging Holder = iota // a client that sent DoneHeader, even empty: until it names the id
	Silent                      // any other client: until ReleaseSilent
	Check                       // the transport check, which may never be acknowledged: the last 16
)

// ErrExportsFull is a reply that cannot be kept. Send its arrays through the host instead.
var ErrExportsFull = errors.New("too many GPU results are not yet acknowledged")

// ExportOptions bound the table. Zero means the default.
type ExportOptions struct {
	MaxCount int           // 1024
	MaxBytes int64         // 16 GiB
	MaxAge   time.Duration // 300 s
}

// Exports keeps the GPU memory of a server's replies while clients read it.
type Exports struct{}

// NewExports returns an empty table.
func NewExports(o ExportOptions) *Exports { return nil }

// Hold takes references of its own to the GPU memory that b names, and returns the value for ExportsHeader.
func (e *Exports) Hold(b *Body, h Holder) (string, error) { return "", errors.ErrUnsupported }

// Done releases the ids in the values of DoneHeader. Call it first, for a request to any route.
func (e *Exports) Done(values ...string) {}

// ReleaseSilent is for the start of a compute request without DoneHeader.
func (e *Exports) ReleaseSilent() {}

// Held returns how much is kept.
func (e *Exports) Held() (count int, bytes int64) { return 0, 0 }

// Close releases everything.
func (e *Exports) Close() {}

type mappings struct{}

func newMappings(func(device.Handle) (*device.Buffer, error), int64, time.Duration) *mappings {
	return nil
}
func (*mappings) close() {}
