package cluster_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

var fileFormat = cluster.Format{Size: 2, DType: frame.Int16}

// fileBytes is frame 7 with one cluster at x 3, y 4; an empty frame 8; and frame 258 with two clusters.
const fileBytes = "\x07\x00\x00\x00\x01\x00\x00\x00" + "\x03\x00\x04\x00\x01\x00\x02\x00\x03\x00\xff\xff" +
	"\x08\x00\x00\x00\x00\x00\x00\x00" +
	"\x02\x01\x00\x00\x02\x00\x00\x00" + "abcdefghijklABCDEFGHIJKL"

func fileFrames() []cluster.Clusters {
	return []cluster.Clusters{
		{Format: fileFormat, Number: 7, Records: []byte(fileBytes[8:20])},
		{Format: fileFormat, Number: 8},
		{Format: fileFormat, Number: 258, Records: []byte(fileBytes[36:])},
	}
}

func fileOK(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fileRefused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || errors.Is(err, io.EOF) || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func startFile(t testing.TB, format cluster.Format, frames ...cluster.Clusters) (*cluster.Writer, string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "a.clust")
	w, err := cluster.Create(path, format, cluster.WriterOptions{Origin: cluster.Origin{Inputs: map[string]string{"data": "run"}}})
	fileOK(t, err)
	t.Cleanup(func() { _ = w.Close() })
	fileOK(t, w.Write(frames...))
	return w, path
}

func readWholeFile(path string, format cluster.Format) (frames []cluster.Clusters, codes string, err error) {
	r, err := cluster.Open(path, format)
	if err != nil {
		return nil, "", err
	}
	defer r.Close()
	for _, w := range r.Warnings() {
		codes += w.Code
	}
	for {
		c, err := r.Read()
		if errors.Is(err, io.EOF) {
			return frames, codes, nil
		} else if err != nil {
			return frames, codes, err
		}
		c.Records = slices.Clone(c.Records)
		frames = append(frames, c)
	}
}

func fileHolds(t *testing.T, path string, format cluster.Format, want []cluster.Clusters, wantCodes string) {
	t.Helper()
	got, codes, err := readWholeFile(path, format)
	fileOK(t, err)
	same := func(a, b cluster.Clusters) bool {
		return a.Format == b.Format && a.Number == b.Number && bytes.Equal(a.Records, b.Records)
	}
	if !slices.EqualFunc(got, want, same) || codes != wantCodes {
		t.Fatalf("read %d frames with warnings %q; they differ from the %d written, with %q", len(got), codes, len(want), wantCodes)
	}
}

func TestFileLayout(t *testing.T) {
	w, path := startFile(t, fileFormat, fileFrames()...)
	fileOK(t, w.Commit(true, frame.Warning{Code: "c", Message: "m"}))
	if got, _ := os.ReadFile(path); string(got) != fileBytes {
		t.Errorf("wrote %q, want %q", got, fileBytes)
	}
	r, err := cluster.Open(path, cluster.Format{})
	fileOK(t, err)
	defer r.Close()
	if s, _ := r.Sidecar(); fmt.Sprint(s) != "{1 {2 int16} {map[] map[data:run]} true 3 3 60 7 [{c m}]}" {
		t.Errorf("sidecar %v", s)
	}
	if names, _ := filepath.Glob(path + "*"); len(names) != 2 {
		t.Errorf("left %v", names)
	}
	fileRefused(t, w.Write(fileFrames()...), "closed")
	if _, err := cluster.Create(path, fileFormat, cluster.WriterOptions{}); !errors.Is(err, fs.ErrExist) {
		t.Errorf("replacing without Force: %v", err)
	}
}

func TestFileRoundTrip(t *testing.T) {
	seed := rand.NewChaCha8([32]byte{1})
	rng := rand.New(seed)
	for _, size := range []int{2, 3, 5, 7, 9} {
		for _, dtype := range []frame.DType{frame.Int16, frame.Int32, frame.Float32, frame.Float64} {
			format := cluster.Format{Size: size, DType: dtype}
			frames := make([]cluster.Clusters, 1500) // more than one system call takes
			for i := range frames {
				frames[i] = cluster.Clusters{Format: format, Number: rng.Uint64N(1 << 32), Records: make([]byte, rng.IntN(4)*format.RecordSize())}
				_, _ = seed.Read(frames[i].Records)
			}
			cut := rng.IntN(100)
			w, path := startFile(t, format, frames[:cut]...)
			fileOK(t, w.Write(frames[cut:]...))
			fileOK(t, w.Commit(true))
			fileHolds(t, path, cluster.Format{}, frames, "")
			fileOK(t, os.Remove(path+".json"))
			fileHolds(t, path, format, frames, "")
		}
	}
}

