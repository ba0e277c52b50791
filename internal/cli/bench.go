package cli

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/histogram"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/bench"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/internal/steady"
)

func newBenchCommand() *cobra.Command {
	return newGroup("bench", "Measure photonflow beside the limits of this machine",
		newBenchFinderCommand(), newBenchHistCommand(), newBenchCallCommand(), newBenchRingCommand(), newBenchLiveCommand(), newRingReaderCommand())
}

// newGroup returns a command that only has subcommands.
func newGroup(name, short string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(members...)
	return cmd
}

// newBenchmark returns a command with the flags that every measurement has. Its results go in a folder of their own.
func newBenchmark(use, short, tag string, run func(*cobra.Command, bench.Setup, []string) error) *cobra.Command {
	var compute job.Computing
	var setup bench.Setup
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, args []string) (err error) {
		if strings.ContainsAny(tag, `/\`) {
			return setting.Usagef("--tag %q is part of a folder's name; use --output-dir for a path", tag)
		}
		if setup.Out = cmd.OutOrStdout(); setup.Dir == "" {
			setup.Dir = filepath.Join("results", time.Now().Format(time.DateOnly)+"_"+tag)
		}
		if setup.Device, err = new(console).attach(cmd).openDevice(compute.Device); err != nil {
			return err
		}
		defer setup.Device.Close()
		return run(cmd, setup, args)
	}}
	fs := cmd.Flags()
	fs.StringVar(&compute.Device, "device", "auto", "what to measure: `auto|cpu|cuda[:N]`")
	fs.StringVar(&tag, "tag", tag, "the results go in results/DATE_`TAG`")
	fs.StringVar(&setup.Dir, "output-dir", "", "put the results in this `DIR` instead")
	fs.BoolVar(&setup.AllowBusy, "allow-busy", false, "measure a GPU that others are using")
	return cmd
}

// countsValue takes a list of positive numbers, with commas.
func countsValue(p *[]int) pflag.Value {
	var names []string
	for _, n := range *p {
		names = append(names, strconv.Itoa(n))
	}
	value := setting.Func("N,…", func(text string) error {
		*p = nil
		for word := range strings.SplitSeq(text, ",") {
			n, err := strconv.Atoi(word)
			if err != nil || n < 1 {
				return errors.New("want whole numbers above 0, with commas between")
			}
			*p = append(*p, n)
		}
		return nil
	}, nil)
	return value.WithDefault(strings.Join(names, ","))
}

// benchFrames are the frames of a measurement: a run's, or simulated ones.
type benchFrames struct {
	dark       string
	count      int
	simulation detector.Simulation
}

func (f *benchFrames) add(fs *pflag.FlagSet) {
	f.simulation = detector.DefaultSimulation()
	fs.Var(setting.File(&f.dark, "DARK"), "dark", "the dark run of DATA")
	fs.Var(setting.Int(&f.count, 1, math.MaxInt32), "frames", "frames in a pass; a shorter run is repeated (default 20000 on a GPU, 2000 on the CPU)")
	fs.Var(setting.Shape(&f.simulation.Rows, &f.simulation.Cols), "shape", "shape of the simulated frames (default 400x400)")
	fs.Var(setting.Positive(&f.simulation.Occupancy), "occupancy", "photons in a pixel of a simulated frame")
}

// command returns a measurement that runs on these frames.
func (f *benchFrames) command(name, short, tag string, run func(context.Context, bench.Setup, bench.Input) error) *cobra.Command {
	cmd := newBenchmark(name+" [DATA --dark DARK]", short, tag, func(cmd *cobra.Command, setup bench.Setup, args []string) error {
		dark, data, err := f.open(args, setup.Device)
		if err != nil {
			return err
		}
		defer dark.Close()
		defer data.Close()
		return run(cmd.Context(), setup, bench.Input{Dark: dark, Data: data, Frames: f.count})
	})
	cmd.Args = cobra.MaximumNArgs(1)
	f.add(cmd.Flags())
	return cmd
}

func (f *benchFrames) open(args []string, dev *device.Device) (dark, data frame.Source, err error) {
	if f.count == 0 {
		if f.count = 2000; dev.IsGPU() {
			f.count = 20000
		}
	}
	if (len(args) == 0) != (f.dark == "") {
		return nil, nil, setting.Usagef("give DATA and --dark together, or neither for simulated frames")
	}
	if len(args) == 0 {
		sim, err := detector.NewSimulator(f.simulation)
		if err != nil {
			return nil, nil, err
		}
		return sim.DarkSource(1000), sim.DataSource(f.count), nil
	}
	if dark, err = openRaw(f.dark); err != nil {
		return nil, nil, err
	}
	if data, err = openRaw(args[0]); err != nil {
		_ = dark.Close()
	}
	return dark, data, err
}

func openRaw(path string) (frame.Source, error) {
	run, err := source.OpenFile(path, source.Options{})
	if err != nil {
		return nil, err
	}
	if err := source.CheckRaw(run.Info()); err != nil {
		_ = run.Close()
		return nil, err
	}
	return run, nil
}

func newBenchFinderCommand() *cobra.Command {
	var frames benchFrames
	opt := bench.FinderOptions{
		Batch: 2000, Repeats: 3, DType: frame.Int32, Sizes: []int{3, 5, 7, 9}, Streams: []int{1, 4},
		Threads: oneAndAllCores(), Scratch: "/dev/shm",
	}
	if _, err := os.Stat(opt.Scratch); err != nil {
		opt.Scratch = os.TempDir()
	}
	cmd := frames.command("finder", "Measure the cluster finder on each path from frames to clusters", "throughput",
		func(ctx context.Context, setup bench.Setup, in bench.Input) error {
			opt.Input = in
			return bench.Finder(ctx, setup, opt)
		})
	fs := cmd.Flags()
	fs.Var(countsValue(&opt.Sizes), "sizes", "cluster sizes")
	fs.Var(countsValue(&opt.Streams), "streams", "stream counts for the paths view and copy; the others take the last")
	fs.Var(countsValue(&opt.Threads), "threads", "thread counts for the path cpu")
	fs.StringSliceVar(&opt.Paths, "paths", nil, "some of `"+strings.Join(bench.FinderPaths, ",")+"` (default all that the device has)")
	fs.Var(search.RecordType(&opt.DType), "dtype",
		"type in which a cluster's pixel values are stored")
	fs.Var(setting.Int(&opt.Batch, 1, math.MaxInt32), "batch", "frames in each call")
	fs.StringVar((*string)(&opt.CommonMode), "common-mode", "", "correct the common mode of these blocks: `"+steady.ShapeForm+"`")
	fs.BoolVar(&opt.Independent, "independent", false, "also time N finders of one thread")
	fs.BoolVar(&opt.Relock, "relock", false, "follow pixels whose dark level jumps, as in find")
	fs.Var(setting.Int(&opt.Chunk, 1, math.MaxInt32), "chunk", "frames in the chunks into which a call is cut (default the finder's)")
	fs.Var(setting.Int(&opt.Repeats, 1, 1000), "repeats", "timed passes, after one that is not")
	fs.StringVar(&opt.Scratch, "scratch", opt.Scratch, "the `DIR` in which the file paths make their files")
	return cmd
}

func oneAndAllCores() []int { return slices.Compact([]int{1, device.CPU().Info().Processors}) }

func newBenchHistCommand() *cobra.Command {
	var frames benchFrames
	opt := bench.HistOptions{Batch: 2000, Bins: 1000, Repeats: 3, Threads: oneAndAllCores()}
	cmd := frames.command("hist", "Measure the filling and the readout of pixel histograms", "hist",
		func(ctx context.Context, setup bench.Setup, in bench.Input) error {
			opt.Input = in
			return bench.Hist(ctx, setup, opt)
		})
	fs := cmd.Flags()
	fs.Var(setting.Int(&opt.Bins, 1, histogram.MaxBins), "bins", "bins in each pixel's histogram")
	fs.Var(countsValue(&opt.Threads), "threads", "thread counts for the path cpu")
	fs.Var(setting.Int(&opt.Batch, 1, math.MaxInt32), "batch", "frames in each fill")
	fs.Var(setting.Int(&opt.Repeats, 1, 1000), "repeats", "timed passes, after one that is not")
	return cmd
}

func newProbeCommand() *cobra.Command {
	probe := func(kind, short string) *cobra.Command {
		var frames benchFrames
		opt := bench.ProbeOptions{Chunk: 2000}
		cmd := frames.command(kind, short, "probe", func(ctx context.Context, setup bench.Setup, in bench.Input) error {
			opt.Input = in
			return bench.Probe(ctx, setup, kind, opt)
		})
		cmd.Flags().Var(setting.Int(&opt.Chunk, 1, math.MaxInt32), "chunk", "frames held in memory, and sent again until there have been --frames")
		cmd.Flags().StringSliceVar(&opt.Only, "only", nil, "some of `"+strings.Join(bench.ProbeLabels(kind), ",")+"`")
		return cmd
	}
	return newGroup("probe",
		"Show whether the upload to the GPU, its work or the download limits the rate",
		probe("finder", "Probe the cluster finder at each size"), probe("hist", "Probe the filling and the readout of pixel histograms"))
}
