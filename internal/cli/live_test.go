package cli

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/internal/page"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/pedestal"
	"github.com/photonflow/photonflow/ring"
)

type lockedBuffer struct {
	sync.Mutex
	b bytes.Buffer
}

func (l *lockedBuffer) Write(p []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.b.Write(p)
}

func (l *lockedBuffer) String() string {
	l.Lock()
	defer l.Unlock()
	return l.b.String()
}

// A beamline is a live command that runs beside the test.
type beamline struct {
	shell
	url            string
	stdout, stderr lockedBuffer
	interrupt      context.CancelFunc
	done           chan struct{}
	exit           int
}

func (sh shell) startLive(dev *device.Device, line string) *beamline {
	sh.Helper()
	ctx, cancel := context.WithCancel(sh.Context())
	b := &beamline{shell: sh, interrupt: cancel, done: make(chan struct{})}
	go func() {
		defer close(b.done)
		b.exit = execute(ctx, strings.Fields("live "+line+" --json --listen 127.0.0.1:0 --device "+dev.Info().ID), &b.stdout, &b.stderr)
	}()
	sh.Cleanup(func() { <-b.done })
	b.findPage()
	return b
}

func (b *beamline) findPage() {
	b.Helper()
	b.until("the page's address", func() bool {
		b.url = regexp.MustCompile(`http://\S+/`).FindString(b.stderr.String())
		return b.url != ""
	})
}

func (b *beamline) until(what string, ready func() bool) {
	b.Helper()
	for deadline := time.Now().Add(30 * time.Second); !ready(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) || strings.Contains(b.stderr.String(), "error: ") {
			b.Fatalf("waiting for %s\n%s", what, &b.stderr)
		}
	}
}

func (b *beamline) ended() bool {
	select {
	case <-b.done:
		return true
	default:
		return false
	}
}

func (b *beamline) summary(status int) (r reply) {
	b.Helper()
	b.until("the exit", b.ended)
	if err := json.Unmarshal([]byte(b.stdout.String()), &r); err != nil || b.exit != status {
		b.Fatalf("status %d, want %d; %v\n%s", b.exit, status, err, &b.stderr)
	}
	return r
}

