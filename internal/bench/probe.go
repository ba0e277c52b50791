package bench

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/histogram"
	"github.com/photonflow/photonflow/internal/input"
)

// ProbeOptions say what Probe measures.
type ProbeOptions struct {
	Input
	Chunk int      // frames held in pinned memory, and sent again until there have been Frames
	Only  []string // labels; none is all
}

// A probe is one configuration: of the histogram if it has bins, and otherwise of the finder.
type probe struct {
	label             string
	dtype             frame.DType // of a histogram's frames, or of a finder's records
	bins, size, batch int
}

var probes = map[string][]probe{
	"hist": {
		{"u16_b1000_bs64", frame.Uint16, 1000, 0, 64},
		{"f32_b1000_bs64", frame.Float32, 1000, 0, 64},
		{"u16_b100_bs64", frame.Uint16, 100, 0, 64},
		{"u16_b1000_bs512", frame.Uint16, 1000, 0, 512},
	},
	"finder": {{"3x3", frame.Int32, 0, 3, 64}, {"5x5", frame.Int32, 0, 5, 64}, {"7x7", frame.Int32, 0, 7, 64}, {"9x9", frame.Int32, 0, 9, 64}},
}

// ProbeLabels returns the configurations of "finder" or "hist".
func ProbeLabels(kind string) (labels []string) {
	for _, p := range probes[kind] {
		labels = append(labels, p.label)
	}
	return labels
}

// A trace is what the events showed of one configuration.
type trace struct {
	busy, readout device.Timing
	wall          time.Duration
	readoutBytes  int
}

// Probe finds from the product's own CUDA events how busy the upload, the kernels and the download are in each
// configuration of "finder" or "hist". It prints a table, and replaces their rows in probes.csv.
func Probe(ctx context.Context, setup Setup, kind string, opt ProbeOptions) error {
	for _, label := range opt.Only {
		if !slices.Contains(ProbeLabels(kind), label) {
			return fmt.Errorf("configuration %q: there are %s", label, strings.Join(ProbeLabels(kind), ", "))
		}
	}
	earlier, err := readProbes(filepath.Join(setup.Dir, "probes.csv"))
	if err != nil {
		return err
	}
	b, err := setup.start(ctx, Input{opt.Dark, opt.Data, min(opt.Chunk, opt.Frames)})
	if err != nil {
		return err
	}
	defer b.close()
	fmt.Fprintf(b.Out, "\nbusy µs a frame (duty) over %d frames, and the readout in ms\n", opt.Frames)
	fmt.Fprintf(b.Out, "%-16s %13s %13s %13s %-9s %10s %10s %9s %8s %6s\n",
		"config", "upload", "kernel", "download", "bound by", "roofline/s", "reached/s", "rd kernel", "rd copy", "GB/s")
	var rows []row
	for _, p := range probes[kind] {
		if len(opt.Only) > 0 && !slices.Contains(opt.Only, p.label) {
			continue
		}
		run := b.traceFinder
		if p.bins > 0 {
			run = b.traceHist
		}
		t, err := run(ctx, p, opt.Frames)
		if err != nil {
			return fmt.Errorf("%s: %w", p.label, err)
		}
		r, line := t.report(p)
		fmt.Fprintln(b.Out, line)
		rows = append(rows, r)
	}
	return b.writeCSV("probes.csv", replaceRows(earlier, table(rows)))
}

