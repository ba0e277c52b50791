package cli

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/photonflow/photonflow/internal/bench"
	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/setting"
)

type benchCallJob struct {
	bench.CallOptions
	compute          job.Computing
	allowBusy, force bool
	from, sweep      string
	saves, plots     []string
}

func newBenchCallCommand() *cobra.Command {
	j := benchCallJob{CallOptions: bench.CallOptions{
		Sizes: []int{1e3, 3e3, 1e4, 3e4, 1e5, 3e5, 1e6, 3e6, 1e7, 3e7, 1e8}, Processes: 3, MinCalls: 15,
		MinTime: 500 * time.Millisecond, Child: self,
	}}
	cmd := &cobra.Command{
		Use: "call", Short: "Measure a call to the array service, in each encoding and at each size", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return j.run(cmd) },
	}
	fs := cmd.Flags()
	fs.SortFlags = false
	fs.StringVar(&j.compute.Device, "device", "auto", "where the arrays start and end, and the server works: `auto|cpu|cuda[:N]`")
	fs.Var(setting.Int(&j.Processes, 1, 1000), "processes", "fresh processes for each setup")
	fs.Var(sizesValue(&j.Sizes), "sizes", "elements in the vector, as in 1e3,1e8 (default 1e3,3e3,…,1e8)")
	fs.StringSliceVar(&j.Setups, "setups", nil, "some of `"+strings.Join(bench.CallSetups, ",")+"` (default all)")
	fs.Var(setting.Int(&j.MinCalls, 1, 300), "min-calls", "the fewest timed calls at each size")
	fs.Var(setting.Duration(&j.MinTime, true), "min-time", "go on for this long at each size, up to 300 calls")
	fs.BoolVar(&j.allowBusy, "allow-busy", false, "measure a GPU that others are using")
	fs.Var(outputsValue(&j.saves, "FILE.json", ".json"), "save", "write the medians")
	fs.Var(setting.File(&j.from, "FILE.json"), "from", "take saved medians instead of measuring")
	fs.Var(outputsValue(&j.plots, "FILE.png", ".png"), "plot", "draw the time against the size")
	addSettings(cmd, setting.List{job.ForceSetting(&j.force)})
	fs.StringVar(&j.sweep, "run", "", "be one process of this setup")
	_ = fs.MarkHidden("run")
	return cmd
}

// sizesValue is countsValue for numbers that may have an exponent.
func sizesValue(p *[]int) pflag.Value {
	return setting.Func("N,…", func(text string) error {
		*p = nil
		for word := range strings.SplitSeq(text, ",") {
			n, err := strconv.ParseFloat(word, 64)
			if err != nil || n < 1 || n > 1<<28 || n != math.Trunc(n) {
				return errors.New("want whole numbers from 1 to 268435456, with commas between")
			}
			*p = append(*p, int(n))
		}
		*p = slices.Compact(slices.Sorted(slices.Values(*p)))
		return nil
	}, nil)
}

func (j *benchCallJob) run(cmd *cobra.Command) error {
	for _, setup := range j.Setups {
		if !slices.Contains(bench.CallSetups, setup) {
			return setting.Usagef("--setups %q: want some of %s", setup, strings.Join(bench.CallSetups, ","))
		}
	}
	for _, name := range []string{"device", "processes", "sizes", "setups", "min-calls", "min-time"} {
		if j.from != "" && cmd.Flags().Changed(name) {
			return setting.Usagef("--from measures nothing, so it takes no --%s", name)
		}
	}
	if err := output.CheckNames(slices.Concat(j.saves, j.plots), []string{j.from}); err != nil {
		return err
	}
	var times *bench.CallTimes
	out := output.Set{Force: j.force}
	defer out.Abort()
	err := out.Add(j.saves, func(w io.Writer, _ string) error { return times.Save(w) })
	if err == nil {
		err = out.Add(j.plots, func(w io.Writer, _ string) error { return times.Plot(w) })
	}
	if err != nil {
		return err
	}
	if j.from != "" {
		times, err = readCallTimes(j.from)
	} else {
		times, err = j.measure(cmd)
	}
	if err != nil || j.sweep != "" {
		return err
	}
	w := cmd.OutOrStdout()
	fmt.Fprintln(w, report.Printable(times.Title()))
	if err := errors.Join(times.Print(w), out.Fill()); err != nil {
		return err
	}
	names, err := out.Commit()
	for _, name := range names {
		fmt.Fprintln(w, "wrote", name)
	}
	return err
}

func readCallTimes(path string) (*bench.CallTimes, error) {
	text, err := input.ReadText(path, 16<<20)
	if err != nil {
		return nil, err
	}
	times, err := bench.ParseCallTimes(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return times, nil
}

func (j *benchCallJob) measure(cmd *cobra.Command) (*bench.CallTimes, error) {
	c := new(console).attach(cmd)
	dev, err := c.openDevice(j.compute.Device)
	if err != nil {
		return nil, err
	}
	defer dev.Close()
	if j.sweep != "" {
		return nil, bench.CallSweep(cmd.Context(), dev, j.sweep, j.CallOptions, cmd.InOrStdin(), cmd.OutOrStdout())
	}
	j.Setups = slices.DeleteFunc(slices.Clone(bench.CallSetups), func(setup string) bool {
		if len(j.Setups) > 0 && !slices.Contains(j.Setups, setup) {
			return true
		}
		skip := setup == "cuda_ipc" && !dev.IsGPU()
		if skip {
			c.note("skipping cuda_ipc, which needs a GPU")
		}
		return skip
	})
	if len(j.Setups) == 0 {
		return nil, errors.New("nothing is left to measure")
	}
	return bench.Call(cmd.Context(), bench.Setup{Device: dev, AllowBusy: j.allowBusy, Out: c.err}, j.CallOptions)
}