func (b *beamline) request(method, path, body string, header ...string) (int, []byte) {
	b.Helper()
	request, err := http.NewRequestWithContext(b.Context(), method, b.url+path, strings.NewReader(body))
	b.must(err)
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	b.must(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	b.must(err)
	return response.StatusCode, answer
}

func (b *beamline) press(control, body string) {
	b.Helper()
	if code, answer := b.request("POST", control, body); code != http.StatusNoContent {
		b.Fatalf("%s: %d %s", control, code, answer)
	}
}

func (b *beamline) await(searched, dark uint64) {
	b.Helper()
	b.until(fmt.Sprintf("%d frames searched and %d dark", searched, dark), func() bool {
		var s page.Status
		_, answer := b.request("GET", "status", "")
		b.must(json.Unmarshal(answer, &s))
		return s.Frames.Processed == searched && s.Frames.Dark == dark
	})
}

// feedOf returns the numbers that follow the header of an answer.
func feedOf[T float32 | float64](b *beamline, path string) []T {
	b.Helper()
	code, answer := b.request("GET", path, "")
	if code != http.StatusOK {
		return nil
	}
	return raw.As[T](slices.Clone(answer[4+binary.LittleEndian.Uint32(answer):]))
}

func (b *beamline) awaitSum(path string, want int) {
	b.Helper()
	b.until(fmt.Sprintf("%d counts in %s", want, path), func() bool {
		sum := 0.0
		if path == "feed/hitmap" {
			for _, n := range feedOf[float32](b, path) {
				sum += float64(n)
			}
		} else {
			for _, n := range feedOf[float64](b, path) {
				sum += n
			}
		}
		return sum == float64(want)
	})
}

// A receiver publishes runs.
type receiver struct {
	shell
	*detector.Publisher
}

func (sh shell) open(path string) *detector.Run {
	run, err := detector.Open(path, detector.Options{})
	sh.must(err)
	sh.Cleanup(func() { _ = run.Close() })
	return run
}

func (sh shell) newReceiver(path string) receiver {
	p, err := detector.Listen("127.0.0.1:0", sh.open(path))
	sh.must(err)
	sh.Cleanup(func() { _ = p.Close() })
	return receiver{sh, p}
}

func (r receiver) replay(path, name string) {
	ctx, cancel := context.WithTimeout(r.Context(), 30*time.Second)
	defer cancel()
	r.must(r.Replay(ctx, r.open(path), detector.ReplayOptions{FileName: name, FileIndex: 7}))
}

// A sender writes a lossless ring, so that a test decides where an acquisition pauses.
type sender struct {
	shell
	*ring.Exporter
	next uint64
}

func liveRingName(role string) string { return fmt.Sprintf("live_%s_%d", role, os.Getpid()) }

func (sh shell) newSender() *sender {
	e, err := ring.NewExporter(device.CPU(), ring.Spec{Name: liveRingName("in"), Height: testRows, Width: testCols, DType: frame.Uint16, Stack: 50}, ring.Policy{Mode: ring.Lossless})
	sh.must(err)
	sh.Cleanup(e.Abort)
	return &sender{shell: sh, Exporter: e}
}

func (s *sender) send(path string, from, to int) {
	ctx, cancel := context.WithTimeout(s.Context(), 30*time.Second)
	defer cancel()
	s.must(s.WaitForImporters(ctx, 1))
	s.export(path, from, to)
}

// export does not wait for a reader.
func (s *sender) export(path string, from, to int) {
	ctx, cancel := context.WithTimeout(s.Context(), 30*time.Second)
	defer cancel()
	for part := range slices.Chunk(loadNpy[uint16](s.shell, path)[from*testPixels:to*testPixels], 50*testPixels) {
		frames, err := frame.StackOf(part, testRows, testCols, s.next)
		s.must(err)
		s.must(s.Export(ctx, frames.Array, nil, ring.Meta{Numbers: frames.Numbers}))
		s.next += uint64(frames.Len())
	}
}

func (sh shell) jsonFile(path string) (r reply) {
	sh.Helper()
	sh.must(json.Unmarshal(sh.read(path), &r))
	return r
}

func TestLiveEqualsFindInEachAcquisition(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		sh := newShell(t)
		const outputs = " --size 5 --spectrum s.csv --hitmap h.npy --hist p.npy --hist-bins 64"
		clusters := sh.json(findRaw + "-o want.clust --device cpu" + outputs).count("clusters")
		sh.must(os.Mkdir("out", 0o777))
		sh.write("out/acq_000001.clust", []byte("yesterday's"))

		r := sh.newReceiver("data_master_0.json")
		b := sh.startLive(dev, r.Address()+" --dark dark_master_0.json -o out --acquisitions 2"+outputs)
		const hostile = "../../x/<b>\x1b[2J"
		r.replay("data_master_0.json", hostile)
		sh.write("out/acq_000003_s.csv", []byte("another program's"))
		b.await(150, 0)
		b.awaitSum("feed/hitmap", clusters)
		r.replay("data_master_0.json", "/second")
		sh.has(b.summary(0), "acquisitions", 2, "frames", 300, "clusters", 2*clusters, "account.processed", 300, "account.missing", 0, "account.dropped", 0)

		for _, stem := range []string{"out/acq_000002", "out/acq_000004"} {
			sh.same("want.clust", stem+".clust")
			for _, name := range []string{"s.csv", "h.npy", "p.npy"} {
				sh.same(name, stem+"_"+name)
			}
		}
		sh.has(sh.jsonFile("out/acq_000002.clust.json"), "finished", true, "settings.file_index", 7, "settings.frame_range", []int{0, 150}, "settings.source.delivered", 150)
		if name, _ := sh.jsonFile("out/acq_000002.clust.json").get("settings.file_name").(string); !strings.HasPrefix(name, "../../x/<b>") {
			t.Errorf("the sidecar has the name %q", name)
		}
		if len(strings.Fields(sh.list("out/*"))) != 2+2*6 || string(sh.read("out/acq_000001.clust")) != "yesterday's" || strings.Contains(b.stderr.String(), "\x1b") {
			t.Errorf("the folder has %s\n%q", sh.list("out/*"), &b.stderr)
		}
	})
}

func TestLiveJoinsTwoJungfrauPorts(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		t.Chdir(t.TempDir())
		sh := shell{t}
		sh.ok("simulate . --detector jungfrau --rows 1024 --darks 12 --frames 6")
		sh.ok("pedestal dark_master_0.json -o p.npz")
		sh.ok("find data_master_0.json --pedestal p.npz -o want.clust --device cpu")
		r := sh.newReceiver("data_master_0.json")
		b := sh.startLive(dev, r.Address()+" --udp-ports 2 --pedestal p.npz -o out --acquisitions 1")
		r.replay("data_master_0.json", "run")
		sh.has(b.summary(0), "account.processed", 6, "account.incomplete", 0)
		sh.same("want.clust", "out/acq_000001.clust")
	})
}

