package cli

import (
	"bytes"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/ring"
)

const (
	rawDarks  = " --dark j/dark_g0_master_0.json j/dark_g1_master_0.json j/dark_g2_master_0.json"
	toPhotons = " --gain j/gain.npy --photon-energy 12.4"
)

// newJungfrauShell has 50 frames with gain switching in the folder j, raw and as .npy.
func newJungfrauShell(t *testing.T) shell {
	t.Chdir(t.TempDir())
	sh := shell{t}
	const simulate = "simulate j --gain-switching --rows 40 --cols 48 --darks 100 --frames 50 --force"
	sh.ok(simulate)
	sh.ok(simulate + " --format npy")
	return sh
}

// awaitImage compares bits, so that the marks count.
func (b *beamline) awaitImage(feed string, want []float32) {
	b.Helper()
	b.until(feed, func() bool {
		return bytes.Equal(raw.Bytes(feedOf[float32](b, feed)), raw.Bytes(want))
	})
}

func (b *beamline) awaitMetric(line string, present bool) {
	b.Helper()
	b.until(line, func() bool {
		_, text := b.request("GET", "metrics", "")
		return strings.Contains(string(text), "photonflow_live_"+line) == present
	})
}

// sumOf adds converted frames as the page does.
func sumOf(frames []int32) []float32 {
	sums := make([]float32, testPixels)
	for i, n := range frames {
		switch at := &sums[i%testPixels]; {
		case n == math.MinInt32 || math.IsNaN(float64(*at)):
			*at = float32(math.NaN())
		case n == math.MaxInt32:
			*at = float32(math.Inf(1))
		default:
			*at += float32(n)
		}
	}
	return sums
}

func TestLiveCorrectEqualsCorrect(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		sh := newJungfrauShell(t)
		const data = "j/data_master_0.json"
		for i, flags := range []string{toPhotons, toPhotons + " --dtype int16 --sum 5", " --gain j/gain.npy"} {
			want := sh.json("correct " + data + rawDarks + flags + " -o want.npy --image sum.npy --force")
			r, out := sh.newReceiver(data), fmt.Sprint("out", i)
			b := sh.startLive(dev, r.Address()+" --correct"+rawDarks+flags+
				" --frame-format npy --image s.tif --acquisitions 2 -o "+out)
			r.replay(data, "first")
			r.replay(data, "second")
			sh.has(b.summary(0), "acquisitions", 2, "frames", 100, "marked.saturated", 0,
				"last_acquisition.conversion", want["conversion"], "last_acquisition.warnings", []any{})
			for _, stem := range []string{out + "/acq_000001", out + "/acq_000002"} {
				sh.same("want.npy", stem+".npy")
				sh.same("sum.npy", stem+"_sum.npy")
				sh.read(stem + "_s.tif")
			}
			sh.has(sh.jsonFile(out+"/acq_000002.npy.json"), "settings.file_name", "second")
		}
	})
}

func TestLiveCorrectResetsTheSumAndItsMarks(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		sh := newJungfrauShell(t)
		words := loadNpy[uint16](sh, "j/data.npy")
		words[3*testPixels+5], words[4*testPixels+6], words[49*testPixels+7] = 0xC000, 0x8000, 0xC000
		sh.saveFrames("marked.npy", words)
		sh.ok("correct marked.npy" + rawDarks + toPhotons + " -o want.npy --image sum.npy")
		want := loadNpy[int32](sh, "want.npy")

		b := sh.startLive(dev, "ring://"+liveRingName("in")+" --correct"+rawDarks+toPhotons+
			" -o out --frame-format none")
		s := sh.newSender()
		s.send("marked.npy", 0, 20)
		b.awaitImage("feed/sum", sumOf(want[:20*testPixels]))
		b.awaitMetric(`warning{code="saturated_pixels"} 1`, true)
		b.awaitMetric("clusters_total", false)
		b.press("reset-sums", "")
		s.send("marked.npy", 20, 50)
		b.awaitImage("feed/sum", sumOf(want[20*testPixels:]))
		b.awaitImage("feed/frame", sumOf(want[49*testPixels:]))
		sh.must(s.Close())
		b.until("the end", func() bool { return b.status()["state"] == "ended" })
		sh.same("sum.npy", "out/acq_000001_sum.npy")

		s = sh.newSender()
		s.send("marked.npy", 0, 4)
		b.awaitImage("feed/sum", sumOf(slices.Concat(want[20*testPixels:], want[:4*testPixels])))
		b.awaitMetric(`marked_readings_total{cause="saturated"} 3`, true)
		for route, code := range map[string]int{
			"GET spectrum.csv": http.StatusNotFound, "POST n-sigma": http.StatusConflict,
			"GET pixel?x=1&y=1": http.StatusNoContent, "GET feed/noise-map": http.StatusNoContent,
		} {
			method, path, _ := strings.Cut(route, " ")
			if got, _ := b.request(method, path, `{"n_sigma": 4}`); got != code {
				t.Errorf("%s: status %d, want %d", route, got, code)
			}
		}
		b.interrupt()
		sh.has(b.summary(130), "frames", 54, "marked.saturated", 3, "marked.invalid", 1)
		if got := sh.list("out/acq_000001*"); got != "out/acq_000001_sum.npy out/acq_000001_sum.npy.json" {
			t.Errorf("the folder has %s", got)
		}
	})
}

