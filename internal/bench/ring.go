package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/shm"
	"github.com/photonflow/photonflow/ring"
)

// RingOptions say what Ring measures.
type RingOptions struct {
	Frames, Warmup, Width, Height int
	Period                        time.Duration // between paced frames
	NoReader                      bool
	FindFrames                    int // sent to a finder in another process; 0 leaves that out
	// Child returns the command that runs photonflow with these arguments. Given "bench", "ring-reader", a name and
	// a device, it must run RingReader.
	Child func(ctx context.Context, args ...string) *exec.Cmd
}

type ringCase struct {
	acquire, reader, paced bool
	busy                   bool // between paced frames the exporter works, as one that makes them would, and does not sleep
	spins                  bool // the reader does
}

func ringName() string { return fmt.Sprintf("photonflow_bench_%d_%x", os.Getpid(), rand.Uint32()) }

// Ring times exports of RGBA frames, with and without a reader in another process, and writes ring.csv.
func Ring(ctx context.Context, setup Setup, opt RingOptions) error {
	g, err := setup.begin(ctx)
	if err != nil {
		return err
	}
	g.close()
	fmt.Fprintf(setup.Out, "%d×%d RGBA uint8, %d timed frames after %d; times in µs\n\n", opt.Width, opt.Height, opt.Frames, opt.Warmup)
	fmt.Fprintf(setup.Out, "%-8s %-6s %-8s %7s %7s %7s %7s %7s %9s %6s %9s %8s %21s\n", "call", "reader", "pace",
		"mean", "median", "p95", "p99", "max", "calls/s", "allocs", "published", "received", "to reader: p50, p99")
	var rows []row
	for _, c := range []ringCase{
		{}, {acquire: true}, {reader: true}, {reader: true, paced: true}, {acquire: true, reader: true, paced: true},
		{reader: true, paced: true, busy: true}, {reader: true, paced: true, busy: true, spins: true},
	} {
		if c.reader && opt.NoReader {
			continue
		}
		r, err := c.run(ctx, setup, opt)
		if err != nil {
			return err
		}
		rows = append(rows, r)
	}
	if opt.FindFrames > 0 && !opt.NoReader {
		if err := ringIntoFinder(ctx, setup, opt); err != nil {
			return err
		}
	}
	return setup.writeCSV("ring.csv", table(rows))
}

// child is a running photonflow whose standard output is one JSON value.
type child struct {
	cmd         *exec.Cmd
	out, errors bytes.Buffer
	exited      context.Context
	err         error
}

func startChild(ctx context.Context, cmd *exec.Cmd) (*child, error) {
	c := &child{cmd: cmd}
	cmd.Stdout, cmd.Stderr = &c.out, &c.errors
	return c, c.start(ctx)
}

func (c *child) start(ctx context.Context) error {
	if err := c.cmd.Start(); err != nil {
		return err
	}
	var exited context.CancelFunc
	c.exited, exited = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		c.err = c.cmd.Wait()
		exited()
	}()
	return nil
}

// attach waits until the child reads the ring, or has failed to.
func (c *child) attach(e *ring.Exporter) error {
	if e.WaitForImporters(c.exited, 1) != nil {
		return c.result(new(any))
	}
	return nil
}

func (c *child) result(v any) error {
	if <-c.exited.Done(); c.err != nil {
		return fmt.Errorf("%v: %w: %s", c.cmd.Args[1:], c.err, bytes.TrimSpace(c.errors.Bytes()))
	}
	return json.Unmarshal(c.out.Bytes(), v)
}

