package cli

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/ring"
)

func TestLiveCarriesThePedestal(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		sh := newShell(t)
		for i, origin := range []string{"--dark dark.npy --track-noise", "--dark-frames 20"} {
			settings, folder := origin+" --epoch 10 --dtype float64", fmt.Sprint("out", i)
			sh.ok("find data.npy --device cpu -o all.clust --save-pedestal all.npz --force " + settings)
			b := sh.startLive(dev, "ring://"+liveRingName("in")+" --acquisitions 3 --carry-pedestal --save-pedestal p.npz -o "+folder+" "+settings)
			for run := range 3 {
				s := sh.newSender()
				s.next = uint64(beamCuts[run])
				s.send("data.npy", beamCuts[run], beamCuts[run+1])
				sh.must(s.Close())
			}
			b.summary(0)
			var joined []byte
			for path := range strings.FieldsSeq(sh.list(folder + "/*.clust")) {
				joined = append(joined, sh.read(path)...)
				sh.has(sh.sidecar(path), "settings.carry_pedestal", true, "settings.pedestal_retaken", 0)
			}
			if !bytes.Equal(joined, sh.read("all.clust")) {
				t.Errorf("%s: the clusters differ from those of one run", origin)
			}
			sh.same("all.npz", folder+"/acq_000003_p.npz")
		}
	})
}

func TestBothSidecarsAgree(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		const hist = " --hist p.npy --hist-bins 2 --hist-range -50:50"
		b := liveOnRing(t, dev, "--dark-frames 100 -o out --acquisitions 2"+hist)
		want := func(clusters, histogram string, darkFrames, from, to int) {
			t.Helper()
			for _, path := range []string{clusters, histogram} {
				b.has(b.sidecar(path), "settings.dark_frames", darkFrames, "settings.frame_range", []int{from, to})
			}
		}
		for _, frames := range []int{60, 90, 30} { // the darks end within the second
			b.acquireBoard(darkBoard, frames)
		}
		b.summary(0)
		want("out/acq_000001.clust", "out/acq_000001_p.npy", 40, 0, 90)
		want("out/acq_000002.clust", "out/acq_000002_p.npy", 0, 0, 30)

		b.ok("find dark.npy --dark-frames 100 --frames 120:180 -o a.clust --device " + dev.Info().ID + hist)
		want("a.clust", "p.npy", 100, 120, 180)
	})
}

func TestLiveChecksTheGainsOfUnnamedFrames(t *testing.T) {
	sh := newJungfrau(newShell(t))
	for flags, want := range map[string]string{
		"--dark dark.npy": "unnamed_detector", "--dark dark.npy --detector jungfrau": "gain_switched", "--dark dark_master_0.json": "gain_switched",
	} {
		b := sh.startLive(device.CPU(), "ring://"+liveRingName("in")+" --acquisitions 1 "+flags)
		s := sh.newSender()
		s.send("data.npy", 0, 150)
		sh.must(s.Close())
		b.summary(0)
		if text := b.stderr.String(); strings.Count(text, "warning: ") != 1 || !strings.Contains(text, "["+want+"]") {
			t.Errorf("%s: want the warning %s in\n%s", flags, want, text)
		}
	}
}

// A scraper asks too seldom to count as watching, so the answer that has the frames must have their warning too.
func TestMetricsAreFreshWithNoBrowser(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		b := liveOnRing(t, dev, "--dark dark.npy --acquisitions 1")
		s := b.newSender()
		// A slot is free again only when its frames are searched, and the ring has far fewer than 20.
		s.sendBoard(checkerboard{level: 1500, swing: 4}, 20*50)
		_, metrics := b.request("GET", "metrics", "")
		if !bytes.Contains(metrics, []byte(`photonflow_live_warning{code="dark_mismatch"} 1`)) {
			t.Errorf("the first answer has no warning:\n%s", metrics)
		}
		b.must(s.Close())
		b.summary(0)
	})
}

// A look at the finder's state makes several images, so the heap shows whether there was one.
func TestLiveLooksAtNothingWhileNobodyWatches(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		t.Chdir(t.TempDir())
		sh := shell{t}
		const side, image = 1024, 8 * 1024 * 1024
		flat := slices.Repeat([]uint16{1000}, side*side)
		saveNpy(sh, "dark.npy", slices.Concat(slices.Repeat([]uint16{996}, side*side), slices.Repeat([]uint16{1004}, side*side)), 2, side, side)
		b := sh.startLive(dev, "ring://"+liveRingName("in")+" --dark dark.npy --acquisitions 1")
		spec := ring.Spec{Name: liveRingName("in"), Height: side, Width: side, DType: frame.Uint16}
		e, err := ring.NewExporter(device.CPU(), spec, ring.Policy{Mode: ring.Lossless})
		sh.must(err)
		defer e.Abort()
		sh.must(e.WaitForImporters(t.Context(), 1))
		one, err := frame.Of(flat, side, side)
		sh.must(err)
		// The pauses only give a look the time to come. They can be as long as they like.
		send := func(frames int) (heapBytes uint64) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			for range frames {
				sh.must(e.Export(t.Context(), one, nil, ring.Meta{}))
				time.Sleep(50 * time.Millisecond)
			}
			runtime.ReadMemStats(&after)
			return after.TotalAlloc - before.TotalAlloc
		}
		send(8) // more than the ring holds, so the start-up is over
		if taken := send(25); taken > image {
			t.Errorf("%d bytes were taken while nobody watched", taken)
		}
		b.until("a look for a browser", func() bool {
			b.request("GET", "status", "")
			return send(5) > image
		})
		sh.must(e.Close())
		b.summary(0)
	})
}
