package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/pierrec/lz4/v4"

	"github.com/photonflow/photonflow/frame"
)

// Describe returns the type and shape that an object names, as an abstract array, and its encoding: "" if it has
// no data.
func Describe(v any) (frame.Array, Encoding, error) {
	e, err := readEnvelope(v)
	return e.Array, e.encoding, err
}

type envelope struct {
	frame.Array // abstract
	encoding    Encoding
	buffer      any
	lz4         bool
}

func missing(loc ...any) error { return At(fault("missing", "Field required"), loc...) }

func onlyKeys(object map[string]any, keys ...string) error {
	var extra []string
	for key := range object {
		if !slices.Contains(keys, key) {
			extra = append(extra, key)
		}
	}
	if extra == nil {
		return nil
	}
	return At(fault("extra_forbidden", "Extra inputs are not permitted"), slices.Min(extra))
}

func describe(object map[string]any) (a frame.Array, err error) {
	for _, key := range [...]string{"shape", "dtype"} {
		if _, ok := object[key]; !ok {
			return a, missing(key)
		}
	}
	list, ok := object["shape"].([]any)
	if !ok {
		return a, At(fault("tuple_type", "Input should be a valid tuple"), "shape")
	}
	if len(list) > frame.MaxRank {
		return a, At(fault(TooLarge, "%d dimensions, and the most is %d", len(list), frame.MaxRank), "shape")
	}
	shape := make([]int, len(list))
	for i, v := range list {
		n, _ := v.(json.Number)
		if shape[i], err = strconv.Atoi(string(n)); err != nil {
			return a, At(fault("int_type", "Input should be a valid integer"), "shape", i)
		}
		if shape[i] < 0 {
			return a, At(fault("greater_than_equal", "Input should be greater than or equal to 0"), "shape", i)
		}
	}
	name, _ := object["dtype"].(string)
	dtype, err := frame.ParseDType(name)
	if err != nil || dtype == frame.BFloat16 {
		return a, At(fault("literal_error", "Input should be bool, int8 to int64, uint8 to uint64, float16 to float64, complex64 or complex128"), "dtype")
	}
	if a, err = frame.Abstract(dtype, shape...); err != nil {
		return a, At(fault(TooLarge, "%v", err), "shape")
	}
	return a, nil
}

func readEnvelope(v any) (e envelope, err error) {
	object, ok := v.(map[string]any)
	if !ok {
		return e, fault("model_type", "Input should be an object with a shape and a dtype")
	}
	if e.Array, err = describe(object); err != nil {
		return e, err
	}
	if kind, ok := object["object_type"]; ok && kind != "array" {
		return e, At(fault("literal_error", "Input should be 'array'"), "object_type")
	}
	v, ok = object["data"]
	if err := onlyKeys(object, "object_type", "shape", "dtype", "data"); err != nil || !ok {
		return e, err
	}
	data, ok := v.(map[string]any)
	if !ok {
		return e, At(fault("model_attributes_type", "Input should be an object with an encoding and a buffer"), "data")
	}
	name, _ := data["encoding"].(string)
	if e.encoding = Encoding(name); !slices.Contains([]Encoding{JSON, Base64, Binref, CUDAIPC}, e.encoding) {
		return e, At(fault("union_tag_invalid", "The encoding should be 'json', 'base64', 'binref' or 'cuda_ipc'"), "data")
	}
	if e.buffer, ok = data["buffer"]; !ok {
		return e, missing("data", name, "buffer")
	}
	if _, ok := e.buffer.(string); !ok && (e.encoding == Binref || e.encoding == CUDAIPC) {
		return e, At(fault("string_type", "Input should be a valid string"), "data", name, "buffer")
	}
	e.lz4 = data["compression"] == "lz4" && (e.encoding == Base64 || e.encoding == Binref)
	if !e.lz4 && data["compression"] != nil {
		return e, At(fault("literal_error", "Input should be null, or 'lz4' for base64 and binref"), "data", name, "compression")
	}
	return e, At(onlyKeys(data, "encoding", "buffer", "compression"), "data", name)
}

func tooManyElements(limit int) error {
	return fault(TooLarge, "the arrays have more than %d elements", limit)
}

// admit charges an array to the limits of the message, before any memory is taken for it.
func (m *Message) admit(a frame.Array, want frame.DType) error {
	o := &m.codec.opts
	if a.Size() > o.MaxElements-m.elements {
		return tooManyElements(o.MaxElements)
	}
	size := int64(max(a.DType().Size(), want.Size()))
	if int64(a.Size()) > (o.MaxBody-m.bytes)/size {
		return fault(TooLarge, "the arrays have more than %d bytes", o.MaxBody)
	}
	m.elements, m.bytes = m.elements+a.Size(), m.bytes+int64(a.Size())*size
	return nil
}