// repeat gives do the frames again and again, total of them in all.
func repeat(ctx context.Context, frames frame.Stack, total int, do func(frame.Stack) error) (time.Duration, error) {
	return timed(func() error {
		for ; total > 0; total -= frames.Len() {
			part, err := frames.Slice(0, min(total, frames.Len()))
			if err = errors.Join(err, ctx.Err()); err == nil {
				err = do(part)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})()
}

func (b *session) traceFinder(ctx context.Context, p probe, total int) (t trace, err error) {
	f, err := cluster.NewFinder(b.Device, b.info.Rows, b.info.Cols, cluster.Options{Size: p.size, DType: p.dtype, Mask: b.info.Mask, Batch: p.batch, Timing: true})
	if err != nil {
		return t, err
	}
	defer f.Close()
	search := func(frames frame.Stack) error {
		_, err := countClusters(ctx, f, frames)
		return err
	}
	if err := errors.Join(f.SetPedestal(b.pedestal), search(b.work.pinned), f.ResetTiming()); err != nil {
		return t, err
	}
	if t.wall, err = repeat(ctx, b.work.pinned, total, search); err == nil {
		t.busy, err = f.Timing()
	}
	return t, err
}

func (b *session) traceHist(ctx context.Context, p probe, total int) (t trace, err error) {
	frames, err := converted(b.Device, b.work.pinned, p.dtype)
	if err != nil {
		return t, err
	}
	defer frames.Release()
	h, err := histogram.New(b.Device, b.info.Rows, b.info.Cols,
		histogram.Options{Bins: p.bins, Range: rawRange, DType: p.dtype, Mask: b.info.Mask, Batch: p.batch, Timing: true})
	if err != nil {
		return t, err
	}
	defer h.Close()
	dst, err := frame.NewHost(b.Device, frame.Uint32, b.info.Rows, b.info.Cols, p.bins)
	if err != nil {
		return t, err
	}
	defer dst.Release()
	if err := errors.Join(fillAll(h, frames, p.batch), h.ResetTiming()); err != nil {
		return t, err
	}
	start := time.Now()
	if _, err := repeat(ctx, frames, total, func(part frame.Stack) error { return h.Fill(part.Array) }); err != nil {
		return t, err
	}
	if t.busy, err = h.Timing(); err != nil {
		return t, err
	}
	t.wall, t.readoutBytes = time.Since(start), dst.ByteSize()
	if err = h.ResetTiming(); err == nil {
		_, err = h.Values(dst)
	}
	if err == nil {
		t.readout, err = h.Timing()
	}
	return t, err
}

func (t trace) report(p probe) (row, string) {
	r := row{"label", p.label, "dtype", p.dtype, "n_bins", p.bins, "cluster_dim", p.size, "batch", p.batch, "n_frames", t.busy.Frames}
	line, frames := fmt.Sprintf("%-16s", p.label), float64(t.busy.Frames)
	var roof limit
	for i, busy := range []time.Duration{t.busy.Upload, t.busy.Kernel, t.busy.Download} {
		step, duty := limit{busy.Seconds() / frames, []string{"upload", "kernel", "download"}[i]}, 100*busy.Seconds()/t.wall.Seconds()
		r = append(r, step.name+"_us_per_frame", 1e6*step.seconds, step.name+"_duty_pct", duty)
		line += fmt.Sprintf(" %6.2f (%3.0f%%)", 1e6*step.seconds, duty)
		roof = roof.or(step)
	}
	r = append(r, "bottleneck", roof.name, "roofline_us_per_frame", 1e6*roof.seconds, "roofline_fps", 1/roof.seconds, "fps", frames/t.wall.Seconds())
	line += fmt.Sprintf(" %-9s %10.0f %10.0f", roof.name, 1/roof.seconds, frames/t.wall.Seconds())

	kernel, copied := 1e3*t.readout.Kernel.Seconds(), 1e3*t.readout.Download.Seconds()
	var rate float64
	if t.readoutBytes > 0 {
		rate = float64(t.readoutBytes) / copied / 1e6
		line += fmt.Sprintf(" %9.2f %8.2f %6.1f", kernel, copied, rate)
	}
	return append(r, "readout_kernel_ms", kernel, "readout_copy_ms", copied, "readout_mb", float64(t.readoutBytes)/1e6, "readout_gb_s", rate), line
}

// readProbes refuses, before any work, a file whose rows could not be kept.
func readProbes(path string) ([][]string, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	records, err := csv.NewReader(strings.NewReader(string(input.DecodeText(text)))).ReadAll()
	if header, _ := (trace{}).report(probe{}); err == nil && len(records) > 0 && !slices.Equal(records[0], header.cells(0)) {
		err = errors.New("its columns are not those of a probe")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; move it away, or use another --tag", path, err)
	}
	return records, nil
}

// replaceRows puts each fresh record in the place of the earlier one with the same first cell, or at the end.
func replaceRows(records, fresh [][]string) [][]string {
	for _, r := range fresh {
		if i := slices.IndexFunc(records, func(old []string) bool { return old[0] == r[0] }); i >= 0 {
			records[i] = r
		} else {
			records = append(records, r)
		}
	}
	return records
}
