package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/page"
)

// LiveOptions are the settings of Live.
type LiveOptions struct {
	Detector   string
	Simulation detector.Simulation
	Rate       float64 // frames a second; 0 looks for the highest that is held
	Seconds    float64 // of each step
	Scratch    string  // where the clusters are written
	Child      func(ctx context.Context, args ...string) *exec.Cmd
}

// Live replays simulated frames from memory to photonflow live in another process, and reads its page meanwhile.
func Live(ctx context.Context, setup Setup, opt LiveOptions) error {
	g, err := setup.begin(ctx)
	if err != nil {
		return err
	}
	g.close()
	b := &liveBench{setup: setup, LiveOptions: opt}
	if b.dir, err = os.MkdirTemp(opt.Scratch, "photonflow-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if err := b.simulate(ctx); err != nil {
		return err
	}
	fmt.Fprintf(setup.Out, "\n%s, %d×%d, over loopback into live, clusters in %s, the page being read\n", opt.Detector, b.info.Rows, b.info.Cols, opt.Scratch)
	if opt.Rate > 0 {
		_, _, err = b.step(ctx, opt.Rate)
	} else {
		err = b.climb(ctx)
	}
	if err != nil {
		return err
	}
	return setup.writeCSV("live.csv", table(b.rows))
}

type liveBench struct {
	LiveOptions
	setup  Setup
	dir    string
	info   frame.Info
	frames frame.Stack
	rows   []row
}

func (b *liveBench) pedestalFile() string { return filepath.Join(b.dir, "pedestal.npz") }

func (b *liveBench) simulate(ctx context.Context) error {
	sim, err := detector.NewSimulator(b.Simulation)
	if err != nil {
		return err
	}
	const darks, bytes = 500, 256 << 20 // more than a cache holds
	n := min(max(bytes/(2*b.Simulation.Rows*b.Simulation.Cols), 1), 1024)
	data := sim.DataSource(n)
	b.info = data.Info()
	b.info.Detector, b.info.Frames = b.Detector, -1
	ped, err := train(ctx, sim.DarkSource(darks), b.info)
	if err == nil {
		err = output.WriteFile(b.pedestalFile(), false, ped.Save)
	}
	if err == nil {
		b.frames, err = load(ctx, device.CPU(), data, n)
	}
	return err
}

// climb starts just under the rate of a replay that waits for live, and goes up or down until it has passed the limit.
func (b *liveBench) climb(ctx context.Context) error {
	const factor, mostSteps = 0.9, 6
	_, rate, err := b.step(ctx, 0)
	best, failed := 0.0, false
	rate *= factor
	for i := 0; err == nil && i < mostSteps && (best == 0 || !failed); i++ {
		var held bool
		rate = max(math.Round(rate/10)*10, 10)
		if held, _, err = b.step(ctx, rate); held {
			best, rate = rate, rate/factor
		} else {
			failed, rate = true, rate*factor
		}
	}
	switch {
	case err != nil:
		return err
	case best == 0:
		fmt.Fprintln(b.setup.Out, "none of these rates was held; try a lower one with --rate")
	default:
		fmt.Fprintf(b.setup.Out, "highest rate held: %.0f frames/s, for %g s\n", best, b.Seconds)
	}
	return nil
}

