package cli

import (
	"strings"
	"syscall"
	"testing"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/gputest"
)

func TestLiveLeavesItsFramesWhenKilled(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		sh := newShell(t)
		sh.ok(findRaw + "-o want.clust --device cpu")
		want := sh.read("want.clust")
		r, run := sh.newReceiver("data_master_0.json"), sh.open("data_master_0.json")
		replayed := make(chan error, 1)
		go func() {
			replayed <- r.Replay(t.Context(), run, detector.ReplayOptions{Loop: true, Rate: 500, Wait: true})
		}()
		t.Cleanup(func() { <-replayed })
		cmd, _ := sh.process("", "live "+r.Address()+" --dark dark_master_0.json -o out --listen 127.0.0.1:0 --device "+dev.Info().ID)
		const path = "out/acq_000001.clust.partial"
		sh.stop(cmd, path, len(want), syscall.SIGKILL)
		if got := sh.read(path); string(got[:len(want)]) != string(want) || len(sh.clusters(path)) < 150 {
			t.Errorf("%s does not begin with the frames of the run", path)
		}
	})
}

func TestLiveLeavesItsChangesWhenKilled(t *testing.T) {
	sh := newShell(t)
	cmd, _ := sh.process("", "live ring://"+liveRingName("in")+" --dark dark.npy --pedestal-window 200 --size 5 -o out --listen 127.0.0.1:0 --device cpu")
	b := &beamline{shell: sh}
	cmd.Stderr = &b.stderr
	sh.must(cmd.Start())
	b.findPage()
	s := sh.newSender()
	s.send("data.npy", 0, 50)
	b.await(50, 0)
	b.press("n-sigma", `{"n_sigma": 3}`)
	b.press("retake-pedestal", "") // the read that is waiting still gives frames to search
	s.send("data.npy", 50, 100)
	s.send("dark.npy", 0, 200)
	s.send("data.npy", 100, 150)
	b.await(150, 200)
	sh.must(cmd.Process.Kill())
	_ = cmd.Wait()

	sh.has(sh.json("info out/acq_000001.clust.partial", "partial_file"), "size", 5, "frames", 150)
	sh.has(sh.jsonFile("out/acq_000001.clust.json.partial"), "finished", false, "settings.n_sigma", 5, "settings.source", nil,
		"settings.changes", []map[string]int{{"position": 50, "frame_number": 50, "n_sigma": 3}, {"position": 100, "frame_number": 300, "dark_frames": 200}})
	if got := sh.list("out/*"); got != "out/acq_000001.clust.json.partial out/acq_000001.clust.partial" {
		t.Errorf("the folder has %s", got)
	}
}

func TestBenchLive(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("PHOTONFLOW_TEST_MAIN", "1")
	sh := shell{t}
	sh.ok("bench live --device cpu --shape 40x48 --rate 200 --seconds 0.3 --scratch . --output-dir r", "of 60 frames searched")
	if got := sh.list("*"); got != "r" || !strings.Contains(string(sh.read("r/live.csv")), "Moench,200,0.3,") {
		t.Errorf("the folder has %s, and the table %s", got, sh.read("r/live.csv"))
	}
}

func TestLiveDemo(t *testing.T) {
	t.Chdir(t.TempDir())
	shell{t}.ok("demo --live --frames 5 --device cpu", "5 searched, 500 dark")
}
