package wire

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/photonflow/photonflow/frame"
)

func openDir(t testing.TB, path string, o DirOptions) *Dir {
	d := must(OpenDir(path, o))
	t.Cleanup(func() { _ = d.Close() })
	return d
}

// memoryDir is in tmpfs, if there is one.
func memoryDir(t testing.TB) string {
	path, err := os.MkdirTemp("/dev/shm", "wire")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(path) })
	return path
}

func entries(path string) int { return len(must(os.ReadDir(path))) }

func TestNamesStayInside(t *testing.T) {
	outer := t.TempDir()
	inner, secret := filepath.Join(outer, "in"), filepath.Join(outer, "secret")
	for _, err := range []error{
		os.Mkdir(inner, 0o700), os.WriteFile(secret, []byte("s"), 0o600), os.WriteFile(filepath.Join(inner, "ok"), []byte("ab"), 0o600),
		os.Symlink("../secret", filepath.Join(inner, "link")), os.Symlink(outer, filepath.Join(inner, "run_out")),
	} {
		if err != nil {
			t.Skip(err)
		}
	}
	c, dir := newCodec(t, Options{}), openDir(t, inner, DirOptions{})
	if a, err := decode(c, dir, wrap("[1]", "uint8", "binref", `"ok:1"`), 0); err != nil || string(a.Bytes()) != "b" {
		t.Fatal(a.Bytes(), err)
	}
	for _, name := range []string{"../secret", secret, "link", "run_out/secret:0", "file://" + secret, ".", "", "ok:2", "ok:9223372036854775807", "ok:99999999999999999999"} {
		m := must(c.Parse(strings.NewReader(wrap("[1]", "uint8", "binref", fmt.Sprintf("%q", name))), -1))
		m.Dir, m.Consume = dir, !strings.HasPrefix(name, "ok")
		if _, err := m.Array(m.Root, 0); typeOf(err) != "array_decode_error" {
			t.Errorf("%q: %v", name, err)
		}
		m.Release()
	}
	for _, id := range []string{"/../..", "a/b", `a\b`, "a\x00", "out"} {
		if _, err := c.Encode(of(noise(1)), Format{Encoding: Binref, Dir: dir, RunID: id}); err == nil {
			t.Errorf("run_id %q was taken", id)
		}
	}
	if entries(outer) != 2 || entries(inner) != 3 {
		t.Error("files were made or removed")
	}
}

func TestLargeFilesAreReusedOrConsumed(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4)) // enough for results to be mapped
	for _, path := range []string{t.TempDir(), memoryDir(t)} {
		c, dir := newCodec(t, Options{}), openDir(t, path, DirOptions{})
		for _, reuse := range []bool{false, true} {
			for i, n := range []int{2*large + 1, 5, large, 3 * large} {
				data := noise(n + i)[i:]
				want := []frame.Array{of(data[:3], 3), of(data, n), of(data[1:], n-1)}
				body := must(c.Encode(want, Format{Encoding: Binref, Dir: dir, RunID: "x", Reuse: reuse}))
				m := must(c.Parse(body.Reader(), -1))
				m.Dir, m.Consume = dir, !reuse
				for j, v := range m.Root.([]any) {
					if got := must(m.Array(v, 0)); !equal(got, want[j]) {
						t.Errorf("%s: %v differs", path, got)
					}
				}
				m.Release()
				body.Release()
				if left := entries(path); reuse && left != 1 || !reuse && left != 0 {
					t.Errorf("reuse %v: %d files", reuse, left)
				}
			}
		}
		if _ = dir.Close(); entries(path) != 0 {
			t.Error("an input file outlives the directory")
		}
	}
}

func TestOldResultsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, c := t.TempDir(), newCodec(t, Options{})
		dir := openDir(t, path, DirOptions{MaxBytes: 8 * leastCharge})
		write := func(id string) string { return encode(c, of(noise(1)), Format{Encoding: Binref, Dir: dir, RunID: id}) }
		slow := write("slow")
		for range 20 {
			write("quick")
			_ = os.RemoveAll(filepath.Join(path, "run_quick"))
		}
		if _, err := decode(c, dir, slow, 0); err != nil {
			t.Errorf("files that were removed pushed out one that was not: %v", err)
		}
		for i := range 20 {
			if _, err := decode(c, dir, write(fmt.Sprint(i)), 0); err != nil || entries(path) > 8 {
				t.Fatalf("%d folders (%v)", entries(path), err)
			}
		}
		if time.Sleep(61 * time.Minute); entries(path) != 0 {
			t.Errorf("%d folders after an hour", entries(path))
		}
	})
}

func TestResultsOfAnEarlierProcessAreBounded(t *testing.T) {
	path, c := t.TempDir(), newCodec(t, Options{})
	_ = os.WriteFile(filepath.Join(path, "photonflow-mine.bin"), nil, 0o600)
	for _, id := range []string{"a", "", "c"} {
		body := must(c.Encode(of(noise(1)), Format{Encoding: Binref, Dir: openDir(t, path, DirOptions{MaxBytes: 1}), RunID: id}))
		must(body.WriteTo(io.Discard))
	}
	if e := must(os.ReadDir(path)); len(e) != 2 || e[0].Name() != "photonflow-mine.bin" || e[1].Name() != "run_c" {
		t.Error(e)
	}
}
