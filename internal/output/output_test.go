package output

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func text(s string) func(io.Writer) error {
	return func(w io.Writer) error { _, err := io.WriteString(w, s); return err }
}

// begin creates out in a new folder, and writes "new" to it.
func begin(t *testing.T) (*File, string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "out")
	f, err := Create(path, false)
	must(t, err)
	t.Cleanup(f.Abort)
	must(t, text("new")(f))
	return f, path
}

// wantFiles compares all of path's folder with pairs of a name and its contents.
func wantFiles(t *testing.T, path string, pairs ...string) {
	t.Helper()
	entries, err := os.ReadDir(filepath.Dir(path))
	must(t, err)
	var got []string
	for _, e := range entries {
		data, err := os.ReadFile(filepath.Join(filepath.Dir(path), e.Name()))
		must(t, err)
		got = append(got, e.Name(), string(data))
	}
	if diff := cmp.Diff(pairs, got); diff != "" {
		t.Fatalf("files (-want +got):\n%s", diff)
	}
}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("error %v, want %v", err, want)
	}
}

func TestCommitThenReplace(t *testing.T) {
	f, path := begin(t)
	wantFiles(t, path, "out.partial", "new")
	must(t, f.Commit())
	f.Abort()
	wantFiles(t, path, "out", "new")

	wantErr(t, WriteFile(path, false, text("x")), fs.ErrExist)
	wantErr(t, WriteFile(path, true, func(io.Writer) error { return io.ErrUnexpectedEOF }), io.ErrUnexpectedEOF)
	wantFiles(t, path, "out", "new")
	must(t, WriteFile(path, true, text("x")))
	wantFiles(t, path, "out", "x")
}

func TestAbort(t *testing.T) {
	f, path := begin(t)
	f.Abort()
	wantErr(t, f.Commit(), fs.ErrClosed)
	wantFiles(t, path)
}

func TestLeftoverNeedsForce(t *testing.T) {
	f, path := begin(t)
	must(t, f.Close())
	f.Abort()
	wantErr(t, WriteFile(path, false, text("x")), fs.ErrExist)
	wantFiles(t, path, "out.partial", "new")
	must(t, WriteFile(path, true, text("x")))
	wantFiles(t, path, "out", "x")
}

func TestFileThatAppearsIsKept(t *testing.T) {
	f, path := begin(t)
	must(t, os.WriteFile(path, []byte("other"), 0o666))
	wantErr(t, f.Commit(), fs.ErrExist)
	f.Abort()
	wantFiles(t, path, "out", "other", "out.partial", "new")
}

func TestBadPlaces(t *testing.T) {
	dir := t.TempDir()
	for path, want := range map[string]string{dir: "is a directory", filepath.Join(dir, "no", "out"): "folder", "": "empty"} {
		if _, err := Create(path, true); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%q: error %v, want the name and %q", path, err, want)
		}
	}
}

func TestLinkIsFollowed(t *testing.T) {
	f, path := begin(t)
	must(t, f.Commit())
	if err := os.Symlink(path, path+"-link"); err != nil {
		t.Skip(err)
	}
	must(t, WriteFile(path+"-link", true, text("x")))
	wantFiles(t, path, "out", "x", "out-link", "x")
}

func TestIgnoredWriteErrorFailsTheFile(t *testing.T) {
	f, path := begin(t)
	must(t, f.File.Close())
	err := f.Fill(func(w io.Writer) error { _, _ = w.Write(make([]byte, 1<<20)); return nil })
	wantErr(t, err, fs.ErrClosed)
	wantFiles(t, path)
}

func TestWritersNeverInterleave(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	var wg sync.WaitGroup
	for _, letter := range "abcd" {
		wg.Go(func() {
			for range 30 {
				if err := WriteFile(path, true, text(strings.Repeat(string(letter), 100_000))); errors.Is(err, ErrBusy) {
					continue
				} else if err != nil {
					t.Error(err)
				}
				if data, _ := os.ReadFile(path); len(data) != 100_000 || strings.Trim(string(data), string(data[:1])) != "" {
					t.Errorf("a mixed or cut file of %d bytes", len(data))
				}
			}
		})
	}
	wg.Wait()
}

func TestLockEndsWithItsProcess(t *testing.T) {
	const variable = "PHOTONFLOW_TEST_HOLD"
	if path := os.Getenv(variable); path != "" {
		f, err := Create(path, false)
		must(t, err)
		defer f.Abort()
		fmt.Println("held")
		_, _ = io.ReadAll(os.Stdin)
		return
	}
	path := filepath.Join(t.TempDir(), "out")
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"="+path)
	stdin, err := child.StdinPipe()
	must(t, err)
	defer stdin.Close()
	stdout, err := child.StdoutPipe()
	must(t, err)
	must(t, child.Start())
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "held\n" {
		t.Fatalf("the other process said %q", line)
	}
	wantErr(t, WriteFile(path, true, text("x")), ErrBusy)
	must(t, child.Process.Kill())
	_ = child.Wait()
	must(t, WriteFile(path, false, text("x")))
	wantFiles(t, path, "out", "x")
}
