package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newCodec(t testing.TB, o Options) *Codec {
	c := NewCodec(device.CPU(), o)
	t.Cleanup(c.Close)
	return c
}

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

// decode reads a message that is one array.
func decode(c *Codec, dir *Dir, text string, want frame.DType) (frame.Array, error) {
	m, err := c.Parse(strings.NewReader(text), int64(len(text)))
	if err != nil {
		return frame.Array{}, err
	}
	defer m.Release()
	m.Dir, m.IPC = dir, true
	return m.Array(m.Root, want)
}

func encode(c *Codec, tree any, f Format) string {
	b := must(c.Encode(tree, f))
	defer b.Release()
	return string(must(io.ReadAll(b.Reader())))
}

func wrap(shape, dtype, encoding, buffer string) string {
	return fmt.Sprintf(`{"shape":%s,"dtype":%q,"data":{"encoding":%q,"buffer":%s}}`, shape, dtype, encoding, buffer)
}

func typeOf(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Type
	}
	return fmt.Sprint(err)
}

// same compares our tree with that of encoding/json, and decodes whatever could be an array.
func same(m *Message, got, want any) bool {
	if a, err := m.Array(got, 0); err == nil {
		a.Release()
	}
	switch got := got.(type) {
	case *blob:
		s, _ := want.(string)
		data, err := base64.StdEncoding.DecodeString(s)
		return err == nil && bytes.Equal(data, got.buf.Bytes()[:got.size])
	case *literals:
		var l literals
		l.walk(want, 0)
		return l.problem != "" && got.problem != "" || reflect.DeepEqual(got, &l) || bytes.ContainsRune(must(json.Marshal(want)), '{')
	case map[string]any:
		object, ok := want.(map[string]any)
		for key, v := range got {
			w, found := object[key]
			ok = ok && found && same(m, v, w)
		}
		return ok && len(got) == len(object)
	case []any:
		list, ok := want.([]any)
		ok = ok && len(got) == len(list)
		for i := range got {
			ok = ok && same(m, got[i], list[i])
		}
		return ok
	}
	return got == want
}

func FuzzParse(f *testing.F) {
	long := `"` + base64.StdEncoding.EncodeToString(noise(800))
	for _, s := range []string{
		``, `null`, ` [1, -0.5e+3, true, false, {}, []] `, `{"a":1,"a":"\u00e9\ud83d\ude00\ud800x\n\/"}`, `01`, `1.`, `-`, `1e`,
		`[1,]`, `{"a":1,}`, `{"a" 1}`, `"a`, "\"\t\"", `"\x"`, `"\u12g4"`, `nul`, `1 2`, "1\x00", "\"\xff\"", `NaN`,
		wrap("[800]", "uint8", "base64", long+`"`), wrap("[800]", "uint8", "binref", long+`"`),
		wrap("[800]", "uint8", "base64", long+`AAAA"`), wrap("[800]", "uint8", "base64", long[:1025]+"\n\n\n\nAAAA\""),
		wrap("[800]", "uint8", "base64", long[:1025]+`\n\n\n\nAAAA"`), wrap("[2,2]", "complex64", "json", `[[1,"inf"],[null,"1-2j"]]`),
		wrap("[2]", "int8", "json", `[[1],{"a":2}]`), wrap("[2]", "float32", "base64", stockLZ4),
	} {
		f.Add([]byte(s))
	}
	c := newCodec(f, Options{MaxBody: 1 << 20})
	f.Fuzz(func(t *testing.T, text []byte) {
		plain := bytes.TrimPrefix(text, []byte("\xef\xbb\xbf"))
		valid := json.Valid(plain) && utf8.Valid(plain)
		for _, r := range []io.Reader{bytes.NewReader(text), iotest.OneByteReader(bytes.NewReader(text))} {
			m, err := c.Parse(r, -1)
			if typeOf(err) == TooLarge || !valid && typeOf(err) == "json_invalid" {
				continue
			}
			if err != nil || !valid {
				t.Fatalf("%q: valid is %v, and the error %v", text, valid, err)
			}
			var want any
			d := json.NewDecoder(bytes.NewReader(plain))
			d.UseNumber()
			if err := d.Decode(&want); err != nil || !same(m, m.Root, want) {
				t.Fatalf("%q: got %v, want %v (%v)", text, m.Root, want, err)
			}
			m.Release()
		}
	})
}

func TestBase64InAnyOrderAndSpelling(t *testing.T) {
	c := newCodec(t, Options{})
	escape := strings.NewReplacer("/", `\/`, "+", `\u002B`, "=", `\u003d`)
	for _, n := range []int{0, 1, 2, 3, 766, 767, 768, 769, 50_000, 2*piece + 1} {
		data := noise(n)
		plain := base64.StdEncoding.EncodeToString(data)
		for _, s := range []string{plain, escape.Replace(plain)} {
			for _, text := range []string{
				wrap(fmt.Sprint([]int{n}), "uint8", "base64", `"`+s+`"`),
				fmt.Sprintf("\xef\xbb\xbf"+`{ "data": {"buffer" : "%s", "compression": null, "encoding": "base64"}, "dtype": "uint8", "shape": [%d]}`, s, n),
			} {
				m := must(c.Parse(iotest.HalfReader(strings.NewReader(text)), -1))
				a, err := m.Array(m.Root, 0)
				if m.Release(); err != nil || !bytes.Equal(a.Bytes(), data) {
					t.Fatalf("%d bytes as %.60s: differ (%v)", n, text, err)
				}
				a.Release()
			}
		}
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(e)}, 1000)), nil
}

func TestLimitsEndAnEndlessBody(t *testing.T) {
	c := newCodec(t, Options{MaxBody: 1 << 20, MaxElements: 100, MaxValues: 1000})
	const open = `{"data":{"buffer":`
	for start, fill := range map[string]endless{
		"": ' ', "[": '[', `"`: 'a', "1": '1', open + `"`: 'A', open: '[',
		"[" + strings.Repeat("0,", 1001): '!', open + "[" + strings.Repeat("0,", 101): '!',
	} {
		if _, err := c.Parse(io.MultiReader(strings.NewReader(start), fill), -1); typeOf(err) != TooLarge {
			t.Errorf("%.30q and then %q: %v", start, fill, err)
		}
	}
	if _, err := c.Parse(nil, 1<<20+1); typeOf(err) != TooLarge {
		t.Errorf("a stated length: %v", err)
	}
	broken := errors.New("broken")
	if _, err := c.Parse(io.MultiReader(strings.NewReader("[1]"), iotest.ErrReader(broken)), -1); !errors.Is(err, broken) {
		t.Errorf("a failing reader: %v", err)
	}
}

func TestAClaimedSizeTakesNoMemory(t *testing.T) {
	c := newCodec(t, Options{})
	c.host.alloc = func(n int) (*device.Buffer, error) {
		if n > 1<<20 {
			t.Fatalf("%d bytes were allocated", n)
		}
		return device.CPU().Alloc(n)
	}
	for _, buffer := range []string{`"` + strings.Repeat("A", 4000) + `"`, stockLZ4} {
		if _, err := decode(c, nil, wrap("[100000000]", "float32", "base64", buffer), 0); typeOf(err) != "array_decode_error" {
			t.Error(err)
		}
	}
}
