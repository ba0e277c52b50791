package photon

import (
	"context"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/stage"
)

// read copies a sum within the GPU's memory, which takes microseconds. The download then holds up nothing.
func (b *cudaBackend) read(s sum, dst []byte) (finishRead, error) {
	var err error
	switch {
	case s == imageSum:
		elements := len(dst) / 4
		err = b.stream.Launch(b.readImage, threadEach(elements),
			b.imageBytes.Arg(), b.sums[s].Arg(), device.Arg(elements), b.snapshot.Arg())
	case s == hitsSum && b.Zoom > 0:
		err = b.stream.Launch(b.readHits, threadEach(b.pixels()), b.imageBytes.Arg(), b.sums[s].Arg(),
			device.Arg(b.windows()), device.Arg(b.Rows), device.Arg(b.Cols), device.Arg(b.Zoom), b.snapshot.Arg())
	default:
		err = b.stream.Copy(b.snapshot, 0, b.sums[s], 0, len(dst))
	}
	if err != nil {
		return nil, err
	}
	return b.download(dst)
}

func (b *cudaBackend) sumSlices(from, to int, dst []uint64) (finishRead, error) {
	err := b.stream.Launch(b.readSlices, threadEach(b.pixels()),
		b.sums[slicesSum].Arg(), device.Arg(b.pixels()), device.Arg(from), device.Arg(to), b.snapshot.Arg())
	if err != nil {
		return nil, err
	}
	return b.download(raw.Bytes(dst))
}

func threadEach(n int) device.Grid {
	const threads = 256
	return stage.Line(stage.Ceil(n, threads), threads)
}

// download returns the rest of a read whose snapshot has just been queued. It does not use the back end's stream.
func (b *cudaBackend) download(dst []byte) (finishRead, error) {
	finish := func() error {
		if err := b.copied.Wait(context.Background()); err != nil {
			return err
		}
		return stage.Read(dst, b.snapshot)
	}
	return finish, b.stream.Record(b.copied)
}