// Array decodes a value of the tree: an envelope, a number or a nested list. The elements are cast to want, unless
// that is 0. The array is in pooled host memory or, for cuda_ipc, where the sender has it. The caller releases it.
func (m *Message) Array(v any, want frame.DType) (frame.Array, error) {
	if _, ok := v.(map[string]any); !ok {
		return m.bare(v, want)
	}
	e, err := readEnvelope(v)
	switch {
	case err != nil:
	case e.encoding == "":
		err = missing("data")
	case want != 0 && !Castable(e.DType(), want):
		err = At(fault("literal_error", "Input should be a dtype that can be cast to '%v', not '%v'", want, e.DType()), "dtype")
	case want != 0 && want != e.DType() && e.encoding == CUDAIPC:
		err = fault("array_dtype_mismatch", "Array dtype '%v' does not match expected dtype '%v' (cuda_ipc is not cast)", e.DType(), want)
	default:
		err = m.admit(e.Array, want)
	}
	if err != nil {
		return frame.Array{}, err
	}
	var a frame.Array
	switch e.encoding {
	case JSON:
		a, err = m.fromJSON(e)
	case Base64:
		a, err = m.fromBase64(e)
	case Binref:
		a, err = m.fromFile(e)
	case CUDAIPC:
		return m.fromGPU(e)
	}
	if err != nil {
		return frame.Array{}, err
	}
	defer a.Release()
	if a.DType() == frame.Bool { // NumPy takes any byte but 0 for true, and Go only 1
		for b, i := a.Bytes(), 0; i < len(b); i++ {
			b[i] = min(b[i], 1)
		}
	}
	return m.codec.Cast(a, want)
}

func (m *Message) bare(v any, want frame.DType) (frame.Array, error) {
	var l literals
	l.walk(v, 0)
	a, problem := l.array()
	if l.spelled {
		problem = notNumbers
	}
	if problem != "" {
		return frame.Array{}, fault("array_non_numeric", "Could not parse value as a numeric array (%s)", problem)
	}
	if want = cmp.Or(want, l.kind, frame.Float64); l.kind != 0 && !Castable(l.kind, want) {
		return frame.Array{}, notCastable(l.kind, want)
	}
	if err := m.admit(a, want); err != nil {
		return frame.Array{}, err
	}
	return m.codec.convert(a, want)
}

func (m *Message) fromJSON(e envelope) (frame.Array, error) {
	l, ok := e.buffer.(*literals)
	if !ok {
		l = new(literals)
		l.walk(e.buffer, 0)
	}
	a, problem := l.array()
	switch {
	case problem != "":
		return a, undecodable(JSON, "%s", problem)
	case a.Size() != e.Size():
		return a, undecodable(JSON, "%d values do not make the shape %v", a.Size(), e.Shape())
	case isComplex(a.DType()) && !isComplex(e.DType()):
		return a, undecodable(JSON, "complex values are not %v", e.DType())
	}
	a, err := a.Reshape(e.Shape()...)
	if err != nil {
		return a, undecodable(JSON, "%v", err)
	}
	return m.codec.convert(a, e.DType())
}

func (m *Message) fromBase64(e envelope) (frame.Array, error) {
	buf, err := m.codec.unbase64(e.buffer)
	if err != nil {
		return frame.Array{}, err
	}
	if !e.lz4 && buf.Len() == e.ByteSize() {
		return over(buf, e.DType(), e.Shape())
	}
	defer buf.Release()
	if !e.lz4 {
		return frame.Array{}, undecodable(Base64, "it has %d bytes, and %v needs %d", buf.Len(), e.Array, e.ByteSize())
	}
	return m.codec.expand(e, bytes.NewReader(buf.Bytes()), int64(buf.Len()))
}

// expand reads an lz4 frame of n bytes, and stops at the size of the array.
func (c *Codec) expand(e envelope, r io.Reader, n int64) (frame.Array, error) {
	const bestRatio = 255 // a byte of a match's length stands for no more
	if n == 0 || int64(e.ByteSize())/bestRatio > n {
		return frame.Array{}, undecodable(e.encoding, "%d bytes of lz4 cannot hold %v", n, e.Array)
	}
	a, err := c.host.array(e.DType(), e.Shape())
	if err != nil {
		return a, err
	}
	z := lz4.NewReader(r)
	defer z.Reset(nil) // returns its buffers
	if _, err = io.ReadFull(z, a.Bytes()); err == nil {
		var more int
		if more, err = z.Read(make([]byte, 1)); more > 0 {
			err = fmt.Errorf("it holds more than the %d bytes of %v", e.ByteSize(), e.Array)
		} else if errors.Is(err, io.EOF) {
			return a, nil
		}
	}
	a.Release()
	return frame.Array{}, undecodable(e.encoding, "lz4: %v", err)
}