func TestLiveCorrectRetakesG0AndKeepsTheOtherGains(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		sh := newJungfrauShell(t)
		sh.alter("j/dark_g0.npy", "old.npy", func(_, _ int, word uint16) uint16 { return word + 250 })
		sh.ok("correct j/data.npy --dark j/dark_g0.npy j/dark_g1.npy j/dark_g2.npy --pedestal-window 100" +
			toPhotons + " -o want.npy")
		want := loadNpy[int32](sh, "want.npy")

		b := sh.startLive(dev, "ring://"+liveRingName("in")+" --correct --dark old.npy j/dark_g1.npy "+
			"j/dark_g2.npy --pedestal-window 100 -o out --frame-format npy --acquisitions 2"+toPhotons)
		s := sh.newSender()
		s.send("j/data.npy", 0, 49)
		b.awaitMetric(`warning{code="zero_peak"}`, true)
		b.press("retake-pedestal", "")
		// A read that was waiting at the press still goes to the conversion.
		s.send("j/dark_g0.npy", 0, 1)
		b.until("the frame", func() bool {
			now := b.status()
			return now.count("account.processed")+now.count("account.dark") == 50
		})
		first := b.status().count("account.dark")
		s.send("j/dark_g0.npy", first, 100)
		s.send("j/data.npy", 0, 50)
		b.await(uint64(100-first), 100)
		b.awaitMetric(`warning{code="zero_peak"}`, false)
		sh.must(s.Close())
		b.until("the end", func() bool { return b.status()["state"] == "ended" })
		s = sh.newSender()
		s.send("j/data.npy", 0, 50)
		sh.must(s.Close())
		sh.has(b.summary(0), "last_acquisition.warnings", []any{}, "marked.uncalibrated", 0)

		if got := loadNpy[int32](sh, "out/acq_000001.npy"); !slices.Equal(got[len(got)-len(want):], want) {
			t.Error("the frames after the retake differ from those of correct")
		}
		sh.same("want.npy", "out/acq_000002.npy")
		sidecar := string(sh.read("out/acq_000001.npy.json"))
		for _, text := range []string{"before the pedestal was replaced, the peak", `"changes"`} {
			if !strings.Contains(sidecar, text) {
				t.Errorf("the sidecar lacks %q: %s", text, sidecar)
			}
		}
	})
}

func TestLiveCorrectExports(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		sh := newJungfrauShell(t)
		for flags, own := range map[string]string{
			"": "", " --dtype int16 --sum 2": "", " --dtype float32": " -o out --frame-format npy",
		} {
			sh.ok("correct j/data.npy" + rawDarks + toPhotons + flags + " -o want.npy --force")
			b := sh.startLive(dev, "ring://"+liveRingName("in")+" --correct"+rawDarks+toPhotons+flags+own+
				" --acquisitions 1 --export "+liveRingName("out"))
			reader, err := ring.NewImporter(dev, liveRingName("out"), ring.ImporterOptions{})
			sh.must(err)
			s := sh.newSender()
			s.send("j/data.npy", 0, 50)
			b.await(50, 0)
			f, outcome, err := reader.NextOnHost(t.Context(), 10*time.Second)
			if outcome != ring.NewFrame {
				t.Fatalf("%q: %v, %v", flags, outcome, err)
			}
			number := uint64(49 - strings.Count(flags, "--sum"))
			if !bytes.HasSuffix(sh.read("want.npy"), f.Array.Bytes()) || f.Numbers[0] != number {
				t.Errorf("%q: the last slot, %v with the numbers %v, is wrong", flags, f.Array, f.Numbers)
			}
			sh.must(f.Release(nil))
			sh.must(reader.Close())
			sh.must(s.Close())
			b.summary(0)
		}
	})
}

func TestReplayKeepsTheGainSetting(t *testing.T) {
	sh := newJungfrauShell(t)
	for _, name := range []string{"j/data_d0_f0_0.raw", "j/dark_g0_d0_f0_0.raw"} {
		sh.patch(name, func(_ int, record []byte) { record[40] |= 1 })
	}
	gains := loadNpy[float64](sh, "j/gain.npy")
	saveNpy(sh, "four.npy", slices.Concat(gains, slices.Repeat([]float64{100}, testPixels)), 4, testRows, testCols)
	const darks = " --dark j/dark_g0.npy j/dark_g1.npy j/dark_g2.npy --gain four.npy"
	for data, setting := range map[string]any{"j/data_master_0.json": "highgain0", "j/data.npy": nil} {
		want := sh.json("correct "+data+darks+" --image s.npy --force", "...")
		r := sh.newReceiver(data)
		b := sh.startLive(device.CPU(), r.Address()+" --correct --acquisitions 1"+darks)
		r.replay(data, "run")
		sh.has(b.summary(0), "last_acquisition.settings.gain_setting", setting,
			"last_acquisition.sum", want["sum"])
	}
}

func TestLiveCorrectRefusesTheFlagsOfASearch(t *testing.T) {
	sh := newJungfrauShell(t)
	const live = "live ring://unused --listen 127.0.0.1:0 --correct" + rawDarks
	for flags, text := range map[string]string{
		"": "give --gain", toPhotons + " --carry-pedestal": "unknown flag",
		toPhotons + " --frame-format npy": "needs -o DIR", toPhotons + " --image s.png": "needs -o DIR",
	} {
		sh.fails(exitUsage, live+flags, text)
	}
}
