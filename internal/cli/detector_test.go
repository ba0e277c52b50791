package cli

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/raw"
)

// newJungfrau returns a shell whose raw runs are JUNGFRAU's, with one pixel in G1 in each of ten frames of the data.
// Its .npy files have the same frames.
func newJungfrau(sh shell) shell {
	sh.ok("simulate . --detector jungfrau --rows 40 --cols 48 --darks 200 --frames 150 --force")
	sh.patch("data_d0_f0_0.raw", func(frame int, record []byte) {
		if frame%15 == 0 {
			record[112+2*frame+1] |= 0x40
		}
	})
	sh.ok("convert data_master_0.json data.npy --force")
	sh.ok("convert dark_master_0.json dark.npy --force")
	return sh
}

func TestConvertedFramesKeepTheirGainChecks(t *testing.T) {
	eachDevice(t, func(sh shell, on string) {
		newJungfrau(sh)
		sh.has(sh.json(findRaw+"-o want.clust --device cpu --save-pedestal tracked.npz", "gain_switched"), "stats.switched_pixels", 10)
		sh.json("pedestal dark_master_0.json -o named.npz")
		sh.json("pedestal dark.npy --detector jungfrau -o told.npz")
		for _, origin := range []string{
			"--dark dark.npy --detector jungfrau", "--dark dark_master_0.json", "--pedestal named.npz", "--pedestal told.npz",
		} {
			sh.has(sh.json("find data.npy -o got.clust --force "+origin+on, "gain_switched"), "stats.switched_pixels", 10)
			sh.same("want.clust", "got.clust")
		}
		sh.has(sh.json("find data.npy --pedestal tracked.npz"+on, "gain_switched"), "stats.switched_pixels", 10)
		sh.has(sh.json("find data_master_0.json --dark dark.npy"+on, "gain_switched"), "stats.switched_pixels", 10)
		sh.wantEach(sh.json("scan data.npy -o out --pedestal named.npz"+on, "gain_switched"), "summary.stats.switched_pixels", 10)
	})
}

func TestUnnamedFramesThatLookLikeJungfraus(t *testing.T) {
	eachDevice(t, func(sh shell, on string) {
		newJungfrau(sh)
		for _, flags := range []string{"", " --batch 1", " --batch 7 --frames 1:"} {
			sh.has(sh.json(findNpy+flags+on, "unnamed_detector"), "stats.switched_pixels", 0)
		}
		sh.json("hist data.npy --dark dark.npy -o h.npy --bins 4 --range -30000:30000"+on, "unnamed_detector")
		sh.json("pedestal data.npy -o p.npz", "unnamed_detector", "...")
		sh.json(findNpy + "--detector moench" + on)

		// Each run of a scan is judged by its own frames.
		sh.saveFrames("plain.npy", loadNpy[uint16](sh, "data.npy")[testPixels:10*testPixels])
		sh.json("scan data.npy plain.npy -o out --dark dark.npy"+on, "unnamed_detector")
		sh.wantColumn(sh.table("out/table.csv"), "warnings", "unnamed_detector", "")
	})
}

