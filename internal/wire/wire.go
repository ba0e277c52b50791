// Package wire reads and writes the messages of the Tesseract protocol, for a server and a client alike. It knows
// the four encodings of an array, and no schema.
//
// A message is a tree of map[string]any, []any, json.Number, string, bool and nil. In a tree that was parsed, an
// array is still its envelope, a number or a list, until Message.Array decodes it; the buffer of an envelope is
// opaque. In a tree to be written it is a frame.Array.
package wire

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

// Encoding is how the elements of an array travel.
type Encoding string

// The encodings, by their names in an envelope.
const (
	JSON    Encoding = "json"
	Base64  Encoding = "base64"
	Binref  Encoding = "binref"
	CUDAIPC Encoding = "cuda_ipc"
)

// Options are the limits of a codec. Zero means the default.
type Options struct {
	MaxBody     int64 // bytes in a message, and in all the arrays decoded from it: 4 GiB
	MaxElements int   // in all the arrays of a message, which bounds what lz4 may expand to as well: 2^29
	MaxDepth    int   // of nested objects and lists: 100
	MaxValues   int   // in a message, outside the buffers of envelopes: 2^22

	MaxMapped  int64         // bytes of other processes' GPU memory that stay mapped between messages: 4 GiB
	MappedIdle time.Duration // how long a mapping stays when it is not used: 10 s
}

// gpuBlock is the least that a shared array takes. The driver packs smaller allocations into one block, which a
// handle would lay open as a whole.
const gpuBlock = 2 << 20

// Codec holds what messages share: limits, pools of memory and mappings. It may be used from any goroutine.
type Codec struct {
	dev          *device.Device
	opts         Options
	host, memory *pool // the same one on the CPU
	mappings     *mappings
}

// NewCodec returns a codec for dev, which must stay open as long. Only a GPU can take cuda_ipc.
func NewCodec(dev *device.Device, o Options) *Codec {
	o.MaxBody = cmp.Or(o.MaxBody, 4<<30)
	o.MaxElements = cmp.Or(o.MaxElements, 1<<29)
	o.MaxDepth = cmp.Or(o.MaxDepth, 100)
	o.MaxValues = cmp.Or(o.MaxValues, 1<<22)
	o.MaxMapped = cmp.Or(o.MaxMapped, 4<<30)
	o.MappedIdle = cmp.Or(o.MappedIdle, 10*time.Second)
	c := &Codec{dev: dev, opts: o, host: newPool(dev.AllocHost, 4<<10)}
	c.memory, c.mappings = c.host, newMappings(dev.OpenShared, o.MaxMapped, o.MappedIdle)
	if dev.IsGPU() {
		c.memory = newPool(dev.Alloc, gpuBlock)
	}
	return c
}

// Close frees the pools and the mappings. Arrays stay valid until their own release.
func (c *Codec) Close() {
	c.mappings.close()
	c.memory.close()
	c.host.close()
}

// New lends an array in the device's memory, with undefined contents, until its release. No work on it may still
// be queued by then.
func (c *Codec) New(dtype frame.DType, shape ...int) (frame.Array, error) {
	return c.memory.array(dtype, shape)
}

// NewHost is New for host memory, which is pinned if the device is a GPU.
func (c *Codec) NewHost(dtype frame.DType, shape ...int) (frame.Array, error) {
	return c.host.array(dtype, shape)
}

// ToDevice returns a in the device's memory: a itself with one more reference, or a pooled copy. The copy is
// queued on stream, and a must be kept until it is done; with a nil stream it is complete on return.
func (c *Codec) ToDevice(a frame.Array, stream *device.Stream) (frame.Array, error) {
	if a.Err() != nil || a.OnGPU() == c.dev.IsGPU() {
		return a, a.Retain()
	}
	return c.memory.clone(a, stream)
}

// ToHost returns a in host memory: a itself with one more reference, or a pooled copy.
func (c *Codec) ToHost(a frame.Array) (frame.Array, error) {
	if !a.OnGPU() {
		return a, a.Retain()
	}
	return c.host.clone(a, nil)
}

// Error is a fault of the message, in the form of an item of a stock 422 reply. Any other error of this package
// is a fault of the connection or of this machine.
type Error struct {
	Type string `json:"type"`
	Loc  []any  `json:"loc"` // keys and indices, from the value that was given
	Msg  string `json:"msg"`
}

// TooLarge is the Type of an Error for a message beyond a limit.
const TooLarge = "too_long"

func (e *Error) Error() string {
	if len(e.Loc) == 0 {
		return e.Msg
	}
	parts := make([]string, len(e.Loc))
	for i, p := range e.Loc {
		parts[i] = fmt.Sprint(p)
	}
	return strings.Join(parts, ".") + ": " + e.Msg
}

// At puts loc before the place of an *Error. It returns any other error as it is.
func At(err error, loc ...any) error {
	if e, ok := errors.AsType[*Error](err); ok {
		return &Error{e.Type, slices.Concat(loc, e.Loc), e.Msg}
	}
	return err
}

func fault(kind, format string, args ...any) error {
	return &Error{kind, []any{}, fmt.Sprintf(format, args...)}
}

func undecodable(e Encoding, format string, args ...any) error {
	return fault("array_decode_error", "Failed to decode array buffer (%s encoding): %s", e, fmt.Sprintf(format, args...))
}
