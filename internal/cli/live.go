package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/guard"
	"github.com/photonflow/photonflow/internal/live"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/page"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/zmtp"
	"github.com/photonflow/photonflow/ring"
)

// liveJob is the command line of live. The outputs of its findJob are the ends of each acquisition's names.
type liveJob struct {
	findJob
	stream            detector.StreamOptions
	export            live.Export
	dir               string
	acquisitions      int
	listen, tokenFile string
	insecure          bool
}

func defaultLiveJob() liveJob {
	return liveJob{
		findJob: findJob{finder: defaultFinderFlags()}, listen: "127.0.0.1:8080",
		stream: detector.StreamOptions{UDPPorts: 1}, export: live.Export{Slots: 3, Stack: 1, Protocol: ring.V05},
	}
}

func newLiveCommand() *cobra.Command {
	j := defaultLiveJob()
	cmd := newCommand("live SOURCE (--dark DARK | --dark-frames N | --pedestal P.npz)",
		"Find photons in a receiver's stream as it comes, and show them on a web page", []string{"SOURCE"},
		func(cmd *cobra.Command, c *console, args []string) error {
			j.data = args[0]
			return j.runAndReport(cmd.Context(), c)
		})
	cmd.Long = "Find photons in slsReceiver's ZeroMQ stream, tcp://HOST:PORT, or in ring://NAME, and show them on a web page.\n" +
		"Each acquisition gets DIR/acq_NNNNNN.clust, and DIR/acq_NNNNNN_NAME for each other output. No file is ever replaced."
	cmd.Example = "  photonflow live tcp://receiver:30001 --dark dark_master_0.json -o today --spectrum spectrum.csv"
	fs := cmd.Flags()
	j.pedestal.add(fs)
	fs.Lookup("dark-frames").Usage = "train on the first N complete frames that come, and leave them out of the results"
	fs.Var(intValue(&j.stream.UDPPorts, 1, 1024), "udp-ports", "the detector's UDP ports, each of which has a socket from PORT on")
	fs.Var(intValue(&j.stream.RowsRead, 1, 512), "rows-read", "the detector's readnrows, if it reads out only part; the stream does not say")
	fs.BoolVar(&j.stream.ADCOrder, "adc-order", false, "the frames are an old MOENCH03's, in the order of its ADCs")
	fs.VarP(inputValue(&j.dir, "DIR"), "output", "o", "write the clusters of each acquisition in this folder")
	j.addOutputs(fs)
	j.finder.add(fs)
	fs.Var(intValue(&j.acquisitions, 1, math.MaxInt), "acquisitions", "exit after this many have been searched (default never)")
	fs.Var(inputValue(&j.export.Name, "RING"), "export", "pass the frames on to this ring, which never waits for a reader")
	fs.BoolVar(&j.export.Subtracted, "export-subtracted", false, "export float32 frames less the pedestal, and not the raw ones")
	fs.Var(intValue(&j.export.Stack, 1, ring.MaxStack), "export-stack", "most frames in a slot; a stock peer sees them as one tall frame")
	fs.Var(intValue(&j.export.Slots, 1, ring.MaxSlots), "export-slots", "slots in the ring")
	fs.Var(choiceValue(&j.export.Protocol, ring.V05, ring.V06), "export-protocol", "the wire format of cuda-link 1.x, or of 2.x")
	fs.StringVar(&j.listen, "listen", j.listen, "`HOST:PORT` of the page; port 0 takes a free one")
	fs.StringVar(&j.tokenFile, "token-file", "", "`FILE` with the token that the page asks for (default $PHOTONFLOW_TOKEN)")
	fs.BoolVar(&j.insecure, "insecure", false, "listen beyond loopback with no token: whoever reaches the port has the controls")
	j.source.addShape(fs)
	j.compute.add(fs)
	return cmd
}

// liveSummary is the JSON of live. Its keys are stable.
type liveSummary struct {
	Acquisitions int         `json:"acquisitions"` // that were searched
	Refused      int         `json:"refused_acquisitions"`
	Frames       int         `json:"frames"` // searched
	Account      page.Frames `json:"account"`
	Clusters     uint64      `json:"clusters"`
	Seconds      float64     `json:"seconds"`
	Device       string      `json:"device"`
	// Last is as find would give it. Each acquisition's sidecar has its own counts and warnings.
	Last *findSummary `json:"last_acquisition,omitempty"`

	unfinished bool // the last was cut short by a signal
}

func (j liveJob) runAndReport(ctx context.Context, c *console) error {
	s, err := j.run(ctx, c)
	if s == nil {
		return err
	}
	var l lines
	l.add("acquisitions", "%d searched in %.1f s on %s", s.Acquisitions, s.Seconds, s.Device)
	l.addIf(s.Refused > 0, "refused", "%d acquisitions, %d frames", s.Refused, s.Account.Refused)
	l.add("frames", "%d searched, %d dark, %d incomplete, %d missing, %d dropped",
		s.Account.Processed, s.Account.Dark, s.Account.Incomplete, s.Account.Missing, s.Account.Dropped)
	l.add("clusters", "%d", s.Clusters)
	if err = cmp.Or(err, c.report(s, l, nil)); err == nil && s.unfinished {
		return cutShort(context.Canceled, "the last acquisition's outputs hold its first %d frames, and are marked unfinished", s.Last.Frames)
	}
	return err
}

