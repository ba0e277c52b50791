package cli

// These tests hold what live keeps up to date during an acquisition, and what it carries into the next. They see
// the command from outside only: its flags, its page and its files.

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/gputest"
)

// A checkerboard makes frames with no chance in them. Each pixel is level+swing and level−swing in turn, out of step
// with its neighbours. Over an even number of frames its mean is exactly level, and its noise exactly swing.
type checkerboard struct {
	level, swing    int
	photon, atPixel int // ADU that one pixel gets in every frame
}

// darkBoard is the dark run of every test here.
var darkBoard = checkerboard{level: 1000, swing: 4}

func (c checkerboard) frames(n int) []uint16 {
	pixels := make([]uint16, n*testPixels)
	for i := range pixels {
		number, pixel := i/testPixels, i%testPixels
		value := c.level + c.swing
		if (number+pixel/testCols+pixel%testCols)%2 == 1 {
			value = c.level - c.swing
		}
		if pixel == c.atPixel {
			value += c.photon
		}
		pixels[i] = uint16(value)
	}
	return pixels
}

// liveOnRing starts live in a new folder, which has 200 frames of darkBoard as dark.npy.
func liveOnRing(t *testing.T, dev *device.Device, flags string) *beamline {
	t.Chdir(t.TempDir())
	sh := shell{t}
	sh.saveFrames("dark.npy", darkBoard.frames(200))
	return sh.startLive(dev, "ring://"+liveRingName("in")+" --pedestal-window 200 "+flags)
}

func (s *sender) sendBoard(c checkerboard, frames int) {
	s.saveFrames("sent.npy", c.frames(frames))
	s.send("sent.npy", 0, frames)
}

// acquireBoard sends one whole acquisition.
func (b *beamline) acquireBoard(c checkerboard, frames int) {
	s := b.newSender()
	s.sendBoard(c, frames)
	b.must(s.Close())
}

// shownStatus is the part of /status that these tests read.
type shownStatus struct {
	State    string
	Account  struct{ Processed, Dark int }
	Warnings []struct{ Code string }
}

func (s shownStatus) warns(code string) bool {
	return slices.ContainsFunc(s.Warnings, func(w struct{ Code string }) bool { return w.Code == code })
}

// watch polls /status until ready, as a browser does: a page that nobody watches need not be kept up to date.
func (b *beamline) watch(what string, ready func(shownStatus) bool) (status shownStatus) {
	b.Helper()
	b.until(what, func() bool {
		status = shownStatus{}
		_, answer := b.request("GET", "status", "")
		b.must(json.Unmarshal(answer, &status))
		return ready(status)
	})
	return status
}

// watchImage waits until a feed's image has these values, to the 1/256 ADU in which a pedestal is kept.
func (b *beamline) watchImage(what, path string, want []float64) {
	b.Helper()
	near := func(got float32, want float64) bool { return math.Abs(float64(got)-want) < 1.0/256 }
	b.watch(what, func(shownStatus) bool {
		got := feedOf[float32](b, path)
		return len(got) >= testPixels && slices.EqualFunc(got[:testPixels], want, near)
	})
}

// wantCounts checks that every pixel of a histogram's file has the same counts: these, by bin, and no others.
func (sh shell) wantCounts(path string, bins int, byBin map[int]int) {
	sh.Helper()
	want := make([]uint32, bins)
	for bin, n := range byBin {
		want[bin] = uint32(n)
	}
	counts := loadNpy[uint32](sh, path)
	if !slices.Equal(counts, slices.Repeat(want, testPixels)) {
		sh.Errorf("%s: want the counts %v in every pixel; the first has %v", path, want, counts[:min(bins, len(counts))])
	}
}

func TestLivePageWarnsDuringAnAcquisition(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		b := liveOnRing(t, dev, "--dark dark.npy --acquisitions 1")
		s := b.newSender()
		s.sendBoard(checkerboard{level: 1003, swing: 4}, 100) // off the pedestal by 0.75 σ, and 0.5 σ is the limit
		status := b.watch("the warning dark_mismatch", func(s shownStatus) bool { return s.warns("dark_mismatch") })
		if status.State != "running" {
			t.Errorf("the warning came in the state %q", status.State)
		}
		b.must(s.Close())
		b.summary(0)
	})
}

func TestLivePageFollowsThePedestalDuringAnAcquisition(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		b := liveOnRing(t, dev, "--dark dark.npy --epoch 20 --track-noise --acquisitions 1")
		s := b.newSender()
		drifted := checkerboard{level: 1003, swing: 6}
		mean, variance := 1000.0, 16.0

		// The second round shows that the page is renewed more than once.
		for round := range 2 {
			// Five epochs, by "End of an epoch" in docs/algorithm.md. All samples are quiet.
			for range 5 {
				const share = 20.0 / 200
				offset := 1003 - mean
				step := share * offset
				variance += share*(6*6+offset*offset-variance) - step*step
				mean += step
			}
			s.sendBoard(drifted, 100)
			noise := slices.Repeat([]float64{math.Sqrt(variance)}, testPixels)
			b.watchImage(fmt.Sprintf("a noise of %.3f in round %d", noise[0], round), "feed/noise-map", noise)

			// A frame may keep the pedestal that the page had when it came, so send new ones. Two end no epoch.
			s.sendBoard(drifted, 2)
			var lessPedestal []float64
			for _, value := range drifted.frames(2)[testPixels:] {
				lessPedestal = append(lessPedestal, float64(value)-mean)
			}
			b.watchImage(fmt.Sprintf("a frame less %.3f in round %d", mean, round), "feed/frame", lessPedestal)
		}
		b.must(s.Close())
		b.summary(0)
	})
}