func TestFileCutAtEveryByte(t *testing.T) {
	w, path := startFile(t, fileFormat, fileFrames()...)
	fileHolds(t, path+".partial", cluster.Format{}, fileFrames(), "partial_file") // as kill -9 would leave it
	fileOK(t, w.Close())
	described, other := startFile(t, fileFormat, fileFrames()...)
	fileOK(t, described.Commit(true))
	ends := []int{0, 20, 28, 60}
	for n := range len(fileBytes) {
		for _, name := range []string{path, path + ".partial", other} {
			fileOK(t, os.WriteFile(name, []byte(fileBytes[:n]), 0o666))
		}
		whole, clean := slices.BinarySearch(ends, n)
		if clean {
			fileHolds(t, path, fileFormat, fileFrames()[:whole], "")
		} else {
			whole--
			_, _, err := readWholeFile(path, fileFormat)
			fileRefused(t, err, "a.clust is cut short")
		}
		fileHolds(t, path+".partial", cluster.Format{}, fileFrames()[:whole], "partial_file")
		_, _, err := readWholeFile(other, cluster.Format{})
		fileRefused(t, err, "its sidecar says 60")
	}
}

func TestFileUnfinished(t *testing.T) {
	w, path := startFile(t, fileFormat, fileFrames()...)
	fileOK(t, w.Commit(false))
	fileHolds(t, path, cluster.Format{}, fileFrames(), "unfinished")
	fileOK(t, os.Rename(path, path+".partial")) // killed between the two renames
	fileHolds(t, path+".partial", cluster.Format{}, fileFrames(), "partial_file")

	w, path = startFile(t, fileFormat)
	fileOK(t, w.Close())
	if names, _ := filepath.Glob(path + "*"); names != nil {
		t.Errorf("a writer with no frames left %v", names)
	}
}

func TestFileSetSettings(t *testing.T) {
	w, path := startFile(t, fileFormat, fileFrames()[0])
	hasSettings := func(name, want string) {
		t.Helper()
		var s struct{ Settings, Inputs map[string]any }
		text, err := os.ReadFile(name)
		fileOK(t, errors.Join(err, json.Unmarshal(text, &s)))
		if got := fmt.Sprint(s); got != "{"+want+" map[data:run]}" || !bytes.HasSuffix(text, []byte("}\n")) {
			t.Errorf("%s has %s, want the settings %s", name, text, want)
		}
	}
	long := strings.Repeat("x", 10000)
	for _, value := range []string{"first", long, "last"} { // it grows, and shrinks
		settings := map[string]any{"note": value}
		fileOK(t, w.SetSettings(settings))
		settings["note"] = "changed behind the writer's back"
		hasSettings(path+".json.partial", "map[note:"+value+"]") // as kill -9 would leave it
		fileHolds(t, path+".partial", cluster.Format{}, fileFrames()[:1], "partial_file")
	}
	fileRefused(t, w.SetSettings(map[string]any{"note": math.NaN()}), "a.clust.json: json: unsupported value")
	fileRefused(t, w.SetSettings(map[string]any{"note": strings.Repeat(long, 200)}), "the most is")
	hasSettings(path+".json.partial", "map[note:last]")

	fileOK(t, w.Write(fileFrames()[1:]...))
	fileOK(t, w.Commit(true))
	fileRefused(t, w.SetSettings(nil), "closed")
	hasSettings(path+".json", "map[note:last]")
	fileHolds(t, path, cluster.Format{}, fileFrames(), "")
}

func TestFileSidecarIsChecked(t *testing.T) {
	w, path := startFile(t, fileFormat, fileFrames()...)
	fileOK(t, w.Commit(true))
	_, _, err := readWholeFile(path, cluster.Format{Size: 3})
	fileRefused(t, err, "its sidecar says 2×2 int16, not 3×3 int16")
	good, _ := os.ReadFile(path + ".json")
	for _, c := range [][3]string{
		{`"format_version": 1`, `"format_version": 2`, "newer"},
		{`"format_version"`, `"version"`, "no format_version"},
		{`"frames": 3`, `"frames": 4`, "its sidecar says 4 with 3"},
		{`"clusters": 3`, `"clusters": 2`, "its sidecar says 3 with 2"},
		{`"size": 2`, `"size": 4`, "cluster size 4"},
		{`"int16"`, `"uint8"`, "type uint8"},
		{`{`, `[`, "not a sidecar"},
		{`{`, strings.Repeat(" ", 1<<20), "too large"},
	} {
		fileOK(t, os.WriteFile(path+".json", []byte(strings.Replace(string(good), c[0], c[1], 1)), 0o666))
		_, _, err := readWholeFile(path, cluster.Format{})
		fileRefused(t, err, c[2])
	}
	fileOK(t, os.WriteFile(path+".json", []byte("\xef\xbb\xbf"+strings.ReplaceAll(string(good), "\n", "\r\n")), 0o666))
	fileHolds(t, path, cluster.Format{}, fileFrames(), "")
}

func TestFileAbsurdCounts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.clust")
	for count, want := range map[string]string{"\xff\xff\xff\xff": "claims 4294967295 clusters", "\x00\x00\x00\x40": "not 3×3 int32"} {
		fileOK(t, os.WriteFile(path, []byte("\x00\x00\x00\x00"+count+"some bytes"), 0o666))
		_, _, err := readWholeFile(path, cluster.Format{})
		fileRefused(t, err, want)
	}
}

