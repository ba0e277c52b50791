package cli

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/internal/npy"
)

const allCures = " --common-mode rows --negative --lit-darks --relock --epoch 25 --dtype float64"

// newUnsteadyShell has runs with all the faults that allCures cure.
func newUnsteadyShell(t *testing.T) shell {
	t.Chdir(t.TempDir())
	sh := shell{t}
	sh.ok("simulate . --format npy --rows 40 --cols 48 --darks 200 --frames 150 --negative " +
		"--lit-darks --common-mode 25:rows --step 300:60 --jumps 0.005:-900:20")
	return sh
}

func TestCuredBytesAreEqualInEveryFrontEnd(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		sh, on := newUnsteadyShell(t), " --device "+dev.Info().ID
		whole := sh.json(findNpy + "-o all.clust --hitmap all.npy --device cpu" + allCures)
		if whole.count("stats.relocks") == 0 {
			t.Error("no pixel was relocked")
		}
		for _, how := range []string{"--batch 1 --threads 1", "--batch 37 --threads 3"} {
			sh.ok(findNpy + "-o a.clust --force " + how + allCures + on)
			sh.same("a.clust", "all.clust")
		}

		const carried = " --dark dark.npy --carry-pedestal" + allCures
		data, runs := loadNpy[uint16](sh, "data.npy"), ""
		b := sh.startLive(dev, "ring://"+liveRingName("in")+" --acquisitions 3 -o live"+carried)
		for run := range 3 {
			from, to := 50*run, 50*run+50
			s := sh.newSender()
			s.next = uint64(from)
			s.send("data.npy", from, to)
			sh.must(s.Close())
			name := fmt.Sprintf("run%d.npy", run)
			sh.saveFrames(name, data[from*testPixels:to*testPixels])
			runs += " " + name
		}
		b.summary(0)
		var joined []byte
		for path := range strings.FieldsSeq(sh.list("live/*.clust")) {
			joined = append(joined, sh.read(path)...)
		}
		if !bytes.Equal(joined, sh.read("all.clust")) {
			t.Error("the clusters of live differ from those of find")
		}

		sh.ok("scan -o scan" + runs + carried + on)
		sh.same("scan/hitmap.npy", "all.npy")
	})
}

func TestLitDarksAloneTrainOnTheData(t *testing.T) {
	sh := newShell(t)
	for _, command := range []string{
		"find data.npy --hitmap X.npy", "hist data.npy -o X.npy --bins 9 --range -300:2400",
	} {
		sh.json(strings.Replace(command, "X", "alone", 1) + " --lit-darks --force")
		sh.json(strings.Replace(command, "X", "named", 1) + " --lit-darks --force --dark data.npy")
		sh.same("alone.npy", "named.npy")
	}
	sh.ok("find data.npy --lit-darks --hitmap find.npy")
	sh.ok("scan data.npy --lit-darks -o scan")
	sh.same("scan/hitmap.npy", "find.npy")
	sh.fails(2, "live ring://"+liveRingName("in")+" --lit-darks", "--dark-frames")
}

func TestSavedPedestalTurnsItsCuresOn(t *testing.T) {
	sh := newUnsteadyShell(t)
	const cures = " --common-mode rows --negative --lit-darks"
	plain := sh.json("pedestal dark.npy -o 1.npz --negative --lit-darks", "common_mode")
	sh.has(plain, "stats.common_mode_shape", "rows")
	sh.ok("pedestal dark.npy -o 1.npz --force")
	sh.json("pedestal dark.npy -o 2.npz" + cures)
	for _, version := range []float64{1, 2} {
		arrays, err := npy.ReadZip(fmt.Sprint(version, ".npz"), "format_version")
		sh.must(err)
		if got, _ := npy.Floats(arrays["format_version"]); got[0] != version {
			t.Errorf("version %v, want %v", got, version)
		}
	}

	sh.ok(findNpy + "-o trained.clust" + cures)
	sh.ok("find data.npy --pedestal 2.npz -o saved.clust")
	sh.same("saved.clust", "trained.clust")
	sh.fails(1, "find data.npy --pedestal 2.npz -o a.clust --common-mode cols", "--common-mode rows")
	sh.ok("find data.npy --pedestal 1.npz -o a.clust --common-mode cols")
}

func TestMergeWarnsOfDifferentCures(t *testing.T) {
	sh := newShell(t)
	for name, flags := range map[string]string{
		"a": ":50 --common-mode frame", "b": "50:100 --common-mode 40x48", "c": "100:",
	} {
		const outputs = "--image X.npy --hist X_hist.npy --hist-bins 9 --hist-range -300:2400"
		sh.ok(findNpy + strings.ReplaceAll(outputs, "X", name) + " --frames " + flags)
	}
	for _, end := range []string{".npy", "_hist.npy"} {
		sh.json(fmt.Sprintf("merge -o ab%s a%[1]s b%[1]s", end))
		sh.json(fmt.Sprintf("merge -o abc%s ab%[1]s c%[1]s", end), "mixed_cures")
	}
}
