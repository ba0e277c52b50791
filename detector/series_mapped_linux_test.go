package detector

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/frame"
)

func TestLongReadsOfFilesInMemory(t *testing.T) {
	dir, err := os.MkdirTemp("/dev/shm", "photonflow-test-")
	if err != nil {
		t.Skip(err)
	}
	defer os.RemoveAll(dir)
	const rows, cols, frames = 1024, 1024, 18
	path := filepath.Join(dir, "run_master_0.json")
	w := must(Create(path, WriterOptions{Detector: Jungfrau, Rows: rows, Cols: cols, FramesPerFile: 11}))
	must(0, w.Write(testStack(rows, cols, frames)))
	must(0, w.Commit())
	expect(t, open(t, path, Options{From: 1}), 16, upTo(2, frames), pixel)

	for _, cut := range []int64{2, 1 << 20} { // within a page, and over many
		r := open(t, path, Options{})
		file := filepath.Join(dir, "run_d1_f0_0.raw")
		whole := must(os.ReadFile(file))
		must(0, os.Truncate(file, int64(len(whole))-cut))
		_, err := r.Read(context.Background(), must(frame.Of(make([]uint16, 16*rows*cols), 16, rows, cols)))
		if err == nil || !strings.Contains(err.Error(), "run_d1_f0_0.raw: the file became shorter") {
			t.Errorf("a file that lost %d bytes gave the error %v", cut, err)
		}
		write(t, file, whole)
	}
}