func TestLiveTrainsOnItsFirstAcquisition(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		sh := newShell(t)
		sh.ok(findRaw + "-o want.clust --device cpu")
		// The dark run has 200 frames, so it ends the training exactly, or early.
		for i, darks := range []string{"200", "1000"} {
			r := sh.newReceiver("data_master_0.json")
			b := sh.startLive(dev, r.Address()+" -o out --acquisitions 1 --hist p.npy --hist-bins 8 --dark-frames "+darks)
			r.replay("dark_master_0.json", "dark")
			r.replay("data_master_0.json", "data")
			sh.has(b.summary(0), "acquisitions", 1, "account.processed", 150, "account.dark", 200)
			sh.same("want.clust", fmt.Sprintf("out/acq_%06d.clust", i+1))
		}
	})
}

func TestLiveControls(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		sh := newShell(t)
		sh.alter("dark.npy", "dark2.npy", func(_, _ int, v uint16) uint16 { return v + 300 })
		sh.alter("data.npy", "data2.npy", func(_, _ int, v uint16) uint16 { return v + 300 })
		const fixed = " --epoch 0 --pedestal-window 200"
		sh.ok(findNpy + "--frames 50 -o a.clust" + fixed)
		sh.ok(findNpy + "--frames 50:150 --n-sigma 3 -o b.clust" + fixed)
		sh.ok("find data2.npy --dark dark2.npy --n-sigma 3 -o c.clust" + fixed)
		want := slices.Concat(sh.clusters("a.clust"), sh.clusters("b.clust"), sh.clusters("c.clust"))
		total := func(frames []cluster.Clusters) (n int) {
			for _, c := range frames {
				n += c.Len()
			}
			return n
		}

		b := sh.startLive(dev, "ring://"+liveRingName("in")+" --dark dark.npy -o out --hitmap h.npy"+fixed)
		s := sh.newSender()
		s.send("data.npy", 0, 50)
		b.await(50, 0)
		b.awaitSum("feed/hitmap", total(want[:50]))
		b.awaitSum("pixel?x=5&y=3", 0)
		b.press("reset-sums", "")
		b.press("n-sigma", `{"n_sigma": 3}`)
		if code, _ := b.request("POST", "n-sigma", `{"n_sigma": 9}`, "Origin", "http://other.invalid"); code != http.StatusForbidden {
			t.Errorf("a control from another origin: %d", code)
		}
		s.send("data.npy", 50, 100)
		b.await(100, 0)
		sh.has(sh.jsonFile("out/acq_000001.clust.json.partial"), "settings.changes", []map[string]int{{"position": 50, "frame_number": 50, "n_sigma": 3}})
		if got := len(sh.clusters("out/acq_000001.clust.partial")); got != 100 {
			t.Errorf("a crash would leave %d frames", got)
		}
		b.awaitSum("feed/hitmap", total(want[50:100]))
		b.awaitSum("pixel?x=5&y=3", 50)

		data, mean := loadNpy[uint16](sh, "data.npy"), sh.darkMean()
		counts := make([]float64, 2048)
		for f := 50; f < 100; f++ {
			const pixel = 3*testCols + 5
			counts[int(float64(data[f*testPixels+pixel])-mean[pixel]+512.5)/4]++
		}
		if got := feedOf[float64](b, "pixel?x=5&y=3"); !slices.Equal(got, counts) {
			t.Errorf("the pixel's histogram is %v", got)
		}
		b.until("frame 99 less its pedestal", func() bool {
			got := feedOf[float32](b, "feed/frame")
			return len(got) == testPixels+want[99].Len() && nearly(got[:testPixels], data[99*testPixels:], mean)
		})

		b.press("retake-pedestal", "") // the read that is waiting still gives frames to search
		s.send("data.npy", 100, 150)
		s.send("dark2.npy", 0, 200)
		s.send("data2.npy", 0, 150)
		b.await(300, 200)
		b.interrupt()
		sh.has(b.summary(130), "account.processed", 300, "account.dark", 200, "clusters", total(want))

		if got := sh.clusters("out/acq_000001.clust"); !slices.EqualFunc(got, want, func(a, b cluster.Clusters) bool { return bytes.Equal(a.Records, b.Records) }) {
			t.Error("the clusters differ from those of three searches")
		}
		sh.has(sh.jsonFile("out/acq_000001.clust.json"), "finished", false, "settings.n_sigma", 5, "settings.changes", []map[string]int{
			{"position": 50, "frame_number": 50, "n_sigma": 3}, {"position": 150, "frame_number": 350, "dark_frames": 200},
		})
		hits := 0
		for _, n := range loadNpy[uint64](sh, "out/acq_000001_h.npy.partial") {
			hits += int(n)
		}
		if hits != total(want) {
			t.Errorf("after a reset on the page, the acquisition's hit map has %d of %d clusters", hits, total(want))
		}
	})
}

