package detector

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

// The fixtures spell out the formats on their own, and use none of the package's code.

type object = map[string]any

// pixel is the value at a place of the whole detector.
func pixel(number uint64, y, x int) uint16 { return uint16(int(number)*7919 + y*1031 + x*3 + 1) }

// rec is a record to write.
type rec struct {
	number  uint64
	packets int
	state   uint32
	keep    int // if not 0, write only so many bytes
	edit    func(header []byte)
}

func complete(packets int, numbers ...uint64) (list []rec) {
	for _, n := range numbers {
		list = append(list, rec{number: n, packets: packets})
	}
	return list
}

func upTo(first, last uint64) (list []uint64) {
	for n := first; n <= last; n++ {
		list = append(list, n)
	}
	return list
}

type fixture struct {
	t       testing.TB
	prefix  string
	kind    byte
	perFile int
	keys    object
}

func newFixture(t testing.TB, detector string, rows, cols, down, across int) *fixture {
	return &fixture{t: t, prefix: filepath.Join(t.TempDir(), "é run_d1.5 [a]_master_2"), perFile: 3,
		kind: map[string]byte{"Jungfrau": 3, "Moench": 5}[detector],
		keys: object{
			"Version": 7.2, "Detector Type": detector, "Timing Mode": "auto", "Frame Discard Policy": "nodiscard", "Frame Padding": 1,
			"Geometry": object{"x": across, "y": down}, "Pixels": object{"x": cols, "y": rows}, "Image Size in bytes": 2 * rows * cols,
			"Receiver Roi": roi(4294967295, 4294967295, 4294967295, 4294967295), "Exptime": "10us", "Period": "2.5ms",
			"Frame Header Format": object{"Detector Type": "1 byte"},
		}}
}

func roi(xmin, xmax, ymin, ymax int) object {
	return object{"xmin": xmin, "xmax": xmax, "ymin": ymin, "ymax": ymax}
}

func write(t testing.TB, path string, data []byte) string {
	t.Helper()
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// master writes the master with some keys changed; nil removes one.
func (f *fixture) master(changes object) string {
	keys := maps.Clone(f.keys)
	maps.Copy(keys, changes)
	maps.DeleteFunc(keys, func(_ string, v any) bool { return v == nil })
	return write(f.t, f.prefix+"_master_7.json", must(json.MarshalIndent(keys, "", "  ")))
}

func (f *fixture) data(port, file int) string {
	return fmt.Sprintf("%s_d%d_f%d_7.raw", f.prefix, port, file)
}

// port writes the files of a port that covers rows by cols pixels from (y0, x0) on.
func (f *fixture) port(port, y0, x0, rows, cols int, records []rec) {
	le := binary.LittleEndian
	for i, chunk := range slices.Collect(slices.Chunk(records, f.perFile)) {
		var file []byte
		for _, r := range chunk {
			b := make([]byte, 112)
			le.PutUint64(b, r.number)
			le.PutUint32(b[12:], uint32(r.packets))
			le.PutUint32(b[40:], r.state)
			b[46], b[47] = f.kind, 2
			if r.edit != nil {
				r.edit(b)
			}
			for p := range rows * cols {
				b = le.AppendUint16(b, pixel(r.number, y0+p/cols, x0+p%cols))
			}
			if r.keep > 0 {
				b = b[:r.keep]
			}
			file = append(file, b...)
		}
		write(f.t, f.data(port, i), file)
	}
}

func open(t testing.TB, path string, opt Options) *Run {
	t.Helper()
	r, err := Open(path, opt)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	return r
}

// drain reads to the end or the first error.
func drain[T frame.Element](src frame.Source, batch int) (numbers []uint64, pixels []T, err error) {
	info := src.Info()
	into := must(frame.New(device.CPU(), info.DType, batch, info.Rows, info.Cols))
	for {
		copy(into.Bytes(), bytes.Repeat([]byte{0xab}, into.ByteSize()))
		s, err := src.Read(context.Background(), into)
		if errors.Is(err, io.EOF) {
			return numbers, pixels, nil
		} else if err != nil {
			return numbers, pixels, err
		}
		numbers, pixels = append(numbers, s.Numbers...), append(pixels, must(frame.Data[T](s.Array))...)
		s.Release()
	}
}

// expect reads the rest of a run and compares each pixel with value.
func expect(t testing.TB, r *Run, batch int, want []uint64, value func(number uint64, y, x int) uint16) {
	t.Helper()
	numbers, pixels, err := drain[uint16](r, batch)
	if err != nil || !slices.Equal(numbers, want) {
		t.Fatalf("batches of %d: got frames %v and error %v, want %v", batch, numbers, err, want)
	}
	rows, cols := r.Info().Rows, r.Info().Cols
	for i, got := range pixels {
		if n, y, x := numbers[i/(rows*cols)], i/cols%rows, i%cols; got != value(n, y, x) {
			t.Fatalf("batches of %d: frame %d, row %d, column %d is %d, want %d", batch, n, y, x, got, value(n, y, x))
		}
	}
}

// summary is the delivered, incomplete, missing and forced-gain counts, and the codes of the warnings.
func summary(r *Run) string {
	s := r.Stats()
	text := fmt.Sprint(s.Delivered, s.Incomplete, s.Missing, s.ForcedGain)
	for _, w := range s.Warnings {
		text += " " + w.Code
	}
	return text
}

func expectSummary(t testing.TB, r *Run, want string) {
	t.Helper()
	if got := summary(r); got != want {
		t.Errorf("stats are %q, want %q", got, want)
	}
}

func expectError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func refused(t testing.TB, path string, opt Options, parts ...string) {
	t.Helper()
	r, err := Open(path, opt)
	if err == nil {
		r.Close()
	}
	expectError(t, err, append(parts, filepath.Dir(path))...)
}
