package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
)

// The float32 values 1 and 2, compressed by Python's lz4.frame.
const stockLZ4 = `"BCJNGGhACAAAAAAAAABwCAAAgAAAgD8AAABAAAAAAA==","compression":"lz4"`

func of[T frame.Element](data []T, shape ...int) frame.Array { return must(frame.Of(data, shape...)) }

func equal(a, b frame.Array) bool {
	return a.DType() == b.DType() && slices.Equal(a.Shape(), b.Shape()) && bytes.Equal(a.Bytes(), b.Bytes())
}

func TestKnownArrays(t *testing.T) {
	c, inf := newCodec(t, Options{}), math.Inf(1)
	halves := must(frame.FromBuffer(device.Wrap(raw.Bytes([]uint16{0x3c00, 0x2e66, 0x7bff, 1, 0x6800, 0xfc00})), 0, frame.Float16, 6))
	for text, want := range map[string]frame.Array{
		wrap("[2]", "float32", "base64", `"AACAPwAAAEA="`):               of([]float32{1, 2}, 2),
		wrap("[2]", "float32", "base64", stockLZ4):                       of([]complex128{1, 2}, 2),
		wrap("[2]", "bool", "base64", `"AAI="`):                          of([]int16{0, 1}, 2),
		wrap("[2,1]", "int8", "json", `[-128, 2.0]`):                     of([]float32{-128, 2}, 2, 1),
		wrap("[]", "float64", "json", `"-inf"`):                          of([]float64{-inf}),
		wrap("[0,3]", "uint8", "json", `[]`):                             of([]uint8{}, 0, 3),
		wrap("[3]", "complex64", "json", `[1,"-1e-1+2e+1j","3j"]`):       of([]complex64{1, -0.1 + 20i, 3i}, 3),
		wrap("[6]", "float16", "json", `[1,0.1,65519,6e-8,2049,"-inf"]`): halves,
		`3`:                         of([]float32{3}),
		`[[true,2],[3,255]]`:        of([]uint8{1, 2, 3, 255}, 2, 2),
		`[1,18446744073709551615]`:  of([]uint64{1, math.MaxUint64}, 2),
		`[18446744073709551615,-1]`: of([]float64{1 << 64, -1}, 2),
		`[[],[]]`:                   of([]int32{}, 2, 0),
	} {
		if got, err := decode(c, nil, text, want.DType()); err != nil || !equal(got, want) {
			t.Errorf("%s: got %v %v (%v), want %v", text, got, got.Bytes(), err, want.Bytes())
		}
	}
}

func TestFaults(t *testing.T) {
	c := newCodec(t, Options{})
	const gpu = `"00000000-0000-0000-0000-000000000000::0:0"`
	for _, f := range []struct {
		text     string
		want     frame.DType
		kind, at string
	}{
		{`[1,`, 0, "json_invalid", `[3]`},
		{`[128]`, frame.Int8, "array_value_out_of_range", `[]`},
		{`[-1]`, frame.Uint64, "array_value_out_of_range", `[]`},
		{`[9223372036854775808]`, frame.Int64, "array_value_out_of_range", `[]`},
		{`[1e39]`, frame.Float32, "array_value_out_of_range", `[]`},
		{`[65520]`, frame.Float16, "array_value_out_of_range", `[]`},
		{`[1.0]`, frame.Int32, "array_dtype_mismatch", `[]`},
		{`[1]`, frame.Bool, "array_dtype_mismatch", `[]`},
		{`["1"]`, 0, "array_non_numeric", `[]`},
		{`null`, 0, "array_non_numeric", `[]`},
		{`[[1],[1,2]]`, 0, "array_non_numeric", `[]`},
		{`[[],1]`, 0, "array_non_numeric", `[]`},
		{`{"shape":[],"dtype":"int8"}`, 0, "missing", `["data"]`},
		{`{"shape":[],"dtype":"int8","x":1}`, 0, "extra_forbidden", `["x"]`},
		{wrap("[1]", "int8", "json", `[1.5]`), 0, "array_expected_integer", `[]`},
		{wrap("[1]", "int64", "json", `[9.3e18]`), 0, "array_value_out_of_range", `[]`},
		{wrap("[2]", "int8", "json", `[1]`), 0, "array_decode_error", `[]`},
		{wrap("[1]", "complex64", "json", `[1]`), frame.Float32, "literal_error", `["dtype"]`},
		{wrap("[1]", "bfloat16", "json", `[1]`), 0, "literal_error", `["dtype"]`},
		{wrap("[1,-1]", "int8", "json", `[1]`), 0, "greater_than_equal", `["shape",1]`},
		{wrap("[1000000000]", "int8", "json", `[1]`), 0, TooLarge, `[]`},
		{wrap("[4294967296,4294967296]", "int8", "json", `[]`), 0, TooLarge, `["shape"]`},
		{wrap("[1]", "int8", "raw", `[1]`), 0, "union_tag_invalid", `["data"]`},
		{wrap("[1]", "int8", "base64", `"AA"`), 0, "array_decode_error", `[]`},
		{wrap("[1]", "int8", "base64", `"AA\n=="`), 0, "array_decode_error", `[]`},
		{wrap("[1]", "int8", "base64", `"AAAA"`), 0, "array_decode_error", `[]`},
		{wrap("[1]", "float32", "base64", stockLZ4), 0, "array_decode_error", `[]`},
		{wrap("[3]", "float32", "base64", stockLZ4), 0, "array_decode_error", `[]`},
		{wrap("[1]", "int8", "binref", `"a.bin"`), 0, "array_decode_error", `[]`},
		{wrap("[1]", "int8", "binref", `1`), 0, "string_type", `["data","binref","buffer"]`},
		{wrap("[0]", "int8", "cuda_ipc", gpu), 0, "array_decode_error", `[]`},
		{wrap("[0]", "int8", "cuda_ipc", gpu), frame.Int16, "array_dtype_mismatch", `[]`},
	} {
		_, err := decode(c, nil, f.text, f.want)
		if e, ok := errors.AsType[*Error](err); !ok || e.Type != f.kind || string(must(json.Marshal(e.Loc))) != f.at {
			t.Errorf("%s: got %#v, want %s at %s", f.text, err, f.kind, f.at)
		}
	}
}

