package wire

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/pierrec/lz4/v4"
	"github.com/segmentio/asm/base64"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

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

// Arrays up to this many bytes become text at once; larger ones while they are sent.
const inline = 16 << 10

type encoder struct {
	*Codec
	Format
	body *Body
	text []byte // since the last part
	file *outFile
}

// Encode prepares a tree. Its arrays must be complete, or carry a ready event; the body holds references of its
// own. An abstract array becomes its shape and type alone. Values of other types go through encoding/json.
func (c *Codec) Encode(tree any, f Format) (*Body, error) {
	f.Encoding = cmp.Or(f.Encoding, Base64)
	e := &encoder{Codec: c, Format: f, body: new(Body), text: make([]byte, 0, 512)}
	err := e.value(tree, 0)
	if e.file != nil {
		if err == nil && f.Reuse {
			e.body.file = e.file
		} else {
			err = e.file.finish(err)
		}
	}
	if err != nil {
		e.body.Release()
		return nil, err
	}
	e.flush()
	return e.body, nil
}

func (e *encoder) add(s string) { e.text = append(e.text, s...) }

func (e *encoder) flush() {
	e.body.parts, e.text = append(e.body.parts, part{data: e.text}), nil
}

func (e *encoder) value(v any, depth int) error {
	if depth > e.opts.MaxDepth {
		return fmt.Errorf("the message is nested more than %d deep", e.opts.MaxDepth)
	}
	switch v := v.(type) {
	case frame.Array:
		return e.array(v)
	case map[string]any:
		return writeObject(e, v, depth)
	case map[string]frame.Array:
		return writeObject(e, v, depth)
	case []any:
		return writeList(e, v, depth)
	case []frame.Array:
		return writeList(e, v, depth)
	}
	text, err := json.Marshal(v)
	e.text = append(e.text, text...)
	return err
}

func (e *encoder) quote(s string) {
	text, _ := json.Marshal(s) // a string cannot fail
	e.text = append(e.text, text...)
}

func writeObject[T any](e *encoder, object map[string]T, depth int) error {
	e.add("{")
	for i, key := range slices.Sorted(maps.Keys(object)) {
		if i > 0 {
			e.add(",")
		}
		e.quote(key)
		e.add(":")
		if err := e.value(object[key], depth+1); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	e.add("}")
	return nil
}

func writeList[T any](e *encoder, list []T, depth int) error {
	e.add("[")
	for i, item := range list {
		if i > 0 {
			e.add(",")
		}
		if err := e.value(item, depth+1); err != nil {
			return fmt.Errorf("[%d]: %w", i, err)
		}
	}
	e.add("]")
	return nil
}

func (e *encoder) array(a frame.Array) (err error) {
	abstract := a.Buffer() == nil && a.DType() != 0
	switch {
	case !abstract && a.Err() != nil:
		return a.Err()
	case a.DType() == frame.BFloat16:
		return errors.New("the protocol has no bfloat16")
	case abstract:
		e.add(`{"shape":[`)
	default:
		e.add(`{"object_type":"array","shape":[`)
	}
	for i, n := range a.Shape() {
		if i > 0 {
			e.add(",")
		}
		e.text = strconv.AppendInt(e.text, int64(n), 10)
	}
	if e.add(`],"dtype":"` + a.DType().String() + `"`); abstract {
		e.add("}")
		return nil
	}
	if err := a.Buffer().Ready().Wait(context.Background()); err != nil {
		return err
	}
	if e.IPC && a.OnGPU() {
		e.add(`,"data":{"encoding":"cuda_ipc","buffer":`)
		err = e.export(a)
	} else {
		e.add(`,"data":{"encoding":"` + string(e.Encoding) + `",`)
		err = e.hostArray(a)
	}
	e.add("}}")
	return err
}

func (e *encoder) hostArray(a frame.Array) error {
	a, err := e.ToHost(a)
	if err != nil {
		return err
	}
	e.body.held = append(e.body.held, a.Buffer())
	data, compressed := a.Bytes(), e.LZ4 && e.Encoding != JSON
	if compressed {
		if data, err = e.compress(data); err != nil {
			return err
		}
		e.add(`"compression":"lz4",`)
	}
	e.add(`"buffer":`)
	switch e.Encoding {
	case JSON:
		e.asJSON(a)
	case Base64:
		e.asBase64(data)
	case Binref:
		return e.asFile(data, compressed)
	default:
		return fmt.Errorf("%q is not an encoding of host arrays", e.Encoding)
	}
	return nil
}

func (e *encoder) asJSON(a frame.Array) {
	p := printer{a: a}
	if p.leaves()*a.DType().Size() <= inline {
		e.text = p.append(e.text, math.MaxInt)
		return
	}
	e.flush()
	e.body.parts = append(e.body.parts, part{encoding: JSON, array: a})
}

func (e *encoder) asBase64(data []byte) {
	if e.add(`"`); len(data) <= inline {
		at, n := len(e.text), base64.StdEncoding.EncodedLen(len(data))
		e.text = slices.Grow(e.text, n+64)[:at+n]
		base64.StdEncoding.Encode(e.text[at:], data)
	} else {
		e.flush()
		e.body.parts = append(e.body.parts, part{encoding: Base64, data: data})
	}
	e.add(`"`)
}

func (e *encoder) asFile(data []byte, compressed bool) (err error) {
	if e.file == nil {
		if e.Dir == nil {
			return errors.New("binref needs a directory")
		}
		if e.file, err = e.Dir.create(e.RunID, e.Reuse); err != nil {
			return err
		}
	}
	offset, err := e.file.append(data)
	name := e.file.name + ":" + strconv.FormatInt(offset, 10)
	if compressed {
		name += ":" + strconv.Itoa(len(data))
	}
	e.quote(name)
	return err
}

// compress returns one lz4 frame, in memory that the body holds.
func (e *encoder) compress(data []byte) ([]byte, error) {
	buf, err := e.host.get(len(data) + len(data)>>10 + 64) // a block that does not shrink is stored as it is
	if err != nil {
		return nil, err
	}
	e.body.held = append(e.body.held, buf)
	out := bytes.NewBuffer(buf.Bytes()[:0])
	z := lz4.NewWriter(out)
	if err := z.Apply(lz4.BlockSizeOption(lz4.Block256Kb), lz4.ChecksumOption(false)); err != nil {
		return nil, err
	}
	_, err = z.Write(data)
	err = errors.Join(err, z.Close())
	return out.Bytes(), err
}

func release(buffers []*device.Buffer) {
	for _, b := range buffers {
		b.Release()
	}
}
