package npy

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/frame"
)

// saved is what numpy.save writes for numpy.arange(6, dtype="u2").reshape(2, 3).
var saved = "\x93NUMPY\x01\x00v\x00{'descr': '<u2', 'fortran_order': False, 'shape': (2, 3), }" + strings.Repeat(" ", 58) + "\n" +
	"\x00\x00\x01\x00\x02\x00\x03\x00\x04\x00\x05\x00"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func file(version byte, dict, data string) []byte {
	b := binary.LittleEndian.AppendUint32([]byte{0x93, 'N', 'U', 'M', 'P', 'Y', version, 0}, uint32(len(dict)))
	if version == 1 {
		b = b[:10]
	}
	return append(b, dict+data...)
}

func dict(descr, order, shape string) string {
	return "{'descr': " + descr + ", 'fortran_order': " + order + ", 'shape': " + shape + "}"
}

func read(b []byte) (frame.Array, error) { return Read(bytes.NewReader(b), int64(len(b))) }

func encode(a frame.Array) string {
	var b strings.Builder
	must(0, Write(&b, a))
	return b.String()
}

func temp(t *testing.T, b []byte) string {
	path := filepath.Join(t.TempDir(), "a")
	must(0, os.WriteFile(path, b, 0o666))
	return path
}

func TestEveryFormReadsTheSame(t *testing.T) {
	data := saved[128:]
	for _, b := range [][]byte{
		[]byte(saved),
		file(2, dict("'<u2'", "False", "(2, 3)"), data),
		file(3, `{"shape":(2,3,),"fortran_order":False,"descr":"=u2",}`, data),
		file(1, "{u'descr': u'<u2', u'fortran_order': False, u'shape': (2L, 3L)}", data),
		file(1, dict("'>u2'", "True", "(2, 3)"), "\x00\x00\x00\x03\x00\x01\x00\x04\x00\x02\x00\x05"),
	} {
		if a, err := read(b); err != nil || encode(a) != saved {
			t.Errorf("%q gives %v, %v, %v", b, a, a.Bytes(), err)
		}
	}
	a := must(read(file(1, dict("'|u1'", "True", "(2, 3, 2)"), "agciekbhdjfl")))
	if string(a.Bytes()) != "abcdefghijkl" {
		t.Errorf("three dimensions in Fortran order give %q", a.Bytes())
	}
	a = must(read(file(1, dict("'>c8'", "False", "()"), "\x3f\x80\x00\x00\x40\x00\x00\x00")))
	if got := must(frame.Data[complex64](a)); got[0] != 1+2i {
		t.Errorf("a big-endian complex number gives %v", got)
	}
}

func TestHeaderLengthIgnoresTheCount(t *testing.T) {
	for rank := range 30 {
		var few, many bytes.Buffer
		ones := slices.Repeat([]int{1}, rank)
		must(0, WriteHeader(&few, frame.Uint8, append([]int{0}, ones...)...))
		must(0, WriteHeader(&many, frame.Uint8, append([]int{math.MaxInt}, ones...)...))
		if few.Len() != many.Len() || few.Len()%64 != 0 {
			t.Errorf("rank %d: headers of %d and %d bytes", rank+1, few.Len(), many.Len())
		}
	}
}

func TestRefusals(t *testing.T) {
	for want, b := range map[string][]byte{
		"too short":        []byte(saved[:40]),
		"not a .npy":       []byte("PK\x03\x04 and so on"),
		"version 4":        file(4, "{}", ""),
		"the most is":      []byte("\x93NUMPY\x02\x00\xff\xff\xff\xff"),
		"needs 12 bytes":   []byte(saved[:139]),
		"needs 8000000000": file(1, dict("'<f8'", "False", "(1000000000000,)"), ""),
		"too large":        file(1, dict("'<f8'", "False", "(4000000000, 4000000000)"), ""),
		"a dimension":      file(1, dict("'<f8'", "False", "(-1,)"), ""),
		`"|O"`:             file(1, dict("'|O'", "False", "()"), ""),
		"fields":           file(1, dict("[('a', '<f8')]", "False", "()"), ""),
		"want the keys":    file(1, "{'descr': '<f8'}", ""),
	} {
		path := temp(t, b)
		if _, err := ReadFile(path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want the path and %q", err, want)
		}
	}
}

