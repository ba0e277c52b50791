package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/npy"
)

// The test binary stands in for the command where a test needs a process of its own.
func TestMain(m *testing.M) {
	if os.Getenv("PHOTONFLOW_TEST_MAIN") == "1" {
		os.Exit(Main())
	}
	os.Exit(m.Run())
}

const testRows, testCols, testPixels = 40, 48, testRows * testCols

// A shell runs command lines in a new folder, which has dark.npy and data.npy, and the same frames as raw files.
type shell struct{ *testing.T }

const (
	findNpy = "find data.npy --dark dark.npy "
	findRaw = "find data_master_0.json --dark dark_master_0.json "
)

func newShell(t *testing.T) shell {
	t.Chdir(t.TempDir())
	sh := shell{t}
	const simulate = "simulate . --rows 40 --cols 48 --darks 200 --frames 150 --force --format "
	sh.ok(simulate + "npy")
	sh.ok(simulate + "raw")
	return sh
}

func (sh shell) must(err error) {
	sh.Helper()
	if err != nil {
		sh.Fatal(err)
	}
}

func (sh shell) run(line string) (status int, stdout, stderr string) {
	var out, errs bytes.Buffer
	status = execute(sh.Context(), strings.Fields(line), &out, &errs)
	return status, out.String(), errs.String()
}

// ok wants success, and each text on standard output.
func (sh shell) ok(line string, texts ...string) {
	sh.Helper()
	status, stdout, stderr := sh.run(line)
	if status != 0 || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(stdout, text) }) {
		sh.Fatalf("%s: status %d, want 0 and %q\n%s%s", line, status, texts, stdout, stderr)
	}
}

// fails also wants the folder left as it was.
func (sh shell) fails(want int, line, text string) {
	sh.Helper()
	before := sh.list("*")
	status, stdout, stderr := sh.run(line)
	if status != want || stdout != "" || !strings.Contains(stderr, "error: ") || !strings.Contains(stderr, text) {
		sh.Errorf("%s: status %d, want %d and %q\n%s%s", line, status, want, text, stdout, stderr)
	}
	if after := sh.list("*"); after != before {
		sh.Errorf("%s: the folder had %s, and has %s", line, before, after)
	}
}

// A reply is a JSON summary.
type reply map[string]any

func (r reply) get(path string) (v any) {
	v = map[string]any(r)
	for key := range strings.SplitSeq(path, ".") {
		object, _ := v.(map[string]any)
		v = object[key]
	}
	return v
}

func (r reply) count(path string) int { return int(r.get(path).(float64)) }

// json wants success, exactly these warnings unless the last is "...", and a line on standard error for each.
func (sh shell) json(line string, codes ...string) (r reply) {
	sh.Helper()
	status, stdout, stderr := sh.run(line + " --json")
	if err := json.Unmarshal([]byte(stdout), &r); err != nil || status != 0 {
		sh.Fatalf("%s: status %d, %v\n%s%s", line, status, err, stdout, stderr)
	}
	var got []string
	warnings, _ := r["warnings"].([]any)
	for _, w := range warnings {
		w := reply(w.(map[string]any))
		got = append(got, w["code"].(string))
		if !strings.Contains("\n"+stderr, "\nwarning: "+w["message"].(string)) {
			sh.Errorf("%s: %v is not on standard error", line, w)
		}
	}
	if n := len(codes) - 1; n >= 0 && codes[n] == "..." {
		codes = codes[:n]
		got = slices.DeleteFunc(got, func(code string) bool { return !slices.Contains(codes, code) })
	}
	if !slices.Equal(got, codes) || len(warnings) != strings.Count(stderr, "warning:") {
		sh.Errorf("%s: warnings %v, want %v\n%s", line, got, codes, stderr)
	}
	return r
}

// has takes pairs of a path and the value wanted there.
func (sh shell) has(r reply, pairs ...any) {
	sh.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		got, _ := json.Marshal(r.get(pair[0].(string)))
		if want, _ := json.Marshal(pair[1]); !bytes.Equal(got, want) {
			sh.Errorf("%s is %s, want %s", pair[0], got, want)
		}
	}
}

func (sh shell) list(pattern string) string {
	names, err := filepath.Glob(pattern)
	sh.must(err)
	return strings.Join(names, " ")
}

func (sh shell) read(path string) []byte {
	sh.Helper()
	b, err := os.ReadFile(path)
	sh.must(err)
	return b
}

func (sh shell) write(path string, b []byte) { sh.must(os.WriteFile(path, b, 0o666)) }

func (sh shell) same(a, b string) {
	sh.Helper()
	if !bytes.Equal(sh.read(a), sh.read(b)) {
		sh.Errorf("%s and %s differ", a, b)
	}
}

func loadNpy[T frame.Element](sh shell, path string) []T {
	sh.Helper()
	a, err := npy.ReadFile(path)
	sh.must(err)
	values, err := frame.Data[T](a)
	sh.must(err)
	return values
}

func saveNpy[T frame.Element](sh shell, path string, values []T, shape ...int) {
	sh.Helper()
	a, err := frame.Of(values, shape...)
	sh.must(err)
	var b bytes.Buffer
	sh.must(npy.Write(&b, a))
	sh.write(path, b.Bytes())
}

func (sh shell) saveFrames(path string, pixels []uint16) {
	saveNpy(sh, path, pixels, len(pixels)/testPixels, testRows, testCols)
}

// alter copies a .npy file, with a change to each pixel.
func (sh shell) alter(from, to string, change func(frame, pixel int, value uint16) uint16) {
	pixels := loadNpy[uint16](sh, from)
	for i, v := range pixels {
		pixels[i] = change(i/testPixels, i%testPixels, v)
	}
	sh.saveFrames(to, pixels)
}

// patch changes the records of a raw file in place. Each is a header of 112 bytes, and the pixels.
func (sh shell) patch(path string, change func(frame int, record []byte)) {
	b, size := sh.read(path), 112+2*testPixels
	for i := range len(b) / size {
		change(i, b[i*size:][:size])
	}
	sh.write(path, b)
}

func (sh shell) clusters(path string) (frames []cluster.Clusters) {
	sh.Helper()
	r, err := cluster.Open(path, cluster.Format{})
	sh.must(err)
	defer r.Close()
	for {
		c, err := r.Read()
		if errors.Is(err, io.EOF) {
			return frames
		}
		sh.must(err)
		c.Records = slices.Clone(c.Records)
		frames = append(frames, c)
	}
}
