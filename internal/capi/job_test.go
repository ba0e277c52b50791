package capi_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/npy"
)

// A pyJob is a job under way, with what Python has gathered of it.
type pyJob struct {
	*python
	handle  pyHandle
	records []byte
}

type pyNeed struct {
	Run      string
	From, To int
}

type pyOutcome struct {
	Summary struct {
		Finished         bool
		Frames, Clusters int
		Skipped          int `json:"skipped_runs"`
	}
	Results         map[string]struct{ Arrays map[string]goArray }
	Numbers, Counts goArray
}

// startFind starts a task on n of litFrames, and on dark frames, which are both Python's.
func (py *python) startFind(task string, n int, more args) *pyJob {
	settings := args{"dark": "<dark>", "device": "cpu", "threads": 3, "batch": 4, "epoch": 0}
	for name, value := range more {
		settings[name] = value
	}
	lent := args{"<dark>": []int{20, rows, cols}, "<data>": []int{n, rows, cols}}
	start := args{"task": task, "data": []string{"<data>"}, "settings": settings, "lent": lent, "clusters": true}
	return &pyJob{python: py, handle: call[pyHandle](py, "job.start", start)}
}

// serve gives frames until the job ends, or until it needs data from the position stop on.
func (j *pyJob) serve(stop int) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		news := call[struct {
			Need    *pyNeed
			Records []goArray
			Ended   bool
		}](j.python, "job.poll", args{"job": j.handle})
		for _, piece := range news.Records {
			j.records = append(j.records, take[uint8](piece)...)
		}
		switch need := news.Need; {
		case news.Ended:
			return
		case need == nil:
		case need.Run == "<dark>":
			j.do("job.give", args{"job": j.handle, "frames": darkFrames(min(10, need.To-need.From))})
		case need.From >= stop:
			return
		default:
			j.do("job.give", args{"job": j.handle, "frames": litFrames(need.From, min(10, need.To-need.From))})
		}
	}
	j.Fatal("a job does not end")
}

// result also returns the hit map, and releases all arrays.
func (j *pyJob) result() (o pyOutcome, hits []uint64, err error) {
	if o, err = try[pyOutcome](j.python, "job.result", args{"job": j.handle}); err != nil {
		return o, nil, err
	}
	for name, result := range o.Results {
		for _, array := range result.Arrays {
			if name == "hitmap" {
				hits = take[uint64](array)
			} else {
				take[uint8](array)
			}
		}
	}
	take[uint64](o.Numbers)
	take[int64](o.Counts)
	return o, hits, nil
}

func hitsOf(frames int) []uint64 {
	hits := make([]uint64, pixels)
	for i := range frames {
		x, y, _ := photonOf(i)
		hits[y*cols+x]++
	}
	return hits
}

const allFrames = 1 << 30

func TestThreadsEachRunAJob(t *testing.T) {
	py := newPython(t)
	py.threads(3, func(thread int) {
		n := 25 + 10*thread
		j := py.startFind("find", n, nil)
		defer j.handle.release()
		j.serve(allFrames)
		o, hits, err := j.result()
		py.must(err)
		if !o.Summary.Finished || o.Summary.Clusters != n || !bytes.Equal(j.records, recordsOf(0, n)) || !slices.Equal(hits, hitsOf(n)) {
			t.Errorf("%d frames give %+v, and %d bytes of records", n, o.Summary, len(j.records))
		}
	})
}

func TestStoppedJobKeepsItsFrames(t *testing.T) {
	py := newPython(t)
	for failed, want := range map[bool]string{false: "a.clust", true: "a.clust.partial"} {
		dir := t.TempDir()
		j := py.startFind("find", 100, args{"output": filepath.Join(dir, "a.clust")})
		j.serve(20)
		py.do("job.stop", args{"job": j.handle, "failed": failed})
		py.do("job.give", args{"job": j.handle, "frames": litFrames(20, 10)}) // too late, and its loan still comes back
		o, hits, err := j.result()
		if failed {
			py.wantError(err, "could not be read")
		} else if err != nil || o.Summary.Finished || !slices.Equal(hits, hitsOf(20)) {
			t.Errorf("a stop gives %+v and %v", o.Summary, err)
		}
		j.handle.release()
		info, err := os.Stat(filepath.Join(dir, want))
		if py.must(err); int(info.Size()) != 20*8+len(recordsOf(0, 20)) {
			t.Errorf("%s has %d bytes", want, info.Size())
		}
	}
}

func TestJobIsReleasedDuringUse(t *testing.T) {
	py := newPython(t)
	j := py.startFind("find", 100, nil)
	j.serve(20)
	py.untilReleased(j.handle.release, func() error {
		news, err := try[struct{ Records []goArray }](py, "job.poll", args{"job": j.handle})
		for _, piece := range news.Records {
			take[uint8](piece)
		}
		return err
	})
	// The job ends by itself, and a later call brings its loans back.
	for deadline := time.Now().Add(patience); py.lent() > 0 && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		py.do("objects", nil)
	}
}

func TestPanicOfAJobIsItsError(t *testing.T) {
	py := newPython(t)
	for _, task := range []string{"test.panic", "test.panic_in_a_batch"} {
		j := py.startFind(task, 30, nil)
		j.serve(allFrames)
		_, _, err := j.result()
		py.wantError(err, "internal error: boom$")
		j.handle.release()
	}
}

func TestJobErrorNamesKeywordsAndLeavesPathsAlone(t *testing.T) {
	py := newPython(t)
	path := filepath.Join(t.TempDir(), "a --force --n-sigma.npy")
	py.must(os.WriteFile(path, nil, 0o666))
	j := py.startFind("find", 30, args{"hitmap": path})
	defer j.handle.release()
	j.serve(allFrames)
	_, _, err := j.result()
	py.wantError(err, `a --force --n-sigma\.npy exists; force=True replaces it$`)
}

func TestScanJob(t *testing.T) {
	py, dir := newPython(t), t.TempDir()
	save := func(name string, frames pyArray) string {
		var file bytes.Buffer
		py.must(npy.WriteHeader(&file, frame.Uint16, frames.shape...))
		path := filepath.Join(dir, name)
		py.must(os.WriteFile(path, append(file.Bytes(), frames.bytes...), 0o666))
		return path
	}
	var runs []string
	for i := range 4 {
		runs = append(runs, save(fmt.Sprintf("run%d.npy", i), litFrames(10*i, 10)))
	}
	settings := args{"dark": save("dark.npy", darkFrames(20)), "device": "cpu", "epoch": 5, "carry_pedestal": true}
	for _, skipped := range []int{0, 4} {
		start := args{"task": "scan", "job": "find", "data": runs, "folder": filepath.Join(dir, "out"), "settings": settings}
		j := &pyJob{python: py, handle: call[pyHandle](py, "job.start", start)}
		j.serve(allFrames)
		o, hits, err := j.result()
		if err != nil || o.Summary.Frames != 40 || o.Summary.Skipped != skipped || !slices.Equal(hits, hitsOf(40)) {
			t.Errorf("%+v and %v, want %d runs skipped", o.Summary, err, skipped)
		}
		j.handle.release()
	}
}
