package capi_test

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
)

type pyFile struct{ File pyHandle }

// writeFrame writes the one cluster of the frame with that number.
func (py *python) writeFrame(file pyHandle, number int) error {
	records := recordsOf(number, 1)
	_, err := try[any](py, "clust.write", args{
		"file": file, "size": 3, "dtype": "int32", "number": number, "records": input(records, len(records)),
	})
	return err
}

// readFrame checks the next frame against writeFrame's, and returns its number, or -1 at the end.
func (py *python) readFrame(file pyHandle) (number int, err error) {
	pair, err := try[[]json.RawMessage](py, "clust.read", args{"file": file, "clusters": -1})
	if pair == nil {
		return -1, err
	}
	var records goArray
	py.must(json.Unmarshal(pair[0], &records))
	py.must(json.Unmarshal(pair[1], &number))
	if !bytes.Equal(take[uint8](records), recordsOf(number, 1)) {
		py.Errorf("frame %d has the wrong records", number)
	}
	return number, nil
}

// writeClust has threads write the frames from first up to end, in any order.
func (py *python) writeClust(path string, first, end int) {
	file := call[pyFile](py, "clust.create", args{"path": path, "append": first > 0}).File
	defer file.release()
	const threads = 4
	py.threads(threads, func(thread int) {
		for number := first + thread; number < end; number += threads {
			py.must(py.writeFrame(file, number))
		}
	})
	py.threads(2, func(int) { py.do("clust.commit", args{"file": file, "finished": true}) })
}

func TestThreadsShareAClusterFile(t *testing.T) {
	py := newPython(t)
	path := filepath.Join(t.TempDir(), "a.clust")
	py.writeClust(path, 0, 60)
	py.writeClust(path, 60, 100)

	file := call[pyFile](py, "clust.open", args{"path": path}).File
	defer file.release()
	var reads [100]atomic.Int32
	py.threads(4, func(int) {
		for {
			py.do("clust.set_cut", args{"file": file, "gain_map": input(slices.Repeat([]float64{1}, pixels), rows, cols)})
			py.do("clust.tell", args{"file": file})
			number, err := py.readFrame(file)
			py.must(err)
			if number < 0 {
				return
			}
			reads[number].Add(1)
		}
	})
	for number := range reads {
		if n := reads[number].Load(); n != 1 {
			t.Errorf("frame %d was read %d times", number, n)
		}
	}
	if offset := call[int](py, "clust.tell", args{"file": file}); offset != 100*(8+40) {
		t.Errorf("the file ends at %d", offset)
	}
}

func TestClusterFilesAreReleasedDuringUse(t *testing.T) {
	py := newPython(t)
	path := filepath.Join(t.TempDir(), "a.clust")
	py.writeClust(path, 0, 200)
	for range 5 {
		reader := call[pyFile](py, "clust.open", args{"path": path}).File
		py.untilReleased(reader.release, func() error {
			_, err := py.readFrame(reader)
			return err
		})
		writer := call[pyFile](py, "clust.create", args{"path": filepath.Join(t.TempDir(), "b.clust")}).File
		py.untilReleased(writer.release, func() error { return py.writeFrame(writer, 1) })
	}
}

const runFrames = 50

// writeRun returns the master of a run of litFrames, in several files, with numbers from 1.
func (py *python) writeRun() string {
	path := filepath.Join(py.TempDir(), "run_master_0.json")
	w, err := detector.Create(path, detector.WriterOptions{Rows: rows, Cols: cols, FramesPerFile: 16})
	py.must(err)
	defer w.Close()
	frames, err := frame.StackOf(litValues(1, runFrames), rows, cols, 1)
	py.must(err)
	py.must(w.Write(frames))
	py.must(w.Commit())
	return path
}

func (py *python) openRun(path string) pyHandle {
	return call[struct{ Run pyHandle }](py, "file.open", args{"path": path, "threads": 3}).Run
}

type pyRead struct{ Frames, Position, First int }

// readRun checks the frames that it gets against their numbers.
func (py *python) readRun(run pyHandle, position, n int) (pyRead, error) {
	into := make([]uint16, n*pixels)
	read, err := try[pyRead](py, "file.read", args{"run": run, "position": position, "into": output(into, n, rows, cols)})
	if err == nil && !slices.Equal(into[:read.Frames*pixels], litValues(read.First, read.Frames)) {
		py.Errorf("the %d frames from number %d on are wrong", read.Frames, read.First)
	}
	return read, err
}

func TestThreadsReadARun(t *testing.T) {
	py := newPython(t)
	path := py.writeRun()
	h := py.newHistogram(level, nil)
	defer h.release()
	py.threads(4, func(thread int) {
		run := py.openRun(path)
		defer run.release()
		for position := thread; position < runFrames; position += 20 {
			n := min(20, runFrames-position)
			read, err := py.readRun(run, position, 20)
			py.must(err)
			if read != (pyRead{Frames: n, Position: position + n, First: position + 1}) {
				t.Errorf("from position %d: %+v", position, read)
			}
		}
		py.do("histogram.read", args{"histogram": h, "path": path, "most": -1})
	})
	// Each frame has all its pixels at level, but for its photon.
	sum := take[uint64](call[goArray](py, "histogram.sum", args{"histogram": h}))
	if !slices.Equal(sum, []uint64{4 * runFrames * (pixels - 1), 0, 0, 0}) {
		t.Errorf("the histogram of the run has the sum %v", sum)
	}
}

// Python lets one thread at a time read a run. Here they do not take turns, so each may get any one frame.
func TestRunIsReleasedDuringUse(t *testing.T) {
	py := newPython(t)
	path := py.writeRun()
	for range 5 {
		run := py.openRun(path)
		py.untilReleased(run.release, func() error {
			_, err := py.readRun(run, 3, 1)
			return err
		})
	}
}

func TestMissingFileHasItsKind(t *testing.T) {
	py := newPython(t)
	for _, name := range []string{"file.open", "clust.open"} {
		r := py.await(py.begin(name, args{"path": filepath.Join(t.TempDir(), "none.npy")}), false)
		if r.Kind != "not_found" {
			t.Errorf("%s: %s, of the kind %q", name, r.Error, r.Kind)
		}
	}
}
