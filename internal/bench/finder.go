package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis/clusterfile"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/steady"
	"github.com/photonflow/photonflow/pedestal"
)

// FinderPaths are the ways from frames to clusters that Finder times. The first four need a GPU.
var FinderPaths = []string{"view", "copy", "pageable", "resident", "file", "file-clust", "cpu"}

const gpuPaths = 4

// FinderOptions say what Finder measures.
type FinderOptions struct {
	Input
	Batch   int // frames in each call
	Chunk   int // 0 is the finder's default
	Repeats int
	DType   frame.DType
	Sizes   []int
	Streams []int    // for the paths view and copy; the others take the last
	Threads []int    // for the path cpu
	Paths   []string // none is all that the device has
	// Independent follows each row of the path cpu that has several threads with one for as many
	// finders of one thread.
	Independent bool
	// The cures of the search. The pedestal is trained without them.
	CommonMode steady.Shape
	Relock     bool
	Scratch    string // where the file paths put their files
}

type finderBench struct {
	*session
	FinderOptions
	block [2]int // of CommonMode
}

// Finder times the cluster finder on each path, prints a table and writes throughput.csv.
func Finder(ctx context.Context, setup Setup, opt FinderOptions) (err error) {
	if err := opt.check(setup.Device); err != nil {
		return err
	}
	b := &finderBench{FinderOptions: opt}
	info := opt.Data.Info()
	readout, _ := steady.ReadoutBlock(info.Rows, info.Cols, false)
	if b.block, err = opt.CommonMode.Block(info.Rows, info.Cols, readout); err != nil {
		return fmt.Errorf("common mode %q: %w", opt.CommonMode, err)
	}
	if b.session, err = setup.start(ctx, opt.Input); err != nil {
		return err
	}
	defer b.close()
	fmt.Fprintf(b.Out, "%d frames of %d×%d, %v records, median of %d passes\n\n", opt.Frames, opt.Data.Info().Rows, opt.Data.Info().Cols, opt.DType, opt.Repeats)
	fmt.Fprintf(b.Out, "%-8s %-11s %10s %9s %14s %10s %6s  %s\n", "config", "path", "frames/s", "µs/frame", "clusters/frame", "ceiling", "share", "set by")
	var rows []row
	for _, size := range opt.Sizes {
		for _, path := range b.Paths {
			for _, o := range b.variants(path, size) {
				paths := []string{path}
				if path == "cpu" && opt.Independent && o.Threads > 1 {
					paths = append(paths, independentPath)
				}
				for _, path := range paths {
					r, err := b.measure(ctx, path, o)
					if err != nil {
						return fmt.Errorf("size %d, path %s: %w", size, path, err)
					}
					rows = append(rows, r)
				}
			}
		}
	}
	return b.writeCSV("throughput.csv", table(rows))
}

func (b *FinderOptions) check(dev *device.Device) error {
	usable := FinderPaths
	if !dev.IsGPU() {
		usable = usable[gpuPaths:]
	}
	if len(b.Paths) == 0 {
		b.Paths = usable
	}
	for _, path := range b.Paths {
		if !slices.Contains(usable, path) {
			return fmt.Errorf("path %q: %v has %s", path, dev, strings.Join(usable, ", "))
		}
	}
	for _, size := range b.Sizes { // a bad size should not wait for the good ones
		f, err := cluster.NewFinder(device.CPU(), 1, 1, cluster.Options{Size: size, DType: b.DType})
		if err != nil {
			return err
		}
		_ = f.Close()
	}
	return nil
}

// variants returns the settings with which a path is run.
func (b *finderBench) variants(path string, size int) (all []cluster.Options) {
	o := cluster.Options{Size: size, DType: b.DType, Mask: b.Data.Info().Mask, Batch: b.Chunk, Streams: b.Streams[len(b.Streams)-1]}
	o.CommonMode, o.Relock = b.block, b.Relock
	switch path {
	case "view", "copy":
		for _, o.Streams = range b.Streams {
			all = append(all, o)
		}
		return all
	case "cpu":
		for _, o.Threads = range b.Threads {
			all = append(all, o)
		}
		return all
	case "resident":
		o.Records = cluster.OnDevice
	}
	return []cluster.Options{o}
}

