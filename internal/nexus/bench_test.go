package nexus

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/bitshuffle"
	"github.com/photonflow/photonflow/internal/hdf5/hdf5test"
	"github.com/photonflow/photonflow/internal/raw"
)

// BenchmarkWriter writes whole files of int16 frames with one photon a pixel, from Create to Commit.
// The files go into PHOTONFLOW_BENCH_DIR, or else /dev/shm. "packing" writes nothing.
//
//	go test -run '^$' -bench Writer -benchtime 5x -cpu 1,16 ./internal/nexus
func BenchmarkWriter(b *testing.B) {
	hdf5test.Need(b)
	const rows, cols, inStack, stacks = 514, 1030, 32, 128
	dir, err := os.MkdirTemp(cmp.Or(os.Getenv("PHOTONFLOW_BENCH_DIR"), "/dev/shm"), "photonflow-bench-")
	if err != nil {
		b.Skip(err)
	}
	defer os.RemoveAll(dir)
	spec := Spec{DType: frame.Int16, Rows: rows, Cols: cols}
	r, pixels := rand.New(rand.NewPCG(1, 1)), make([]int16, inStack*rows*cols)
	for i := range pixels {
		for p := r.Float64(); p > 1/math.E; p *= r.Float64() {
			pixels[i]++
		}
	}
	planes := make([]int16, len(pixels))
	for at := 0; at < len(pixels); at += rows * cols {
		bitshuffle.Shuffle(raw.Bytes(planes[at:]), raw.Bytes(pixels[at:][:rows*cols]), 2)
	}
	for _, shuffled := range []bool{false, true} {
		frames, _ := frame.StackOf(map[bool][]int16{false: pixels, true: planes}[shuffled], rows, cols, 1)
		report := func(b *testing.B) {
			b.ReportMetric(float64(b.N*stacks*inStack)/b.Elapsed().Seconds(), "frames/s")
		}
		b.Run(fmt.Sprint("packing/shuffled=", shuffled), func(b *testing.B) {
			p, packed := newPacker(&spec), new(batch)
			for range b.N * stacks {
				p.pack(packed, frames.Bytes(), frames.Numbers, shuffled)
			}
			report(b)
		})
		b.Run(fmt.Sprint("file/shuffled=", shuffled), func(b *testing.B) {
			path := filepath.Join(dir, "frames.h5")
			for range b.N {
				w, err := Create(path, spec)
				must(b, err)
				for range stacks {
					must(b, w.append(frames, shuffled))
				}
				_, err = w.Commit(true, nil, nil)
				must(b, err)
				b.StopTimer()
				info, err := os.Stat(path)
				must(b, cmp.Or(err, os.Remove(path)))
				b.ReportMetric(float64(stacks*frames.ByteSize())/float64(info.Size()), "ratio")
				b.StartTimer()
			}
			report(b)
		})
	}
}