func (j *liveJob) check(c *console) error {
	name, isRing := strings.CutPrefix(j.data, ringScheme)
	j.export.Name = ringName(j.export.Name)
	switch {
	case !isRing && !strings.HasPrefix(j.data, "tcp://"):
		return usagef("SOURCE is %q: want tcp://HOST:PORT or ring://NAME; find searches files", j.data)
	case isRing && (j.stream.UDPPorts > 1 || j.stream.ADCOrder || j.stream.RowsRead > 0):
		return usagef("--udp-ports, --rows-read and --adc-order are for a tcp:// source")
	case isRing && name == j.export.Name:
		return usagef("--export names the ring that the frames come from")
	case j.export.Name == "" && (j.export.Subtracted || j.export.Stack > 1):
		return usagef("--export-subtracted and --export-stack need --export RING")
	}
	if err := j.findJob.check(c); err != nil {
		return err
	}
	return j.checkNames()
}

// run returns a summary, also with an error, once frames have come. A signal is the usual way to end it.
func (j liveJob) run(ctx context.Context, c *console) (_ *liveSummary, err error) {
	if err := j.check(c); err != nil {
		return nil, err
	}
	policy := guard.Policy{Insecure: j.insecure}
	if policy.Token, err = readToken(j.tokenFile); err != nil {
		return nil, err
	}
	listener, err := policy.Listen(j.listen)
	if errors.Is(err, guard.ErrExposed) {
		return nil, fmt.Errorf("--listen: %w; give --token-file, or --insecure", err)
	} else if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	defer listener.Close()
	dev, err := j.compute.openDevice(c)
	if err != nil {
		return nil, err
	}
	defer dev.Close()
	defer j.compute.limit(dev, c)()

	r := &liveRun{liveJob: j, console: c, dev: dev, in: &inputs{pedestalFlags: j.pedestal}}
	r.engine = live.New(dev, live.Options{
		Source: j.data, Connected: r.feed.connected, Refused: r.feed.refused, Note: c.note,
		Finder: j.finder.Options, DarkFrames: j.pedestal.darkFrames, Export: j.export,
		Pipeline: pipeline.Options{Batch: j.compute.batch, Threads: j.compute.threads, Lent: strings.HasPrefix(j.data, ringScheme)},
	})
	defer func() { err = cmp.Or(err, r.close()) }()
	if err := r.open(ctx); err != nil {
		return nil, err
	}

	// The page outlasts a signal, until the outputs are written. Its failure ends the run as a signal would.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	running, stopRunning := context.WithCancel(ctx)
	served := make(chan error, 1)
	go func() {
		defer stopRunning()
		served <- page.New(r.engine, policy).Serve(serving, listener)
	}()
	c.note("the page is at http://%s/", listener.Addr())

	started := time.Now()
	err = r.loop(running)
	broke := running.Err() != nil && ctx.Err() == nil
	stopServing()
	if failure := <-served; broke {
		err = cmp.Or(err, fmt.Errorf("the page: %w", failure))
	}
	status := r.engine.Status()
	if err != nil && status.Acquisition == 0 {
		return nil, err
	}
	s := &r.summary
	s.Frames, s.Account = int(status.Frames.Processed), status.Frames
	s.Clusters, s.Seconds, s.Device = status.Clusters, time.Since(started).Seconds(), dev.Info().ID
	return s, err
}

// open does all that it can before it subscribes: from then on, frames do not wait.
func (r *liveRun) open(ctx context.Context) error {
	if err := r.in.openDark(r.source, r.compute.threads); err != nil {
		return err
	}
	if err := checkFiles(nil, r.in.paths(), false); err != nil {
		return err
	}
	expected, known, err := r.expectedFrames()
	if err == nil && known {
		err = r.configure(ctx, expected)
	}
	if err != nil {
		return err
	}
	if r.dir != "" {
		if err := os.MkdirAll(r.dir, 0o777); err != nil {
			return output.CannotWrite(r.dir, err)
		}
		if err := r.findNumber(); err != nil {
			return err
		}
	}
	return r.feed.open(r.data, r.stream)
}

func (r *liveRun) loop(ctx context.Context) (err error) {
	for err == nil && ctx.Err() == nil && (r.acquisitions == 0 || r.summary.Acquisitions < r.acquisitions) {
		err = r.step(ctx)
	}
	return err
}

// step deals with the next acquisition. Its errors end the run.
func (r *liveRun) step(ctx context.Context) error {
	a, err := r.feed.next(ctx, r.dev, r.console)
	defer r.feed.finish(a)
	if err == nil {
		err = r.acquire(ctx, a)
	}
	// The first acquisition tests the command line. A later one that does not fit must not cost those after it.
	switch _, refused := errors.AsType[streamError](err); {
	case err == nil || errors.Is(err, context.Canceled):
		return nil
	case errors.As(err, new(zmtp.Fault)):
		r.warn("bad_messages", err, "it is skipped; check what publishes there")
		return nil
	case refused && r.begun:
		r.summary.Refused++
		r.warn("refused_acquisition", err, "this acquisition is not searched")
		return r.feed.pass(ctx, a)
	}
	return err
}

func (r *liveRun) warn(code string, cause error, outcome string) {
	w := frame.Warning{Code: code, Message: cause.Error() + "; " + outcome}
	r.engine.Warn(w)
	r.console.warn([]frame.Warning{w})
}
