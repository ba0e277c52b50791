//go:build unix

package output

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// lockResult has every flock give that result. Nil stands for locks that hold on one machine only.
func lockResult(t *testing.T, result error, wait time.Duration) {
	realFlock, realBeat, realPatience := flock, heartbeat, patience
	t.Cleanup(func() { flock, heartbeat, patience = realFlock, realBeat, realPatience })
	flock, heartbeat, patience = func(int, int) error { return result }, 5*time.Millisecond, wait
}

func TestWithoutLocksALiveWriterKeepsItsFile(t *testing.T) {
	lockResult(t, syscall.ENOLCK, time.Minute)
	for _, written := range []string{"", "new"} {
		path := filepath.Join(t.TempDir(), "out")
		f, err := Create(path, true)
		must(t, err)
		must(t, text(written)(f))
		wantErr(t, WriteFile(path, true, text("second")), ErrBusy)
		must(t, f.Commit())
		wantFiles(t, path, "out", written)
	}
}

func TestWithoutLocksALeftoverIsReplaced(t *testing.T) {
	lockResult(t, syscall.ENOLCK, 20*time.Millisecond)
	path := filepath.Join(t.TempDir(), "out")
	must(t, os.WriteFile(path+Suffix, []byte("left"), 0o666))
	wantErr(t, WriteFile(path, false, text("x")), fs.ErrExist)
	must(t, WriteFile(path, true, text("x")))
	wantFiles(t, path, "out", "x")
}

func TestAWriterThatLostItsNameFailsAndSparesTheOther(t *testing.T) {
	lockResult(t, nil, 0)
	abort := func(f *File) error { f.Abort(); return errTakenOver }
	for _, end := range []func(*File) error{(*File).Commit, (*File).Close, (*File).Sync, abort} {
		for _, early := range []string{"", "first"} {
			path := filepath.Join(t.TempDir(), "out")
			first, err := Create(path, true)
			must(t, err)
			must(t, text(early)(first))
			second, err := Create(path, true)
			must(t, err)
			must(t, text("second")(second))
			must(t, text("the first goes on")(first))
			wantErr(t, end(first), errTakenOver)
			first.Abort()
			wantFiles(t, path, "out.partial", "second")
			must(t, second.Commit())
			wantFiles(t, path, "out", "second")
		}
	}
}
