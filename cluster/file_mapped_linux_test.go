package cluster

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/photonflow/photonflow/frame"
)

// A reader of the partial file sees at any moment what a kill at that moment would leave.
func TestFileFromSeveralThreadsIsWholeAtEveryMoment(t *testing.T) {
	t.Run("huge pages", func(t *testing.T) { writeWhileReading(t, false) })
	t.Run("small pages", func(t *testing.T) { writeWhileReading(t, true) })
}

func writeWhileReading(t *testing.T, small bool) {
	dir, err := os.MkdirTemp("/dev/shm", "photonflow-test-")
	if err != nil {
		t.Skip(err)
	}
	defer os.RemoveAll(dir)
	format, path := Format{3, frame.Int16}, filepath.Join(dir, "a.clust")
	random := rand.NewChaCha8([32]byte{})
	frames := make([]Clusters, 6*100)
	for i := range frames {
		frames[i] = Clusters{format, uint64(i + 1), make([]byte, i*7919%5000*format.RecordSize())}
		_, _ = random.Read(frames[i].Records)
	}
	w, err := Create(path, format, WriterOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	w.mapped.small = small
	read := func(path string) (n int) {
		r, err := Open(path, format)
		if err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		for ; ; n++ {
			c, err := r.Read()
			if errors.Is(err, io.EOF) {
				return n
			}
			if err != nil || c.Number != frames[n].Number || !bytes.Equal(c.Records, frames[n].Records) {
				t.Errorf("frame %d of %s is not the one that was written: %v", n, path, err)
				return n
			}
		}
	}

	written := make(chan error, 1)
	go func() {
		var err error
		for from := 0; from < len(frames) && err == nil; from += 100 {
			err = errors.Join(w.write(frames[from:from+99], 5), w.Write(frames[from+99]))
		}
		written <- err
	}()
	for len(written) == 0 {
		read(path + ".partial")
	}
	if w.mapped.window.Bytes(0, 1) == nil {
		t.Log("the file was not mapped")
	} else if w.mapped.small && !small {
		t.Log("the system gave no huge pages")
	}
	if err := errors.Join(<-written, w.Commit(true)); err != nil {
		t.Fatal(err)
	}
	if n := read(path); n != len(frames) {
		t.Errorf("the file has %d frames, want %d", n, len(frames))
	}
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		t.Fatal(err)
	}
	if spare := 512*stat.Blocks - stat.Size; spare >= int64(os.Getpagesize()) && !mountedHuge(t, dir) {
		t.Errorf("the file keeps %d bytes past its end", spare)
	}
}

// mountedHuge reports whether the file system gives huge pages unasked, even to a file of one byte.
func mountedHuge(t *testing.T, dir string) bool {
	path := filepath.Join(dir, "byte")
	var stat unix.Stat_t
	if err := errors.Join(os.WriteFile(path, []byte{1}, 0o600), unix.Stat(path, &stat)); err != nil {
		t.Fatal(err)
	}
	return 512*stat.Blocks > int64(os.Getpagesize())
}

// CommitAllButData leaves what a kill between the two renames of Commit would.
func CommitAllButData(w *Writer) error { return errors.Join(w.commitSidecar(true, nil), w.Close()) }
