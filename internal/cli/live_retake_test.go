package cli

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
)

func (b *beamline) status() (r reply) {
	b.Helper()
	_, answer := b.request("GET", "status", "")
	b.must(json.Unmarshal(answer, &r))
	return r
}

func (b *beamline) awaitWarning(code string) {
	b.Helper()
	b.watch("the warning "+code, func(s shownStatus) bool { return s.warns(code) })
}

func TestLiveCancelsARetakeBetweenAcquisitions(t *testing.T) {
	sh := newShell(t)
	sh.ok(findNpy + "-o want.clust --device cpu")
	r := sh.newReceiver("data.npy")
	b := sh.startLive(device.CPU(), r.Address()+" --dark dark.npy -o out --acquisitions 1")
	if code, _ := b.request("POST", "cancel-retake", ""); code != http.StatusConflict {
		t.Errorf("a cancel with no retake: %d", code)
	}
	b.press("retake-pedestal", "")
	sh.has(b.status(), "pedestal", "retaking", "dark_frames", 0, "dark_frames_wanted", 1000)
	b.press("cancel-retake", "")
	sh.has(b.status(), "pedestal", "ready")
	r.replay("data.npy", "data")
	sh.has(b.summary(0), "account.processed", 150, "account.dark", 0)
	sh.same("want.clust", "out/acq_000001.clust")
}

func TestLiveCancelsARetakeThatHasDarks(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		sh := newShell(t)
		sh.ok(findNpy + "-o want.clust --device cpu")
		source := "ring://" + liveRingName("in")
		b := sh.startLive(dev, source+" --dark dark.npy -o out --acquisitions 1")
		b.press("retake-pedestal", "")
		s := sh.newSender()
		s.send("dark.npy", 0, 50)
		b.await(0, 50)
		b.press("cancel-retake", "")
		s.send("data.npy", 0, 150)
		b.must(s.Close())
		sh.has(b.summary(0), "account.processed", 150, "account.dark", 50)
		sh.sameRecords("want.clust", "out/acq_000001.clust")
		sh.has(sh.jsonFile("out/acq_000001.clust.json"), "settings.pedestal_retaken", 0,
			"settings.changes", []map[string]int{
				{"position": 0, "frame_number": 50, "discarded_darks": 50},
			})
	})
}

// sameRecords compares two files' clusters, whatever their frames' numbers.
func (sh shell) sameRecords(a, b string) {
	sh.Helper()
	records := func(path string) (all []string) {
		for _, c := range sh.clusters(path) {
			all = append(all, string(c.Records))
		}
		return all
	}
	if !slices.Equal(records(a), records(b)) {
		sh.Errorf("%s and %s have other clusters", a, b)
	}
}

func TestLiveKeepsItsPedestalAfterALitRetake(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		sh := newShell(t)
		sh.ok(findNpy + "--frames 32:150 -o rest.clust --device cpu")
		sh.ok(findNpy + "-o all.clust --device cpu")
		r := sh.newReceiver("data.npy")
		b := sh.startLive(dev, r.Address()+" --dark dark.npy -o out")
		b.press("retake-pedestal", "")
		r.replay("data.npy", "taken for darks")
		r.replay("data.npy", "the next")
		b.await(118+150, 32)
		b.watch("the end", func(s shownStatus) bool { return s.State == "ended" })
		b.awaitWarning("retake_refused")
		sh.has(b.status(), "pedestal", "ready", "pedestal_retaken", 0)
		sh.sameRecords("rest.clust", "out/acq_000001.clust")
		sh.same("all.clust", "out/acq_000002.clust")

		b.press("retake-pedestal", "")
		r.replay("dark.npy", "darks")
		b.until("the new pedestal", func() bool { return b.status().get("pedestal") == "ready" })
		sh.has(b.status(), "pedestal_retaken", 1, "warnings", []string{})
	})
}

func TestLiveWarnsOfLitDarksBeforeAnyData(t *testing.T) {
	for name, flags := range map[string]string{
		"from a file": "--dark data.npy", "while they come": "--dark-frames 1000",
	} {
		t.Run(name, func(t *testing.T) {
			sh := newShell(t)
			b := sh.startLive(device.CPU(), "ring://"+liveRingName("in")+" "+flags)
			if name == "while they come" {
				sh.newSender().send("data.npy", 0, 50)
			}
			b.awaitWarning("photons_in_darks")
			b.until("the console's warning", func() bool {
				return strings.Contains(b.stderr.String(), "[photons_in_darks]")
			})
			sh.has(b.status(), "account.processed", 0)
			b.interrupt()
		})
	}
}

func TestLiveWarnsOfARetakeInBrightLight(t *testing.T) {
	b := liveOnRing(t, device.CPU(), "--dark dark.npy")
	b.press("retake-pedestal", "")
	b.acquireBoard(checkerboard{level: 3000, swing: 400}, 200)
	b.awaitWarning("noisier_darks")
	b.interrupt()
}

func TestLiveDropsTheWarningsThatARetakeMends(t *testing.T) {
	for code, c := range map[string]struct {
		board   checkerboard
		figures string
	}{
		"noise_mismatch":   {checkerboard{level: 1000, swing: 7}, "its noise is 4.0 ADU"},
		"dark_mismatch":    {checkerboard{level: 1004, swing: 5}, "noise 4.0 ADU"},
		"shifted_energies": {checkerboard{level: 1001, swing: 4}, "stayed 1.0 ADU"},
	} {
		t.Run(code, func(t *testing.T) {
			b := liveOnRing(t, device.CPU(), "--dark dark.npy --epoch 0 --acquisitions 1")
			s := b.newSender()
			s.sendBoard(c.board, 600)
			b.await(600, 0)
			b.awaitWarning(code)
			b.press("retake-pedestal", "")
			s.sendBoard(c.board, 600)
			b.await(1000, 200)
			b.watch("no warnings", func(s shownStatus) bool { return len(s.Warnings) == 0 })
			b.must(s.Close())

			// The first frames of the file did meet the wrong pedestal.
			var warnings []frame.Warning
			text, err := json.Marshal(b.summary(0).get("last_acquisition.warnings"))
			b.must(err)
			b.must(json.Unmarshal(text, &warnings))
			if !slices.ContainsFunc(warnings, func(w frame.Warning) bool {
				return w.Code == code && strings.Contains(w.Message, c.figures) &&
					strings.HasPrefix(w.Message, "before the pedestal was replaced")
			}) {
				t.Errorf("the summary has %v", warnings)
			}
		})
	}
}