func (b *finderBench) measure(ctx context.Context, path string, o cluster.Options) (row, error) {
	run, onGPU := b.inMemory, b.Device.IsGPU() && path != "cpu"
	if strings.HasPrefix(path, "file") {
		run = b.fromFiles
	} else if path == independentPath {
		run, onGPU = b.independent, false
	}
	t, frames, clusters, err := run(ctx, path, o)
	if err != nil {
		return nil, err
	}
	perFrame, seconds := float64(clusters)/float64(frames), t.Seconds()/float64(frames)
	in, out := b.work.frameBytes(), perFrame*float64(cluster.Format{Size: o.Size, DType: o.DType}.RecordSize())
	if path == "file" {
		out = 0
	}
	copied := map[string]float64{"copy": out, "pageable": in, "file": in, "file-clust": in + out}[path]
	least, label := b.ceilings.hostMemory(2*copied), fmt.Sprintf("%dx%d_s%d", o.Size, o.Size, o.Streams)
	switch {
	case !onGPU:
		if o.Streams = 0; o.Threads == 0 {
			o.Threads = b.Device.Info().Processors
		}
		least, label = b.ceilings.hostMemory(2*copied+in+out), fmt.Sprintf("%dx%d_t%d", o.Size, o.Size, o.Threads)
	case path == "resident":
		least = b.ceilings.gpuMemory(in + out)
	default:
		link, err := b.ceilings.link(ctx, in, out)
		if err != nil {
			return nil, err
		}
		least = least.or(link)
	}
	fmt.Fprintf(b.Out, "%-8s %-11s %10.0f %9.2f %14.1f %10.0f %5.0f%%  %s\n",
		label, path, 1/seconds, 1e6*seconds, perFrame, 1/least.seconds, 100*least.seconds/seconds, least.name)
	return row{
		"label", label, "cluster_dim", o.Size, "dtype", o.DType, "n_streams", o.Streams, "threads", o.Threads, "path", path,
		"batch", b.Batch, "n_frames", frames, "repeats", b.Repeats, "wall_s", t.Seconds(), "fps", 1 / seconds,
		"us_per_frame", 1e6 * seconds, "clusters_per_frame", perFrame, "ceiling_fps", 1 / least.seconds, "ceiling", least.name,
	}, nil
}

// inMemory times a path that starts from frames in host or GPU memory.
func (b *finderBench) inMemory(ctx context.Context, path string, o cluster.Options) (t time.Duration, n, clusters int, err error) {
	dev, frames, err := b.work.take(path, o.Threads)
	if err != nil {
		return 0, 0, 0, err
	}
	f, err := cluster.NewFinder(dev, frames.Shape()[1], frames.Shape()[2], o)
	if err != nil {
		return 0, 0, 0, err
	}
	defer f.Close()
	if err := f.SetPedestal(b.pedestal); err != nil {
		return 0, 0, 0, err
	}
	t, err = median(ctx, b.Repeats, timed(func() error {
		clusters = 0
		return inBatches(frames, b.Batch, func(part frame.Stack) error {
			if path != "copy" {
				n, err := countClusters(ctx, f, part)
				clusters += n
				return err
			}
			found, err := f.Find(ctx, part)
			for _, c := range found {
				clusters += c.Len()
			}
			return err
		})
	}))
	return t, frames.Len(), clusters, err
}

func countClusters(ctx context.Context, f *cluster.Finder, frames frame.Stack) (n int, err error) {
	for v, err := range f.Views(ctx, frames) {
		if err != nil {
			return n, err
		}
		n += v.Total()
	}
	return n, nil
}

// fromFiles times what the find command does once it has started: from raw files to a spectrum or a .clust file.
func (b *finderBench) fromFiles(ctx context.Context, path string, o cluster.Options) (t time.Duration, n, clusters int, err error) {
	master, err := b.work.inFiles(b.Scratch)
	if err != nil {
		return 0, 0, 0, err
	}
	spec := job.NewFind()
	spec.Search.Size, spec.Search.DType, spec.Batch = o.Size, o.DType, b.Chunk
	spec.Pedestal, spec.CommonMode, spec.Search.Relock = "<pedestal>", b.CommonMode, b.Relock
	hooks := job.Hooks{
		OpenDevice: func(string) (*device.Device, error) { return b.Device, nil },
		Pedestals:  map[string]*pedestal.Pedestal{spec.Pedestal: b.pedestal},
	}
	if o.Mask != nil {
		mask, err := frame.Of(o.Mask, b.info.Rows, b.info.Cols)
		if err != nil {
			return 0, 0, 0, err
		}
		spec.Mask, hooks.Arrays = "<mask>", map[string]frame.Array{"<mask>": mask}
	}
	kind := clusterfile.Clusters
	if path == "file" {
		kind = search.Spectrum
	}
	spec.Outputs[kind] = []string{filepath.Join(filepath.Dir(master), kind.ScanFile)}
	runner, err := job.Open(ctx, spec, hooks)
	if err != nil {
		return 0, 0, 0, err
	}
	defer runner.Close()
	t, err = median(ctx, b.Repeats, func() (time.Duration, error) {
		summary, err := runner.Run(ctx, master, spec.Outputs)
		if err != nil {
			return 0, err
		}
		for _, written := range summary.Outputs {
			_ = os.Remove(written)
		}
		clusters = summary.Stats().Clusters
		return time.Duration((summary.Seconds + summary.FinishSeconds) * float64(time.Second)), summary.Stop
	})
	return t, b.Frames, clusters, err
}
