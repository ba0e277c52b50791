package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/analysis/pixelhist"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/photon"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/internal/stage"
)

// TakeData tells the spec of the runs that it is for, before Open. If they are .clust files, the job has no pedestal
// and no search, and gives their clusters to the other analyses.
func (s *Spec) TakeData(names ...string) error {
	stored := slices.IndexFunc(names, source.HoldsClusters)
	raw := slices.IndexFunc(names, func(name string) bool { return !source.HoldsClusters(name) })
	switch {
	case stored < 0:
		return nil
	case s.Search == nil:
		return setting.Usagef("%s holds clusters, and %s needs frames", names[stored], s.Name())
	case raw >= 0:
		return setting.Usagef("%s holds clusters and %s frames; give runs of one sort", names[stored], names[raw])
	}
	s.stored, s.Imaging.Always = true, true
	return nil
}

// Stored reports whether the data are .clust files.
func (s *Spec) Stored() bool { return s.stored }

// checkStored refuses the settings that only frames have a use for.
func (s *Spec) checkStored() error {
	forFrames := []setting.Name{
		"dark", "dark_frames", "pedestal", "pedestal_window", "epoch", "n_sigma", "track_noise", "hist_bins",
		"common_mode", "lit_darks", "negative", "relock", "keep_incomplete",
	}
	changed := s.Settings().Only(forFrames...).Changed(NewFind().Settings())
	if s.Search.NSigma == 0 { // which is the default too
		delete(changed, "n_sigma")
	}
	for _, kind := range []*result.Kind{search.Mask, search.Pedestal, pixelhist.Histogram} {
		if len(s.Outputs[kind]) > 0 {
			changed[kind.Setting] = ""
		}
	}
	if s.Carry {
		changed[s.CarrySetting().Name] = ""
	}
	if names := slices.Sorted(maps.Keys(changed)); len(names) > 0 {
		return setting.Usagef("%v is for frames, and the data are clusters that have been found already; leave it out", names[0])
	}
	return nil
}

// openStored opens a .clust file. A size or a type that is the default yields to the file's sidecar.
func (r *Runner) openStored(name string, opt source.Options) (source.Sequence, error) {
	given, usual := r.spec.Search.Format(), search.Default().Format()
	if given.Size == usual.Size {
		given.Size = 0
	}
	if given.DType == usual.DType {
		given.DType = 0
	}
	file, err := source.OpenClusters(name, given, opt)
	if err != nil {
		return nil, err
	}
	if file.Format().Size == 2 {
		_ = file.Close()
		return nil, fmt.Errorf("%s has clusters of 2×2, and an energy or a position needs 3×3 or more", name)
	}
	return file, nil
}

// feedStored gives a file's clusters to the analyses. With more than one thread, the next batch is read meanwhile.
func (run *Run) feedStored(ctx context.Context, file *source.Clusters, step report.Step) error {
	r := run.runner
	size, ahead := storedBatchBytes(r.dev, r.pipe.Threads()), min(r.pipe.Threads()-1, 1)
	rooms := stage.NewPool(r.dev.AllocHost)
	defer rooms.Close()
	read := func() (*cluster.Batch, error) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		room, err := rooms.Get(size, nil)
		if err != nil {
			return nil, err
		}
		defer room.Release()
		return file.ReadBatch(room)
	}
	batch, err := read()
	for err == nil {
		var next *cluster.Batch
		var errTake, errRead error
		parallel.For(1+ahead, 2, func(_, task int) {
			if task == 0 {
				errTake = r.deliver(batch)
				batch.Release() // so that a lone thread reads into the memory that is in its cache
			} else {
				next, errRead = read()
			}
		})
		if errTake != nil {
			if next != nil {
				next.Release()
			}
			return blameFormat(errTake, file)
		}
		step.Advance(file.Stats())
		batch, err = next, errRead
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// blameFormat names the likely cause of a centre outside the sensor, in a file that the user had to describe.
func blameFormat(err error, file *source.Clusters) error {
	if _, stray := errors.AsType[*photon.CentreError](err); !stray || file.HasSidecar() {
		return err
	}
	return setting.Errorf("%w; it has no sidecar, so check %v, %v and %v", err, setting.Name("shape"), setting.Name("size"), setting.Name("dtype"))
}

// storedBatchBytes is small enough for a core's cache, unless several cores or a GPU share the work.
func storedBatchBytes(dev *device.Device, threads int) int {
	const forOneCore, most = 512 << 10, 16 << 20
	if dev.IsGPU() {
		return most
	}
	return min(forOneCore*threads*threads, most)
}