func TestFileWideNumbers(t *testing.T) {
	w, path := startFile(t, fileFormat, cluster.Clusters{Format: fileFormat, Number: 1<<31 - 1})
	if len(w.Warnings()) != 0 {
		t.Errorf("warned of a number that fits: %v", w.Warnings())
	}
	fileOK(t, w.Write(cluster.Clusters{Format: fileFormat, Number: 1<<32 + 5}))
	fileOK(t, w.Commit(true))
	fileHolds(t, path, cluster.Format{}, []cluster.Clusters{{Format: fileFormat, Number: 1<<31 - 1}, {Format: fileFormat, Number: 5}}, "")
	if sidecar, _ := os.ReadFile(path + ".json"); len(w.Warnings()) != 1 || !bytes.Contains(sidecar, []byte("wide_frame_numbers")) {
		t.Errorf("warnings %v, sidecar %s", w.Warnings(), sidecar)
	}
}

func TestFileRefusesWrongRecords(t *testing.T) {
	w, path := startFile(t, fileFormat)
	fileRefused(t, w.Write(fileFrames()[0], cluster.Clusters{Format: cluster.Format{Size: 3, DType: frame.Int32}}), "3×3 int32")
	fileRefused(t, w.Write(cluster.Clusters{Format: fileFormat, Records: make([]byte, 13)}), "13 bytes")
	fileOK(t, w.Write(fileFrames()...))
	fileOK(t, w.Commit(true))
	fileHolds(t, path, cluster.Format{}, fileFrames(), "")
}

func FuzzReader(f *testing.F) {
	f.Add([]byte(fileBytes), `{"format_version":1,"size":2,"dtype":"int16","frames":3,"clusters":3,"bytes":60,"finished":true}`, false)
	f.Add([]byte(fileBytes[:50]), `{"format_version":1,"size":2,"dtype":"int16"}`, true)
	f.Add(append([]byte{1, 0, 0, 0, 1, 0, 0, 0}, make([]byte, 40)...), "", false)
	f.Fuzz(func(t *testing.T, data []byte, sidecar string, partial bool) {
		path, suffix := filepath.Join(t.TempDir(), "a.clust"), map[bool]string{true: ".partial"}[partial]
		fileOK(t, os.WriteFile(path+suffix, data, 0o666))
		if sidecar != "" {
			fileOK(t, os.WriteFile(path+".json"+suffix, []byte(sidecar), 0o666))
		}
		frames, _, err := readWholeFile(path+suffix, cluster.Format{})
		read := 0
		for _, c := range frames {
			if !bytes.HasPrefix(data[read+8:], c.Records) {
				t.Fatalf("the records at byte %d are not the file's", read)
			}
			read += 8 + len(c.Records)
		}
		if err == nil && !partial && read != len(data) {
			t.Fatalf("a clean end after %d of %d bytes", read, len(data))
		}
	})
}

// BenchmarkWriter writes batches of 128 frames at the usual flux. TMPDIR chooses the file system.
func BenchmarkWriter(b *testing.B) {
	format := cluster.Format{Size: 3, DType: frame.Int32}
	frames := make([]cluster.Clusters, 128)
	for i := range frames {
		frames[i] = cluster.Clusters{Format: format, Records: bytes.Repeat([]byte{1}, 2300*format.RecordSize())}
	}
	w, _ := startFile(b, format)
	b.SetBytes(int64(len(frames) * (8 + len(frames[0].Records))))
	b.ReportAllocs()
	for b.Loop() {
		fileOK(b, w.Write(frames...))
	}
}

func ExampleWriter() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	path, ctx := filepath.Join(dir, "run.clust"), context.Background()

	finder, err := cluster.NewFinder(device.CPU(), 1, 3, cluster.Options{})
	check(err)
	defer finder.Close()
	darks, _ := frame.StackOf([]uint16{99, 99, 99, 101, 101, 101}, 1, 3, 0)
	check(finder.Train(ctx, darks))

	w, err := cluster.Create(path, cluster.Format{Size: 3, DType: frame.Int32}, cluster.WriterOptions{})
	check(err)
	defer w.Close()
	frames, _ := frame.StackOf([]uint16{100, 100, 100, 100, 900, 150}, 1, 3, 41)
	for view, err := range finder.Views(ctx, frames) {
		check(err)
		check(w.WriteView(view))
	}
	check(w.Commit(true))

	r, err := cluster.Open(path, cluster.Format{})
	check(err)
	defer r.Close()
	for {
		found, err := r.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		check(err)
		fmt.Println("frame", found.Number, "has", found.Len())
		for i := range found.Len() {
			fmt.Println(found.Sum(i), "ADU")
		}
	}
	// Output:
	// frame 41 has 0
	// frame 42 has 1
	// 850 ADU
}
