package detector

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/photonflow/photonflow/frame"
)

func testStack(rows, cols, frames int) frame.Stack {
	data := make([]uint16, frames*rows*cols)
	for i := range data {
		data[i] = pixel(uint64(1+i/(rows*cols)), i/cols%rows, i%cols)
	}
	return must(frame.StackOf(data, rows, cols, 1))
}

func TestWriter(t *testing.T) {
	for files, opt := range map[int]WriterOptions{
		1: {Rows: 7, Cols: 9},
		2: {Rows: 400, Cols: 400, FramesPerFile: 2},
		8: {Detector: Jungfrau, Rows: 1024, Cols: 2048, FramesPerFile: 2},
	} {
		path := filepath.Join(t.TempDir(), "run_master_0.json")
		w := must(Create(path, opt))
		must(0, w.Write(testStack(opt.Rows, opt.Cols, 3)))
		if done := must(filepath.Glob(filepath.Join(filepath.Dir(path), "*.raw"))); done != nil {
			t.Errorf("%v have their names before Commit", done)
		}
		must(0, w.Commit())
		must(0, w.Close())
		r := open(t, path, Options{})
		expect(t, r, 2, upTo(1, 3), pixel)
		expectSummary(t, r, "3 0 0 0")
		if m := r.Metadata(); m.DataFiles != files || m.FramesPlanned != 3 || m.Exposure != 10e-6 || m.Period != 1e-3 {
			t.Errorf("got %+v", m)
		}
	}
}

func TestWriterKeepsOrReplacesARun(t *testing.T) {
	dir := t.TempDir()
	path, opt := filepath.Join(dir, "run_master_0.json"), WriterOptions{Rows: 2, Cols: 3, FramesPerFile: 1}
	w := must(Create(path, opt))
	must(0, w.Write(testStack(2, 3, 4)))
	_, err := Create(path, opt)
	expectError(t, err, "already being written")
	expectError(t, w.Write(testStack(2, 3, 1)), "must rise")
	expectError(t, w.Write(testStack(3, 2, 1)), "2×3")
	must(0, w.Commit())
	if _, err := Create(path, opt); !errors.Is(err, fs.ErrExist) {
		t.Errorf("got %v for a run that exists", err)
	}
	opt.Force = true
	w = must(Create(path, opt))
	must(0, w.Write(testStack(2, 3, 2)))
	must(0, w.Close())
	expectError(t, w.Commit(), "closed")
	if left := must(os.ReadDir(dir)); len(left) != 5 {
		t.Errorf("Close leaves %v, want the earlier run alone", left)
	}
	w = must(Create(path, opt))
	must(0, w.Write(testStack(2, 3, 2)))
	must(0, w.Commit())
	expect(t, open(t, path, Options{}), 4, upTo(1, 2), pixel)
}
