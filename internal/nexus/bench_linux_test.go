package nexus

import (
	"cmp"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/hdf5/hdf5test"
)

const benchRows, benchCols, benchStack, benchStacks = 514, 1030, 32, 128

// BenchmarkWriter writes files of 4096 int16 frames with one photon a pixel, from Create to Commit.
// They go into PHOTONFLOW_BENCH_DIR, or else /dev/shm, and take 720 MB. "packing" and "storing" are
// the two halves alone: that on all cores, and that on one.
//
//	go test -run '^$' -bench Writer -benchtime 5x -cpu 1,16 ./internal/nexus
func BenchmarkWriter(b *testing.B) {
	hdf5test.Need(b)
	parent := cmp.Or(os.Getenv("PHOTONFLOW_BENCH_DIR"), "/dev/shm")
	dir, err := os.MkdirTemp(parent, "photonflow-bench-")
	must(b, err)
	defer os.RemoveAll(dir)
	spec := Spec{DType: frame.Int16, Rows: benchRows, Cols: benchCols}
	plain := photonFrames()
	files := func(b *testing.B, add func(*Writer) error) {
		var took watch
		for range b.N {
			took.start()
			w, err := Create(filepath.Join(dir, "frames.h5"), spec)
			must(b, err)
			for range benchStacks {
				must(b, add(w))
			}
			path, err := w.Commit(true, nil, nil)
			must(b, err)
			took.stop()
			info, err := os.Stat(path)
			must(b, cmp.Or(err, os.Remove(path)))
			b.ReportMetric(float64(benchStacks*plain.ByteSize())/float64(info.Size()), "ratio")
		}
		took.report(b)
	}
	b.Run("file", func(b *testing.B) { files(b, func(w *Writer) error { return w.Append(plain) }) })
	b.Run("packing", func(b *testing.B) {
		var took watch
		p, packed := newPacker(&spec), new(batch)
		took.start()
		for range b.N * benchStacks {
			p.pack(packed, plain.Bytes(), plain.Numbers)
		}
		took.stop()
		took.report(b)
	})
	b.Run("storing", func(b *testing.B) {
		packed := new(batch)
		newPacker(&spec).pack(packed, plain.Bytes(), plain.Numbers)
		files(b, func(w *Writer) error { return w.store(packed) })
	})
}

func photonFrames() frame.Stack {
	const each = benchRows * benchCols
	r, pixels := rand.New(rand.NewPCG(1, 1)), make([]int16, benchStack*each)
	for i := range pixels {
		for p := r.Float64(); p > 1/math.E; p *= r.Float64() {
			pixels[i]++
		}
	}
	frames, _ := frame.StackOf(pixels, benchRows, benchCols, 1)
	return frames
}

// A watch adds up the time on the clock, and that of all the process's threads.
type watch struct {
	wall, cpu time.Duration
	started   time.Time
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func (w *watch) start() {
	w.started = time.Now()
	w.cpu -= cpuTime()
}

func (w *watch) stop() {
	w.wall += time.Since(w.started)
	w.cpu += cpuTime()
}

func (w *watch) report(b *testing.B) {
	frames := float64(b.N * benchStacks * benchStack)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(frames/w.wall.Seconds(), "frames/s")
	b.ReportMetric(w.cpu.Seconds()*1e6/frames, "cpu-µs/frame")
}