func TestLiveHistogramTakesARetakenPedestal(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		// The bins are 100 ADU wide. Bins 0 and 1 take 0 ± 4, and bins 3 and 4 take 300 ± 4.
		const hist = "--hist p.npy --hist-bins 5 --hist-range -100:400"
		b := liveOnRing(t, dev, "--dark dark.npy --epoch 0 -o out --acquisitions 2 "+hist)
		raised := checkerboard{level: 1300, swing: 4}
		s := b.newSender()
		s.sendBoard(darkBoard, 50)
		status := b.watch("50 frames", func(s shownStatus) bool { return s.Account.Processed == 50 })

		// A read that is already waiting still gives frames to search, so the darks may begin a little later.
		b.press("retake-pedestal", "")
		for sent := 100; status.Account.Dark < 200; sent += 50 {
			if sent > 1000 {
				t.Fatalf("no pedestal was taken: %+v", status)
			}
			s.sendBoard(raised, 50)
			status = b.watch(fmt.Sprint(sent, " frames"), func(s shownStatus) bool {
				return s.Account.Processed+s.Account.Dark == sent
			})
		}
		late := status.Account.Processed - 50 // raised frames that met the old pedestal
		s.sendBoard(raised, 100)
		b.must(s.Close())
		b.acquireBoard(raised, 60)
		b.summary(0)

		b.wantCounts("out/acq_000001_p.npy", 5, map[int]int{0: 75, 1: 75, 3: late / 2, 4: late / 2})
		b.wantCounts("out/acq_000002_p.npy", 5, map[int]int{0: 30, 1: 30})
	})
}

func TestLivePageSumsAllAcquisitions(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		b := liveOnRing(t, dev, "--dark dark.npy --epoch 0 --spectrum-bins 10 --spectrum-range 0:1000")
		hits, spectrum := make([]float64, testPixels), make([]float64, 10)
		watchSums := func(when string) {
			b.watchImage("the hit map "+when, "feed/hitmap", hits)
			b.watch("the spectrum "+when, func(shownStatus) bool {
				return slices.Equal(feedOf[float64](b, "feed/spectrum"), spectrum)
			})
		}
		for i, a := range []struct{ frames, photon, x, y int }{{60, 350, 5, 3}, {40, 550, 20, 10}, {10, 350, 5, 3}} {
			lit := darkBoard
			lit.photon, lit.atPixel = a.photon, a.y*testCols+a.x
			hits[lit.atPixel] += float64(a.frames)
			spectrum[a.photon/100] += float64(a.frames)

			s := b.newSender()
			s.sendBoard(lit, a.frames)
			watchSums(fmt.Sprint("during acquisition ", i+1))
			b.must(s.Close())
			b.watch("the end of the acquisition", func(s shownStatus) bool { return s.State == "ended" })
			watchSums(fmt.Sprint("after acquisition ", i+1))
		}
		b.interrupt()
		b.has(b.summary(0), "acquisitions", 3, "clusters", 110)
	})
}

func TestLiveHistogramsShareTheFirstAxis(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		b := liveOnRing(t, dev, "--dark dark.npy --epoch 0 -o out --acquisitions 2 --hist p.npy --hist-bins 16")
		b.acquireBoard(darkBoard, 100)
		b.acquireBoard(checkerboard{level: 1000, swing: 6}, 100) // alone, it would get -9.5:22.5
		b.summary(0)

		// The values ±4 get a margin of a quarter of their span, and then bins of 1 ADU with edges between integers.
		for _, path := range []string{"out/acq_000001_p.npy.json", "out/acq_000002_p.npy.json"} {
			b.has(b.jsonFile(path), "axis.bins", 16, "axis.lo", -6.5, "axis.hi", 9.5)
		}
		b.wantCounts("out/acq_000001_p.npy", 16, map[int]int{2: 50, 10: 50})
		b.wantCounts("out/acq_000002_p.npy", 16, map[int]int{0: 50, 12: 50})
	})
}

func TestLiveSidecarsCountTheirOwnDarkFrames(t *testing.T) {
	const flags = "--dark-frames 100 -o out --acquisitions 2 --hist p.npy --hist-bins 2 --hist-range -50:50"
	for name, c := range map[string]struct {
		sent       []int // frames in each acquisition
		darkFrames []int // in the sidecar of each that was searched
	}{
		"darks before the data": {sent: []int{150, 50}, darkFrames: []int{100, 0}},
		"darks on their own":    {sent: []int{100, 50, 50}, darkFrames: []int{0, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			gputest.Each(t, func(t *testing.T, dev *device.Device) {
				b := liveOnRing(t, dev, flags)
				for _, frames := range c.sent {
					b.acquireBoard(darkBoard, frames)
				}
				b.has(b.summary(0), "account.dark", 100, "account.processed", 100)
				for i, want := range c.darkFrames {
					sidecar := b.jsonFile(fmt.Sprintf("out/acq_%06d_p.npy.json", i+1))
					b.has(sidecar, "frames", 50, "settings.dark_frames", want)
				}
			})
		})
	}
}
