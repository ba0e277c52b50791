package photon

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/internal/stage"
)

// The workload is MOENCH's. Its 95 MB of records are more than any cache keeps.
const (
	benchSide     = 400
	benchFrames   = 1024
	benchClusters = 2316 // in a frame
	benchBatch    = 128  // frames
)

var benchScene = sync.OnceValue(func() *scene {
	return flatField(seeded(1), usual, benchSide, benchSide, benchFrames, benchClusters)
})

type pass struct {
	name string
	opt  Options
}

var benchPasses = sync.OnceValue(func() []pass {
	base := Options{
		Rows: benchSide, Cols: benchSide, Format: usual, Factor: randomFactors(seeded(2), benchSide*benchSide),
		Windows: [][2]float32{{900, 1500}}, SpectrumBins: 2048, SpectrumRange: [2]float64{0, 8192},
	}
	picture, offsets, moments := base, base, base
	picture.Tables, picture.Zoom, picture.HitMap = []*Table{train(benchScene(), benchSide, benchSide)}, 8, true
	isolated := picture
	isolated.Isolated, offsets.Offsets, moments.Moments = true, true, true
	return []pass{
		{"image", picture}, {"isolated", isolated}, {"offsets", offsets}, {"moments", moments}, {"spectrum", base},
	}
})

func reportRate(b *testing.B, framesEach int) {
	frames := float64(b.N * framesEach)
	b.ReportMetric(frames*benchClusters/b.Elapsed().Seconds()/1e6, "Mclusters/s")
	b.ReportMetric(b.Elapsed().Seconds()*1e6/frames, "µs/frame")
}

// benchAdd adds one batch in each turn. The records are already on the device.
func benchAdd(b *testing.B, f form, opt Options, batchFrames int) {
	e, s := f.open(b, opt), benchScene()
	all := must(s.array().To(f.dev))
	defer all.Release()
	var batches []frame.Array
	for from := 0; from < benchFrames; from += batchFrames {
		batches = append(batches, must(all.Slice(from*benchClusters, (from+batchFrames)*benchClusters)))
	}
	ok(b, e.Add(batches[0], s.counts[:batchFrames], nil))
	b.ReportAllocs()
	for i := 1; b.Loop(); i++ {
		ok(b, e.Add(batches[i%len(batches)], s.counts[:batchFrames], nil))
	}
	reportRate(b, batchFrames)
	if gpu, onGPU := e.backend.(*cudaBackend); onGPU {
		b.ReportMetric(gpuTime(b, gpu, batches, s.counts[:batchFrames])/float64(batchFrames), "GPU-µs/frame")
	}
}

// gpuTime returns how many µs the GPU is busy with a batch: the time of Add, less the launch and the wait for its end.
func gpuTime(b *testing.B, gpu *cudaBackend, batches []frame.Array, counts []int) float64 {
	const launches = 200
	start, end := must(gpu.dev.NewTimingEvent()), must(gpu.dev.NewTimingEvent())
	defer start.Close()
	defer end.Close()
	ok(b, gpu.stream.Record(start))
	for i := range launches {
		ok(b, gpu.queue(batches[i%len(batches)], counts, nil))
	}
	ok(b, errors.Join(gpu.stream.Record(end), gpu.stream.Synchronize()))
	return must(end.Since(start)).Seconds() * 1e6 / launches
}

// eachCPUPass runs bench for each pass, on 1, 2, 4 and more threads.
func eachCPUPass(b *testing.B, bench func(b *testing.B, opt Options)) {
	for _, p := range benchPasses() {
		for p.opt.Threads = 1; p.opt.Threads <= runtime.GOMAXPROCS(0); p.opt.Threads *= 2 {
			b.Run(fmt.Sprintf("%s/threads=%d", p.name, p.opt.Threads), func(b *testing.B) { bench(b, p.opt) })
		}
	}
}

func BenchmarkCPU(b *testing.B) {
	eachCPUPass(b, func(b *testing.B, opt Options) { benchAdd(b, form{dev: device.CPU()}, opt, benchBatch) })
	picture := benchPasses()[0].opt
	picture.Threads = 1
	b.Run("portable", func(b *testing.B) { benchAdd(b, form{dev: device.CPU(), portable: true}, picture, benchBatch) })
	b.Run("reference", func(b *testing.B) { benchAdd(b, referenceForm(), picture, benchBatch) })
}

func BenchmarkGPU(b *testing.B) {
	f := form{dev: gputest.Open(b)}
	for _, p := range benchPasses() {
		b.Run(p.name+"/128", func(b *testing.B) { benchAdd(b, f, p.opt, benchBatch) })
		b.Run(p.name+"/1024", func(b *testing.B) { benchAdd(b, f, p.opt, benchFrames) })
	}
}

// BenchmarkFile includes reading a .clust file from the page cache, on the goroutine that adds.
func BenchmarkFile(b *testing.B) {
	path, s := filepath.Join(b.TempDir(), "flat.clust"), benchScene()
	w := must(cluster.Create(path, usual, cluster.WriterOptions{}))
	defer w.Close()
	for f := range benchFrames {
		ok(b, w.Write(cluster.Clusters{Format: usual, Number: uint64(f), Records: s.frames(f, f+1).records}))
	}
	ok(b, w.Commit(true))
	eachCPUPass(b, func(b *testing.B, opt Options) {
		room := must(device.CPU().Alloc(stage.BatchBytes))
		e := form{dev: device.CPU()}.open(b, opt)
		for b.Loop() {
			addFile(b, e, path, room)
		}
		reportRate(b, benchFrames)
	})
}

func addFile(b *testing.B, e *Engine, path string, room *device.Buffer) {
	r := must(cluster.Open(path, usual))
	defer r.Close()
	for {
		batch, err := r.ReadBatch(room)
		if errors.Is(err, io.EOF) {
			return
		}
		ok(b, err)
		ok(b, e.Add(must(batch.Records()), batch.Counts(), nil))
		batch.Release()
	}
}