func TestMask(t *testing.T) {
	minusZero := math.Copysign(0, -1)
	for _, a := range []frame.Array{
		must(frame.Of([]bool{false, true, true, false}, 1, 4)),
		must(frame.Of([]int16{0, 256, math.MinInt16, 0}, 1, 4)),
		must(frame.Of([]uint8{0, 128, 1, 0}, 1, 1, 4)),
		must(frame.Of([]float64{minusZero, math.NaN(), -1e-320, 0}, 1, 4)),
		must(frame.Of([]complex128{complex(minusZero, minusZero), 1i, -2, 0}, 1, 4)),
	} {
		mask, rows, cols, err := ReadMask(temp(t, []byte(encode(a))))
		if err != nil || rows != 1 || cols != 4 || !slices.Equal(mask, []uint8{0, 1, 1, 0}) {
			t.Errorf("%v gives %v of %d×%d, %v", a, mask, rows, cols, err)
		}
	}
	if _, _, _, err := ReadMask(temp(t, []byte(encode(must(frame.Of([]bool{true}, 1)))))); err == nil {
		t.Error("a mask of one dimension is accepted")
	}
}

func TestZip(t *testing.T) {
	var stored, deflated, bomb bytes.Buffer
	must(0, WriteZip(&stored, map[string]frame.Array{"mean": must(read([]byte(saved))), "version": must(frame.Of([]int64{1}))}))
	z := zip.NewWriter(&deflated)
	must(must(z.Create("mean.npy")).Write([]byte(saved)))
	must(must(z.Create("note.npy")).Write(file(1, dict("'<U1'", "False", "()"), "text")))
	must(0, z.Close())
	for _, b := range []bytes.Buffer{stored, deflated} {
		if arrays, err := ReadZip(temp(t, b.Bytes()), "mean", "absent"); err != nil || len(arrays) != 1 || encode(arrays["mean"]) != saved {
			t.Errorf("got %v, %v", arrays, err)
		}
	}
	if arrays := must(ReadZip(temp(t, stored.Bytes()))); len(arrays) != 2 {
		t.Errorf("got %v, want every array", arrays)
	}
	z = zip.NewWriter(&bomb)
	must(z.CreateRaw(&zip.FileHeader{Name: "a.npy", Method: zip.Deflate, UncompressedSize64: 1 << 40}))
	must(0, z.Close())
	for want, b := range map[string][]byte{
		"expands":  bomb.Bytes(),
		"checksum": bytes.Replace(stored.Bytes(), []byte("\x04\x00\x05\x00"), []byte("\x04\x00\x06\x00"), 1),
		"whole":    stored.Bytes()[:200],
	} {
		if _, err := ReadZip(temp(t, b)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// What is read can be written, and reads back the same.
func FuzzRead(f *testing.F) {
	var archive bytes.Buffer
	must(0, WriteZip(&archive, map[string]frame.Array{"a": must(read([]byte(saved)))}))
	f.Add(archive.Bytes())
	f.Add([]byte(saved))
	f.Add(file(2, dict("'>i2'", "True", "(2, 1, 2)"), "abcdefgh"))
	f.Fuzz(func(t *testing.T, b []byte) {
		arrays, _ := readZip(bytes.NewReader(b), int64(len(b)), nil)
		if a, err := read(b); err == nil {
			arrays = map[string]frame.Array{"": a}
		}
		for _, a := range arrays {
			if again := must(read([]byte(encode(a)))); again.String() != a.String() || !bytes.Equal(again.Bytes(), a.Bytes()) {
				t.Errorf("%v reads back as %v", a, again)
			}
		}
	})
}
