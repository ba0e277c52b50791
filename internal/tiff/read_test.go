package tiff

import (
	"bytes"
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/frame"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// pattern returns the values that testdata/make.py gave to tifffile and Pillow.
func pattern(dtype frame.DType, pages int) (data []byte) {
	bits := 8 * dtype.Size()
	for i := range pages * 19 * 21 {
		n := int64((i / 3) * (i / 3) * 7919 % 251)
		var value uint64
		switch {
		case dtype == frame.Float32:
			value = uint64(math.Float32bits(float32(float64(n-100) / 7)))
		case dtype == frame.Float64:
			value = math.Float64bits(float64(n-100) / 7)
		case strings.HasPrefix(dtype.String(), "int"):
			value = uint64((n - 125) * (int64(math.MaxInt64) >> (64 - bits) / 127))
		default:
			value = uint64(n) * (uint64(math.MaxUint64) >> (64 - bits) / 251)
		}
		data = append(data, binary.LittleEndian.AppendUint64(nil, value)[:dtype.Size()]...)
	}
	return data
}

func fixture(name string) []byte { return must(os.ReadFile(filepath.Join("testdata", name+".tif"))) }

func readBytes(b []byte) (frame.Array, error) { return read(bytes.NewReader(b), int64(len(b))) }

func TestReadsWhatOthersWrote(t *testing.T) {
	paths := must(filepath.Glob("testdata/*_[1-9]_*.tif"))
	if len(paths) < 15 {
		t.Fatalf("only %d files", len(paths))
	}
	for _, path := range paths {
		parts := strings.Split(filepath.Base(path), "_")
		dtype, pages := must(frame.ParseDType(parts[0])), must(strconv.Atoi(parts[1]))
		shape := []int{pages, 19, 21}
		if pages == 1 {
			shape = shape[1:]
		}
		a, err := ReadFile(path)
		if err != nil || a.DType() != dtype || !slices.Equal(a.Shape(), shape) {
			t.Errorf("%s: %v, %v", path, a, err)
		} else if !bytes.Equal(a.Bytes(), pattern(dtype, pages)) {
			t.Errorf("%s: wrong values", path)
		}
	}
}

// withValue returns a little-endian classic file with another value for a tag of its first page.
func withValue(b []byte, tag uint16, value uint32) []byte {
	b = slices.Clone(b)
	for at := binary.LittleEndian.Uint32(b[4:]) + 2; ; at += 12 {
		if binary.LittleEndian.Uint16(b[at:]) == tag {
			binary.LittleEndian.PutUint16(b[at+2:], typeLong)
			binary.LittleEndian.PutUint32(b[at+8:], value)
			return b
		}
	}
}

func TestRefusals(t *testing.T) {
	plain, deflated := fixture("float32_1_pillow_plain"), fixture("int32_1_pillow_deflate")
	flipped := slices.Clone(deflated)
	flipped[100] ^= 1
	looped := encode(must(frame.Of([]uint8{1}, 1, 1)))
	looped[8+2+10*12] = 8
	// Three pages, and samples for one, which all of them point to.
	shared := encode(must(frame.Of(make([]uint8, 3*4096), 3, 64, 64)))[:400+4096]
	for page := range 3 {
		binary.LittleEndian.PutUint32(shared[8+page*126+2+5*12+8:], 400)
	}
	for _, c := range []struct {
		file []byte
		want string
	}{
		{nil, "not a TIFF file"},
		{[]byte("\x93NUMPY"), "not a TIFF file"},
		{[]byte("II*\x00\x00\x00\x00\x00"), "holds no image"},
		{fixture("refused_colour"), "3 samples a pixel"},
		{fixture("refused_bits"), "1-bit samples"},
		{fixture("refused_zstd"), "compression 50000"},
		{fixture("refused_unlike"), "page 2 is 5×2 uint8, and page 1 is 2×5 uint8"},
		{plain[:len(plain)-1], "cut short"},
		{withValue(plain, tagImageWidth, 0), "19×0 pixels"},
		{withValue(plain, tagImageWidth, 1<<31), "over 4 GiB"},
		{withValue(plain, tagRowsPerStrip, 10), "1 offsets and 1 sizes for 2 strips"},
		{withValue(deflated, tagImageWidth, 1<<24), "cannot hold 19×16777216 int32"},
		{withValue(deflated, tagImageWidth, 22), "deflate data at row 0, column 0: it ends early"},
		{withValue(fixture("uint8_1_lzw_predictor"), tagPredictor, 4), "predictor 4"},
		{flipped, "damaged deflate data"},
		{looped, "loop"},
		{shared, "overlap"},
	} {
		path := filepath.Join(t.TempDir(), "gain.tif")
		must(0, os.WriteFile(path, c.file, 0o666))
		_, err := ReadFile(path)
		if err == nil || !strings.HasPrefix(err.Error(), path+": ") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("the error is %v, want the file's name and %q", err, c.want)
		}
	}
}

// What is read can be written, and reads back the same.
func FuzzRead(f *testing.F) {
	for _, path := range must(filepath.Glob("testdata/*.tif")) {
		f.Add(must(os.ReadFile(path)))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		a, err := readBytes(b)
		if err != nil {
			return
		}
		again, err := readBytes(encode(a))
		if err != nil || again.String() != a.String() || !bytes.Equal(again.Bytes(), a.Bytes()) {
			t.Errorf("%v became %v: %v", a, again, err)
		}
	})
}