func (c ringCase) run(ctx context.Context, setup Setup, opt RingOptions) (row, error) {
	ctx, cancel := context.WithCancel(ctx) // which ends the child
	defer cancel()
	dev := setup.Device
	e, err := ring.NewExporter(dev, ring.Spec{Name: ringName(), Height: opt.Height, Width: opt.Width, Channels: 4, DType: frame.Uint8}, ring.Policy{})
	if err != nil {
		return nil, err
	}
	defer e.Close()
	pixels := make([]byte, opt.Height*opt.Width*4)
	_, _ = rand.NewChaCha8([32]byte{}).Read(pixels)
	source, _ := frame.Of(pixels, len(pixels))
	if source, err = source.To(dev); err != nil {
		return nil, err
	}
	defer source.Release()
	stream, err := streamOn(dev)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	var reader *child
	if c.reader {
		args := []string{"bench", "ring-reader", e.Spec().Name, dev.Info().ID, fmt.Sprint("--spin=", c.spins)}
		if reader, err = startChild(ctx, opt.Child(ctx, args...)); err == nil {
			err = reader.attach(e)
		}
		if err != nil {
			return nil, err
		}
	}

	calls, published := make([]time.Duration, 0, opt.Warmup+opt.Frames), 0
	var before, after runtime.MemStats
	for i := range cap(calls) {
		if i == opt.Warmup {
			runtime.ReadMemStats(&before)
			published = e.Stats().Frames
		}
		if c.paced && !c.busy {
			time.Sleep(opt.Period)
		}
		for start := time.Now(); c.busy && time.Since(start) < opt.Period; {
		}
		start, meta := time.Now(), ring.Meta{SourceTime: uint64(shm.Now() * 1e9)}
		if i >= opt.Warmup {
			meta.StreamID = timedFrame
		}
		if !c.acquire {
			err = e.Export(ctx, source, stream, meta)
		} else if _, err = e.Acquire(ctx, stream); err == nil {
			err = e.Publish(1, meta)
		}
		calls = append(calls, time.Since(start))
		if err != nil && !errors.Is(err, ring.ErrBarrier) || ctx.Err() != nil {
			return nil, errors.Join(err, ctx.Err())
		}
	}
	runtime.ReadMemStats(&after)
	published = e.Stats().Frames - published
	var arrivals []time.Duration
	if err = e.Close(); err == nil && c.reader {
		err = reader.result(&arrivals)
	}
	if err != nil {
		return nil, err
	}
	return c.report(setup.Out, opt, calls[opt.Warmup:], arrivals, published, float64(after.Mallocs-before.Mallocs)/float64(opt.Frames)), nil
}

func streamOn(dev *device.Device) (*device.Stream, error) {
	if !dev.IsGPU() {
		return nil, nil
	}
	return dev.NewStream()
}

func (c ringCase) report(w io.Writer, opt RingOptions, calls, arrivals []time.Duration, published int, allocs float64) row {
	call, reader, pace := "export", "no", "tight"
	if c.acquire {
		call = "acquire"
	}
	if c.reader {
		reader = "yes"
	}
	if c.spins {
		reader = "spins"
	}
	if c.paced {
		pace = opt.Period.String()
	}
	if c.busy {
		pace += ",busy"
	}
	var mean float64
	for _, d := range calls {
		mean += 1e6 * d.Seconds() / float64(len(calls))
	}
	p50, p95, p99, most := percentile(calls, 50), percentile(calls, 95), percentile(calls, 99), percentile(calls, 100)
	fmt.Fprintf(w, "%-8s %-6s %-8s %7.1f %7.1f %7.1f %7.1f %7.1f %9.0f %6.2f %9d", call, reader, pace, mean, p50, p95, p99, most, 1e6/mean, allocs, published)
	if c.reader {
		fmt.Fprintf(w, " %8d %14.1f %6.1f", len(arrivals), percentile(arrivals, 50), percentile(arrivals, 99))
	}
	fmt.Fprintln(w)
	return row{
		"call", call, "reader", reader, "pace", pace, "width", opt.Width, "height", opt.Height, "mean_us", mean, "p50_us", p50, "p95_us", p95,
		"p99_us", p99, "max_us", most, "calls_per_second", 1e6 / mean, "allocations_per_call", allocs, "published", published,
		"skipped", opt.Frames - published, "received", len(arrivals), "to_reader_p50_us", percentile(arrivals, 50), "to_reader_p99_us", percentile(arrivals, 99),
	}
}

// percentile returns the nearest rank, in µs, or 0 of no times.
func percentile(times []time.Duration, p int) float64 {
	if len(times) == 0 {
		return 0
	}
	slices.Sort(times)
	return 1e6 * times[(len(times)*p+99)/100-1].Seconds()
}

// timedFrame as a stream ID marks the frames after the warm-up.
const timedFrame = 1

// RingReader sleeps or spins on a ring until it closes, and launches nothing. Then it writes, for each timed frame, how long
// after the start of its export it had the finished frame.
func RingReader(ctx context.Context, dev *device.Device, name string, spin bool, out io.Writer) error {
	var opt ring.ImporterOptions
	if spin {
		opt.Spin = ring.Forever
	}
	r, err := ring.NewImporter(dev, name, opt)
	if err != nil {
		return err
	}
	defer r.Close()
	arrivals := []time.Duration{}
	for {
		f, outcome, err := r.Next(ctx, ring.Forever)
		switch {
		case err != nil:
			return err
		case outcome == ring.Shutdown:
			return json.NewEncoder(out).Encode(arrivals)
		case f == nil:
			continue
		}
		arrival := time.Duration(shm.Now()*1e9) - time.Duration(f.SourceTime)
		if f.Release(nil) == nil && f.StreamID == timedFrame {
			arrivals = append(arrivals, arrival)
		}
	}
}