func TestKnownText(t *testing.T) {
	c := newCodec(t, Options{})
	tree := map[string]any{
		"a": of([]float64{1, math.Inf(-1), math.NaN(), 1e30}, 2, 2),
		"b": []any{must(frame.Abstract(frame.Int8, 3)), nil, `"`, of([]complex64{1 - 2i}), of([]bool{}, 2, 0)},
	}
	want := `{"a":` + wrap("[2,2]", "float64", "json", `[[1.0,"-inf"],[null,1e+30]]`) + `,"b":[{"shape":[3],"dtype":"int8"},null,"\"",` +
		wrap("[]", "complex64", "json", `"1.0-2.0j"`) + "," + wrap("[2,0]", "bool", "json", `[[],[]]`) + `]}`
	if got := strings.ReplaceAll(encode(c, tree, Format{Encoding: JSON}), `"object_type":"array",`, ""); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestEveryHalfComesBack(t *testing.T) {
	for h := range uint16(math.MaxUint16) {
		if f := fromHalf(h); math.IsNaN(f) != (h&0x7fff > halfInf) || !math.IsNaN(f) && toHalf(f) != h {
			t.Fatalf("%#x is %v, which is %#x", h, f, toHalf(f))
		}
	}
}

func TestRoundTrip(t *testing.T) {
	c, dir := newCodec(t, Options{}), openDir(t, t.TempDir(), DirOptions{})
	types := slices.DeleteFunc([]frame.DType{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, func(t frame.DType) bool { return t == frame.BFloat16 })
	for _, dtype := range types {
		rapid.Check(t, func(t *rapid.T) {
			shape := rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 2, 3, 17}), 0, 3).Draw(t, "shape")
			f := Format{
				Encoding: rapid.SampledFrom([]Encoding{JSON, Base64, Binref}).Draw(t, "encoding"), Dir: dir, RunID: "a:1",
				LZ4: rapid.Bool().Draw(t, "lz4"), Reuse: rapid.Bool().Draw(t, "reuse"),
			}
			a := must(frame.New(device.CPU(), dtype, shape...))
			for i, b := range noise(a.ByteSize()) {
				if dtype == frame.Bool {
					b &= 1
				} else if f.Encoding == JSON && dtype >= frame.Float16 {
					b &^= 0x10 // no NaN, whose bits text does not keep
				}
				a.Bytes()[i] = b
			}
			body := must(c.Encode([]any{a, a}, f))
			defer body.Release()
			var text bytes.Buffer
			if n := must(body.WriteTo(&text)); !json.Valid(text.Bytes()) || body.Len() != n && (body.Len() != -1 || f.Encoding != JSON) {
				t.Fatalf("%d bytes for a length of %d: %.200s", n, body.Len(), &text)
			}
			if !bytes.Equal(must(io.ReadAll(iotest.OneByteReader(body.Reader()))), text.Bytes()) {
				t.Fatal("small reads give another text")
			}
			m := must(c.Parse(&text, body.Len()))
			defer m.Release()
			m.Dir = dir
			for _, v := range m.Root.([]any) {
				got, err := m.Array(v, 0)
				if err != nil || !equal(got, a) {
					t.Fatalf("%v came back as %v (%v)", a, got, err)
				}
				got.Release()
			}
		})
	}
}

func TestAReleasedBodyIsNotRead(t *testing.T) {
	body := must(newCodec(t, Options{}).Encode(of(noise(2*inline), 2*inline), Format{}))
	r := body.Reader()
	body.Release()
	if _, err := io.ReadAll(r); err == nil {
		t.Error("no error")
	}
}

func TestDeepListsAreWrittenWhole(t *testing.T) {
	c, shape := newCodec(t, Options{}), slices.Repeat([]int{1}, frame.MaxRank)
	shape[0] = inline
	a := of(noise(inline), shape...)
	if got, err := decode(c, nil, encode(c, a, Format{Encoding: JSON}), 0); err != nil || !equal(got, a) {
		t.Errorf("it differs (%v)", err)
	}
}
