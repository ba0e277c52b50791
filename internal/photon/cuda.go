package photon

import (
	_ "embed"
	"errors"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/stage"
)

//go:generate ../../scripts/ptx.sh kernels/photon.cu kernels/photon.ptx

//go:embed kernels/photon.ptx
var ptx string

// The shapes that the kernels assume.
const (
	measureThreads     = 1024
	leastBlockClusters = 256
	mostSharedBins     = 8192
	crowdedTile        = 400 // pixels along each side; with the margin, its bits fit 48 KiB of shared memory
)

type cudaBackend struct {
	*config
	dev      *device.Device
	stream   *device.Stream
	module   *device.Module
	memory   *stage.Memory
	uploader *stage.Uploader

	measure, findCrowded            *device.Kernel
	readImage, readHits, readSlices *device.Kernel
	arguments                       []device.Arg // of measure

	sums       [sumCount]*device.Buffer
	imageBytes *device.Buffer // with an image, a part of its counts and of the hit map's: see kernels/image.cuh
	snapshot   *device.Buffer // a reader's copy of a sum
	copied     *device.Event  // after which the snapshot is complete
	strays     *device.Buffer // a word of pinned memory, which the GPU sets if it meets a stray

	// These grow to the size of the largest batch.
	records, crowded, photons *device.Buffer
	starts                    *device.Buffer // pinned: where each frame's records start
}

func newCUDA(c *config, dev *device.Device) (backend, error) {
	stream, err := dev.NewStream()
	if err != nil {
		return nil, err
	}
	b := &cudaBackend{config: c, dev: dev, stream: stream}
	b.memory = stage.NewMemory(dev, stream)
	b.uploader = stage.NewUploader(dev, stream, c.Threads)
	if err := b.open(); err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

func (b *cudaBackend) open() (err error) {
	if b.copied, err = b.dev.NewEvent(); err != nil {
		return err
	}
	if b.strays, err = b.dev.AllocHost(4); err != nil {
		return err
	}
	clear(b.strays.Bytes())
	for s := range sumCount {
		if n := b.bytes(s); n > 0 {
			b.sums[s] = b.memory.Zeros(n)
		}
	}
	if b.Zoom > 0 {
		b.imageBytes = b.memory.Zeros(4 * stage.Ceil(b.bytes(imageSum)/4, 4)) // in whole words
	}
	b.snapshot = b.memory.Zeros(b.readBytes())
	b.arguments = b.measureArguments()
	if err := b.memory.Wait(); err != nil {
		return err
	}
	b.module, err = stage.LoadKernels(b.dev, ptx, map[string]**device.Kernel{
		"measure_" + b.Format.DType.String(): &b.measure,
		"find_crowded":                       &b.findCrowded,
		"read_image":                         &b.readImage,
		"read_hits":                          &b.readHits,
		"read_slices":                        &b.readSlices,
	})
	return err
}

func (b *cudaBackend) name() string { return "cuda" }

func (b *cudaBackend) add(records frame.Array, counts []int, photons []Photon) (strays bool, err error) {
	// The records are the caller's again only when the stream is done with them, also after a failure.
	err = b.queue(records, counts, photons)
	if err := errors.Join(err, b.stream.Synchronize()); err != nil {
		return false, err
	}
	flag := &raw.As[uint32](b.strays.Bytes())[0]
	strays = *flag != 0
	*flag = 0
	return strays, nil
}

func (b *cudaBackend) queue(records frame.Array, counts []int, photons []Photon) error {
	n := records.Shape()[0]
	resident, err := b.resident(records)
	if err != nil {
		return err
	}
	if b.Isolated {
		if err := b.queueCrowded(resident, n, counts); err != nil {
			return err
		}
	}
	var filled *device.Buffer
	if photons != nil {
		if err := grow(&b.photons, n*sizeOf[Photon](), b.dev.Alloc); err != nil {
			return err
		}
		filled = b.photons
	}

	grid := stage.Line(min(stage.Ceil(n, leastBlockClusters), b.dev.Info().Processors), measureThreads)
	grid.SharedMemory = sizeOf[Counts]() / 2 // a block counts in 32 bits
	if b.SpectrumBins <= mostSharedBins {
		grid.SharedMemory += 4 * (b.SpectrumBins + 2)
	}
	copy(b.arguments, []device.Arg{resident, device.Arg(n), b.crowded.Arg(), filled.Arg()})
	if err := b.stream.Launch(b.measure, grid, b.arguments...); err != nil || photons == nil {
		return err
	}
	dst := device.Wrap(raw.Bytes(photons))
	return b.stream.Copy(dst, 0, filled, 0, dst.Len())
}

// resident returns where the kernels can read the records. It copies those that are on the host, or not aligned.
func (b *cudaBackend) resident(records frame.Array) (device.Arg, error) {
	alignment := device.Arg(8)
	if b.Format.DType == frame.Int16 {
		alignment = 2
	}
	if records.OnGPU() && records.Arg()%alignment == 0 {
		return records.Arg(), b.stream.After(records.Buffer().Ready())
	}
	if err := grow(&b.records, records.ByteSize(), b.dev.Alloc); err != nil {
		return 0, err
	}
	return b.records.Arg(), b.uploader.Copy(b.records, 0, records)
}

func (b *cudaBackend) queueCrowded(records device.Arg, n int, counts []int) error {
	const threads, wordPixels = 1024, 16
	err := errors.Join(grow(&b.crowded, n, b.dev.Alloc), grow(&b.starts, 4*(len(counts)+1), b.dev.AllocHost))
	if err != nil {
		return err
	}
	frameStarts(raw.As[int32](b.starts.Bytes())[:0], counts)

	reach := b.Format.Size - 1
	rowWords := (min(b.Cols, crowdedTile)+2*reach)/wordPixels + 2 // the kernel reads two words at a time
	mapWords := (min(b.Rows, crowdedTile) + 2*reach) * rowWords
	grid := device.Grid{
		Blocks:       [3]int{len(counts), stage.Ceil(b.Cols, crowdedTile), stage.Ceil(b.Rows, crowdedTile)},
		Threads:      [3]int{min(threads, 32*stage.Ceil(max(n/len(counts), mapWords/16), 32))},
		SharedMemory: 4 * mapWords,
	}
	return b.stream.Launch(b.findCrowded, grid, records, device.Arg(b.Format.RecordSize()), b.starts.Arg(),
		device.Arg(b.Rows), device.Arg(b.Cols), device.Arg(reach), crowdedTile, device.Arg(rowWords),
		device.Arg(mapWords), b.crowded.Arg())
}

// grow is stage.Grow with room to spare, since batches vary a little and freeing memory stalls the GPU.
func grow(buf **device.Buffer, n int, alloc func(int) (*device.Buffer, error)) error {
	if *buf != nil && (*buf).Len() >= n {
		return nil
	}
	return stage.Grow(buf, n+n/4, alloc)
}

func (b *cudaBackend) clear(s sum) error {
	if b.sums[s] == nil {
		return nil
	}
	if s == imageSum {
		if err := b.stream.Zero(b.imageBytes); err != nil {
			return err
		}
	}
	return b.stream.Zero(b.sums[s])
}

func (b *cudaBackend) close() {
	b.memory.Close()
	b.uploader.Close()
	for _, buf := range []*device.Buffer{b.strays, b.records, b.crowded, b.photons, b.starts} {
		buf.Release()
	}
	_ = b.copied.Close()
	_ = b.module.Close()
	_ = b.stream.Close()
}
