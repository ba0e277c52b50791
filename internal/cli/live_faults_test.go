package cli

import (
	"net"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/zmtp"
	"github.com/photonflow/photonflow/ring"
)

func TestLiveGoesOnAfterABadMessage(t *testing.T) {
	sh := newShell(t)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	sh.must(err)
	address := "tcp://" + l.Addr().String()
	b := sh.startLive(device.CPU(), address+" --dark dark.npy --acquisitions 1")
	c, err := l.Accept()
	sh.must(err)
	sh.must(l.Close())
	_, err = zmtp.Publish(c)
	sh.must(err)
	_, err = c.Write(append(zmtp.AppendPart(nil, 5, false), "hello"...))
	sh.must(err)
	b.until("the warning", func() bool { return strings.Contains(b.stderr.String(), "[bad_messages]") })
	sh.must(c.Close())

	p, err := detector.Listen(address, sh.open("data.npy"))
	sh.must(err)
	defer p.Close()
	receiver{sh, p}.replay("data.npy", "run")
	sh.has(b.summary(0), "account.processed", 150, "refused_acquisitions", 0)
}

func TestLiveHistogramRecordsARetake(t *testing.T) {
	sh := newShell(t)
	b := sh.startLive(device.CPU(), "ring://"+liveRingName("in")+
		" --dark dark.npy --pedestal-window 200 -o out --hist p.npy --hist-bins 8 --hist-range -100:3000 --acquisitions 2")
	s := sh.newSender()
	s.send("data.npy", 0, 50)
	b.await(50, 0)
	b.press("retake-pedestal", "") // the read that is waiting still gives frames to search
	b.press("n-sigma", `{"n_sigma": 3}`)
	s.send("data.npy", 50, 100)
	s.send("dark.npy", 0, 200)
	s.send("data.npy", 100, 150)
	b.await(150, 200)
	sh.must(s.Close())
	s = sh.newSender()
	s.send("data.npy", 0, 50)
	sh.must(s.Close())
	sh.has(b.summary(0), "account.processed", 200, "account.dropped", 0)
	sh.has(sh.jsonFile("out/acq_000001_p.npy.json"), "settings.pedestal_retaken", 0,
		"settings.changes", []map[string]int{{"position": 100, "frame_number": 300, "dark_frames": 200}})
	sh.has(sh.jsonFile("out/acq_000002_p.npy.json"), "settings.pedestal_retaken", 1)
}

func TestLiveCountsFramesThatWaitedForARange(t *testing.T) {
	for _, lost := range []bool{true, false} {
		sh := newShell(t)
		b := sh.startLive(device.CPU(), "ring://"+liveRingName("in")+" --dark dark.npy -o out --hist p.npy --hist-bins 8")
		s := sh.newSender()
		s.send("data.npy", 0, 10)
		for range 4 { // more slots than the ring has, so the first was read
			s.send("data.npy", 0, 1)
		}
		outcome := "account.dropped"
		if lost { // the range is then taken from the frames that came
			s.Abort()
			b.until("the loss", func() bool { return strings.Contains(b.stderr.String(), ring.ErrExporterLost.Error()) })
			outcome = "account.processed"
		}
		b.interrupt()
		if got := b.summary(0).count(outcome); got < 10 || got > 14 {
			t.Errorf("%s is %d, of the 10 to 14 frames that were read", outcome, got)
		}
		s.Abort()
	}
}

func TestLivePassesARingSessionOfAnotherForm(t *testing.T) {
	sh := newShell(t)
	sh.ok(findNpy + "-o want.clust --device cpu")
	sh.ok("simulate small --rows 20 --cols 20 --darks 2 --frames 30 --format npy")
	saveNpy(sh, "floats.npy", make([]float32, 7*testPixels), 7, testRows, testCols)
	b := sh.startLive(device.CPU(), "ring://"+liveRingName("in")+" --dark dark.npy -o out --acquisitions 2")
	send := func(path string) {
		sh.ok("ring send " + path + " " + liveRingName("in") + " --device cpu --mode lossless --readers 1 --stack 2")
	}
	for _, path := range []string{"data.npy", "small/data.npy", "floats.npy", "data.npy"} {
		send(path)
	}
	sh.has(b.summary(0), "acquisitions", 2, "refused_acquisitions", 2, "account.processed", 300, "account.refused", 37, "account.missing", 0)
	sh.same("want.clust", "out/acq_000002.clust")
	if text := b.stderr.String(); strings.Count(text, "[refused_acquisition]") != 2 || !strings.Contains(text, "20×20 pixels, and the pedestal has 40×48") {
		t.Errorf("the warnings are\n%s", text)
	}

	b = sh.startLive(device.CPU(), "ring://"+liveRingName("in")+" --dark dark.npy")
	e, err := ring.NewExporter(device.CPU(), ring.Spec{Name: liveRingName("in"), Height: 20, Width: 20, DType: frame.Uint16}, ring.Policy{})
	sh.must(err)
	defer e.Abort()
	if <-b.done; b.exit != 1 || !strings.Contains(b.stderr.String(), "has 20×20") {
		t.Errorf("a first session that does not fit: status %d\n%s", b.exit, &b.stderr)
	}
}

func TestLiveCountsWhatARingCarriedBeforeIt(t *testing.T) {
	sh := newShell(t)
	for mode, missing := range map[ring.Mode]int{ring.Lossless: 100, ring.Latest: 50} {
		e, err := ring.NewExporter(device.CPU(), ring.Spec{Name: liveRingName("in"), Height: testRows, Width: testCols, DType: frame.Uint16, Stack: 50}, ring.Policy{Mode: mode})
		sh.must(err)
		t.Cleanup(e.Abort)
		s := &sender{shell: sh, Exporter: e}
		s.export("data.npy", 0, 100)
		b := sh.startLive(device.CPU(), "ring://"+liveRingName("in")+" --dark dark.npy --acquisitions 1")
		b.await(uint64(100-missing), 0)
		s.send("data.npy", 100, 150)
		b.await(uint64(150-missing), 0)
		sh.must(s.Close())
		sh.has(b.summary(0), "account.processed", 150-missing, "account.missing", missing, "account.dropped", 0)
		if !strings.Contains(b.stderr.String(), "[missing_frames]") {
			t.Errorf("%v: no warning in\n%s", mode, &b.stderr)
		}
	}
}