func (sh shell) darkMean() []float64 {
	sh.ok("pedestal dark.npy -o mean.npz --force")
	ped, err := pedestal.Load("mean.npz", pedestal.Options{})
	sh.must(err)
	mean, err := ped.Mean()
	sh.must(err)
	return mean
}

// nearly reports whether got is frames less their mean, to the fixed point of tracking.
func nearly(got []float32, frames []uint16, mean []float64) bool {
	for i, v := range got {
		if off := float64(v) - (float64(frames[i]) - mean[i%len(mean)]); !(off > -0.05 && off < 0.05) {
			return false
		}
	}
	return len(got) > 0
}

func TestLiveExport(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		sh := newShell(t)
		data, mean := loadNpy[uint16](sh, "data.npy"), sh.darkMean()
		for flags, stack := range map[string]int{"": 1, "--export-stack 8": 2, "--export-subtracted": 1, "--export-subtracted --export-stack 25": 25} {
			b := sh.startLive(dev, "ring://"+liveRingName("in")+" --dark dark.npy --epoch 0 --acquisitions 1 --export "+liveRingName("out")+" "+flags)
			reader, err := ring.NewImporter(dev, liveRingName("out"), ring.ImporterOptions{})
			sh.must(err)
			s := sh.newSender()
			s.send("data.npy", 0, 150) // the reader takes nothing meanwhile
			b.await(150, 0)
			f, outcome, err := reader.NextOnHost(t.Context(), 10*time.Second)
			if outcome != ring.NewFrame {
				t.Fatalf("%q: %v, %v", flags, outcome, err)
			}
			want := data[(150-stack)*testPixels:]
			same := slices.Equal(raw.As[uint16](f.Array.Bytes()), want)
			if strings.Contains(flags, "subtracted") {
				same = f.Array.DType() == frame.Float32 && nearly(raw.As[float32](f.Array.Bytes()), want, mean)
			}
			if !same || len(f.Numbers) != stack || f.Numbers[stack-1] != 149 {
				t.Errorf("%q: the last slot has %v with the numbers %v; its values are right: %v", flags, f.Array, f.Numbers, same)
			}
			sh.must(f.Release(nil))
			sh.must(reader.Close())
			sh.must(s.Close())
			sh.has(b.summary(0), "account.processed", 150)
		}
	})
}

func TestLivePassesAnAcquisitionOfAnotherShape(t *testing.T) {
	sh := newShell(t)
	sh.ok("simulate small --rows 20 --cols 20 --darks 2 --frames 5")
	r := sh.newReceiver("data.npy")
	address := r.Address()
	b := sh.startLive(device.CPU(), address+" --dark dark.npy -o out --acquisitions 2")
	r.replay("data.npy", "first")
	b.await(150, 0)
	for _, path := range []string{"small/data_master_0.json", "data.npy"} { // the receiver starts again
		sh.must(r.Close())
		p, err := detector.Listen(address, sh.open(path))
		sh.must(err)
		t.Cleanup(func() { _ = p.Close() })
		r.Publisher = p
		r.replay(path, path)
		b.until("the refusal", func() bool { return strings.Contains(b.stderr.String(), "[refused_acquisition]") })
	}
	sh.has(b.summary(0), "acquisitions", 2, "refused_acquisitions", 1, "account.processed", 300, "account.refused", 5)
	sh.same("out/acq_000001.clust", "out/acq_000002.clust")
}

func TestLiveRefuses(t *testing.T) {
	sh := newShell(t)
	r := sh.newReceiver("data.npy")
	line := "live " + r.Address() + " --listen 127.0.0.1:0 --device cpu "
	sh.fails(2, "live data.npy --dark dark.npy", "tcp://HOST:PORT")
	sh.fails(2, line, "exactly one of")
	sh.fails(2, line+"--dark dark.npy --spectrum s.csv", "needs -o DIR")
	sh.fails(2, line+"--dark dark.npy -o out --spectrum ../s.csv", "no folder")
	sh.fails(1, line+"--pedestal none.npz -o out", "none.npz")
	t.Setenv("PHOTONFLOW_TOKEN", "")
	sh.fails(1, line+"--dark dark.npy --listen 0.0.0.0:0", "no token")

	t.Setenv("PHOTONFLOW_TOKEN", "secret")
	b := sh.startLive(device.CPU(), r.Address()+" --dark-frames 10")
	without, _ := b.request("GET", "status", "")
	with, _ := b.request("GET", "status", "", "Authorization", "Bearer secret")
	if without != http.StatusUnauthorized || with != http.StatusOK {
		t.Errorf("status %d without the token, and %d with it", without, with)
	}
	b.interrupt()
	sh.has(b.summary(0), "acquisitions", 0)
}
