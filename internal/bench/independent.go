package bench

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/fault"
)

// independentPath names the rows that FinderOptions.Independent adds.
const independentPath = "independent"

// independent times o.Threads finders of one thread at once, each on its own share of the frames.
// They wait for nothing, so the sum of their rates is what one finder can hope for on those threads.
func (b *finderBench) independent(
	ctx context.Context, _ string, o cluster.Options,
) (t time.Duration, n, clusters int, err error) {
	dev, frames, err := b.work.take("cpu", o.Threads)
	if err != nil {
		return 0, 0, 0, err
	}
	n = frames.Len()
	finders := make([]*cluster.Finder, min(o.Threads, n))
	o.Threads = 1
	for i := range finders {
		if finders[i], err = cluster.NewFinder(dev, b.info.Rows, b.info.Cols, o); err != nil {
			return 0, 0, 0, err
		}
		defer finders[i].Close()
		if err := finders[i].SetPedestal(b.pedestal); err != nil {
			return 0, 0, 0, err
		}
	}

	rates, found := make([]float64, len(finders)), make([]int, len(finders))
	search := func(i int) error {
		share, err := frames.Slice(i*n/len(finders), (i+1)*n/len(finders))
		if err != nil {
			return err
		}
		start := time.Now()
		found[i] = 0
		err = inBatches(share, b.Batch, func(part frame.Stack) error {
			more, err := countClusters(ctx, finders[i], part)
			found[i] += more
			return err
		})
		rates[i] = float64(share.Len()) / time.Since(start).Seconds()
		return err
	}
	t, err = median(ctx, b.Repeats, func() (time.Duration, error) {
		var all sync.WaitGroup
		errs := make([]error, len(finders))
		for i := range finders {
			all.Go(func() { errs[i] = fault.Catch(func() error { return search(i) }) })
		}
		all.Wait()
		var rate float64
		clusters = 0
		for i := range finders {
			rate += rates[i]
			clusters += found[i]
		}
		return time.Duration(float64(n) / rate * float64(time.Second)), errors.Join(errs...)
	})
	return t, n, clusters, err
}