func TestOtherFramesDoNotLookLikeJungfraus(t *testing.T) {
	sh := newShell(t)
	wantNoAlarm := func(line string) {
		t.Helper()
		for _, w := range sh.json(line, "...")["warnings"].([]any) {
			if reply(w.(map[string]any))["code"] == "unnamed_detector" {
				t.Errorf("%s: %v", line, w)
			}
		}
	}
	wantNoAlarm(findNpy) // MOENCH's values have 14 bits
	random := rand.New(rand.NewPCG(1, 0))
	for name, change := range map[string]func(frame, pixel int, value uint16) uint16{
		"high.npy": func(_, _ int, value uint16) uint16 { return value + 20000 },
		"wide.npy": func(_, pixel int, value uint16) uint16 { return value + uint16(30*pixel) },
		"bright.npy": func(_, _ int, value uint16) uint16 {
			if random.IntN(200) == 0 {
				return uint16(random.IntN(1 << 16))
			}
			return value
		},
		"padded.npy": func(frame, pixel int, value uint16) uint16 {
			if frame == 3 && pixel < 500 {
				return 0xFFFF
			}
			return value
		},
	} {
		sh.alter("data.npy", name, change)
		wantNoAlarm("find " + name + " --dark-frames 50")
	}

	mask := make([]uint8, testPixels)
	mask[9] = 1
	saveNpy(sh, "mask.npy", mask, testRows, testCols)
	sh.alter("data.npy", "hot.npy", func(_, pixel int, value uint16) uint16 { return value + 20000*uint16(mask[pixel]) })
	wantNoAlarm("find hot.npy --dark dark.npy --mask mask.npy")
}

func TestDetectorThatContradictsAFile(t *testing.T) {
	sh := newShell(t)
	sh.ok("pedestal dark_master_0.json -o p.npz")
	for line, file := range map[string]string{
		"data_master_0.json --dark dark.npy": "data_master_0.json",
		"data.npy --dark dark_master_0.json": "dark_master_0.json",
		"data.npy --pedestal p.npz":          "p.npz",
	} {
		sh.fails(exitFailed, "find "+line+" -o a.clust --detector jungfrau", file+" is from a MOENCH, and --detector says jungfrau")
	}
	sh.fails(exitUsage, findNpy+"--detector eiger", "want one of jungfrau, moench")
}

func TestSavedPedestalIsTheTrackedOne(t *testing.T) {
	eachDevice(t, func(sh shell, on string) {
		sh.saveFrames("board.npy", darkBoard.frames(64))
		sh.saveFrames("raised.npy", checkerboard{level: 1004, swing: 4}.frames(20))
		const line = "find raised.npy --dark board.npy --pedestal-window 64 --save-pedestal p.npz"
		sh.ok(line+on, "wrote", "p.npz")

		// Each of the two whole epochs moves the mean an eighth of the way.
		arrays, err := npy.ReadZip("p.npz")
		sh.must(err)
		for name, want := range map[string]float64{"mean": 1000.9375, "variance": 16, "noise": 4} {
			if got := raw.As[float64](arrays[name].Bytes()); !slices.Equal(got, slices.Repeat([]float64{want}, testPixels)) {
				sh.Errorf("%s starts with %v, want %v", name, got[:3], want)
			}
		}
		sh.has(sh.json("find raised.npy --pedestal p.npz"+on, "..."), "settings.pedestal_window", 64, "stats.pedestal.frames", 64)
		sh.fails(exitFailed, line+on, "p.npz exists")
		sh.fails(exitUsage, "find raised.npy --pedestal p.npz --save-pedestal p.npz --force"+on, "would replace the input")
	})
}

func TestSavedPedestalGainsTheDetectorsName(t *testing.T) {
	sh := newJungfrau(newShell(t))
	sh.ok("pedestal dark.npy -o unnamed.npz")
	sh.ok("find data_master_0.json --pedestal unnamed.npz --save-pedestal p.npz")
	sh.has(sh.json("find data.npy --pedestal p.npz", "gain_switched"), "stats.switched_pixels", 10)
}

func TestLivePageWarnsOfUnnamedFramesDuringAnAcquisition(t *testing.T) {
	sh := newJungfrau(newShell(t))
	b := sh.startLive(device.CPU(), "ring://"+liveRingName("in")+" --dark dark.npy --acquisitions 1")
	s := sh.newSender()
	s.send("data.npy", 0, 150)
	status := b.watch("150 frames", func(s shownStatus) bool { return s.Account.Processed == 150 })
	if !status.warns("unnamed_detector") {
		t.Errorf("the page has %+v", status)
	}
	sh.must(s.Close())
	b.summary(0)
}