// step runs one acquisition. A rate is held if no frame is lost, and the frames are searched as fast as they are due.
func (b *liveBench) step(ctx context.Context, rate float64) (held bool, searched float64, err error) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	src := &loop{info: b.info, frames: b.frames, count: int(math.Ceil(rate * b.Seconds)), lasts: time.Duration(b.Seconds * float64(time.Second))}
	publisher, err := detector.Listen("127.0.0.1:0", src)
	if err != nil {
		return false, 0, err
	}
	defer publisher.Close()
	dir := filepath.Join(b.dir, "clusters")
	defer os.RemoveAll(dir)

	finder := &child{cmd: b.Child(ctx, "live", publisher.Address(), "--udp-ports", strconv.Itoa(max(publisher.StreamOptions().UDPPorts, 1)),
		"--pedestal", b.pedestalFile(), "-o", dir, "--acquisitions", "1", "--listen", "127.0.0.1:0", "--device", b.setup.Device.Info().ID, "--json")}
	urls := make(chan string, 1)
	finder.cmd.Stdout, finder.cmd.Stderr = &finder.out, io.MultiWriter(&finder.errors, urlWatcher(urls))
	if err := finder.start(ctx); err != nil {
		return false, 0, err
	}
	var feed atomic.Int64
	select {
	case url := <-urls:
		for path, period := range browserPolls {
			helpers.Go(func() { poll(finder.exited, url+path, period, &feed) })
		}
	case <-finder.exited.Done():
		return false, 0, errors.Join(ctx.Err(), finder.result(new(any)))
	}
	helpers.Go(func() { discard(finder.exited, filepath.Join(dir, "*.clust"+output.Suffix)) })

	sendErr := publisher.Replay(finder.exited, src, detector.ReplayOptions{Rate: rate, Wait: true, FileName: "bench"})
	if sendErr != nil && finder.exited.Err() == nil {
		return false, 0, sendErr
	}
	// A publisher may drop the end message too, if its subscriber is far behind.
	defer time.AfterFunc(10*time.Second, func() { _ = finder.cmd.Process.Signal(os.Interrupt) }).Stop()
	var s struct {
		Account  page.Frames
		Clusters uint64
		Last     struct {
			FramesPerSecond float64 `json:"frames_per_second"`
		} `json:"last_acquisition"`
	}
	if err := finder.result(&s); err != nil && (ctx.Err() != nil || json.Unmarshal(finder.out.Bytes(), &s) != nil) { // our signal leaves a summary
		return false, 0, errors.Join(ctx.Err(), err)
	}
	sent, f, searched := publisher.Stats(), s.Account, s.Last.FramesPerSecond
	const slack = 0.1 // seconds: the last batches are still to be searched when the last frame is due
	held = rate > 0 && int(f.Processed) == src.given && float64(f.Processed)/searched <= 1.01*b.Seconds+slack
	verdict := fmt.Sprintf("%.0f frames/s asked, NOT held", rate)
	if rate == 0 {
		verdict = "unpaced"
	} else if held {
		verdict = fmt.Sprintf("%.0f frames/s held", rate)
	}
	perFrame := float64(s.Clusters) / float64(max(f.Processed, 1))
	fmt.Fprintf(b.setup.Out, "%s: %d of %d frames searched at %.0f frames/s, %.0f clusters a frame; "+
		"%d incomplete, %d missing, %d dropped by live, %d by the sender; %.0f MB of the page read\n",
		verdict, f.Processed, src.given, searched, perFrame, f.Incomplete, f.Missing, f.Dropped, sent.Dropped+sent.Unheard, float64(feed.Load())/1e6)
	b.rows = append(b.rows, row{
		"detector", b.Detector, "rate", rate, "seconds", b.Seconds, "held", held, "fps", searched, "n_frames", src.given, "processed", f.Processed,
		"incomplete", f.Incomplete, "missing", f.Missing, "dropped", f.Dropped, "sender_dropped", sent.Dropped + sent.Unheard,
		"clusters_per_frame", perFrame, "page_bytes", feed.Load(),
	})
	return held, searched, nil
}

// A loop gives the same frames again and again, without a copy: count of them, or if that is 0, for as long as it lasts.
type loop struct {
	info         frame.Info
	frames       frame.Stack
	count, given int
	lasts        time.Duration
	began        time.Time
}

func (l *loop) Info() frame.Info         { return l.info }
func (l *loop) Stats() frame.SourceStats { return frame.SourceStats{} }
func (l *loop) Close() error             { return nil }

func (l *loop) Read(_ context.Context, into frame.Array) (frame.Stack, error) {
	if l.given == 0 {
		l.began = time.Now()
	}
	at := l.given % l.frames.Len()
	n := min(into.Shape()[0], l.frames.Len()-at)
	if l.count > 0 {
		n = min(n, l.count-l.given)
	}
	if n == 0 || l.count == 0 && time.Since(l.began) > l.lasts {
		return frame.Stack{}, io.EOF
	}
	part, err := l.frames.Array.Slice(at, at+n)
	if err != nil {
		return frame.Stack{}, err
	}
	frames, err := frame.NewStack(part, uint64(l.given+1))
	l.given += n
	return frames, errors.Join(err, part.Retain())
}

// A urlWatcher is written live's notes, and passes on the page's address.
type urlWatcher chan<- string

var pageNote = regexp.MustCompile(`the page is at (http://\S+/)\n`)

func (w urlWatcher) Write(text []byte) (int, error) {
	if m := pageNote.FindSubmatch(text); m != nil {
		w <- string(m[1])
	}
	return len(text), nil
}

// browserPolls are the page's own, in milliseconds.
var browserPolls = map[string]time.Duration{
	"status": 100, "history": 1000, "pixel?x=1&y=1": 500,
	"feed/frame": 40, "feed/hitmap": 500, "feed/noise-map": 1000, "feed/spectrum": 500,
}

func poll(ctx context.Context, url string, milliseconds time.Duration, read *atomic.Int64) {
	client := http.Client{Transport: new(http.Transport)}
	defer client.CloseIdleConnections()
	tag := ""
	every(ctx, milliseconds*time.Millisecond, func() {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return
		}
		request.Header.Set("If-None-Match", tag)
		if response, err := client.Do(request); err == nil {
			defer response.Body.Close()
			if n, _ := io.Copy(io.Discard, response.Body); response.StatusCode == http.StatusOK {
				tag = response.Header.Get("ETag")
				read.Add(n)
			}
		}
	})
}

// discard frees the space of files as they grow: a minute's clusters are tens of gigabytes. Their writer goes on
// at its own offset, behind a hole.
func discard(ctx context.Context, pattern string) {
	every(ctx, 50*time.Millisecond, func() {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			_ = os.Truncate(path, 0)
		}
	})
}

func every(ctx context.Context, period time.Duration, do func()) {
	tick := time.NewTicker(period)
	defer tick.Stop()
	for ctx.Err() == nil {
		do()
		select {
		case <-ctx.Done():
		case <-tick.C:
		}
	}
}
