package cli

import (
	"net"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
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
	sh := newShell(t)
	b := sh.startLive(device.CPU(), "ring://"+liveRingName("in")+" --dark dark.npy -o out --hist p.npy --hist-bins 8")
	for _, lost := range []bool{true, false} {
		s := sh.newSender()
		s.send("data.npy", 0, 10)
		for range 4 { // more slots than the ring has, so the first was read
			s.send("data.npy", 0, 1)
		}
		if lost {
			s.Abort()
			b.until("the loss", func() bool { return strings.Contains(b.stderr.String(), ring.ErrExporterLost.Error()) })
		}
	}
	b.interrupt()
	r := b.summary(0)
	if got := r.count("account.processed") + r.count("account.dropped"); got < 20 || got > 28 {
		t.Errorf("%d frames are counted, of the 20 to 28 that were read", got)
	}
}
