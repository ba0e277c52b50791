package cli

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"time"
)

// touch gives a file another time of change, however coarse the clock of the file system is.
func (sh shell) touch(path string) {
	info, err := os.Stat(path)
	sh.must(err)
	sh.must(os.Chtimes(path, time.Time{}, info.ModTime().Add(time.Hour)))
}

func TestRerunDoesOnlyWhatHasChanged(t *testing.T) {
	b := newBeamtime(newShell(t))
	first := b.json(scanBeam)
	table, hits := b.read("out/table.csv"), b.read("out/hitmap.npy")
	again := b.json(scanBeam + " --device cpu --threads 1 --batch 7 --n-sigma 5.0")
	b.has(again, "skipped_runs", 3, "frames", 150, "clusters", first["clusters"])
	if !bytes.Equal(b.read("out/table.csv"), table) || !bytes.Equal(b.read("out/hitmap.npy"), hits) {
		t.Error("the table or a sum has changed")
	}

	wantSkipped := func(flags string, want ...any) {
		t.Helper()
		b.wantEach(b.json(scanBeam+flags), "skipped", want...)
	}
	b.touch("beam/run_d0_f0_2.raw")
	wantSkipped("", true, false, true)
	b.touch(b.runs[0])
	b.must(os.Remove(filesOf(first, "spectrum.csv")[2]))
	wantSkipped("", false, true, false)
	b.write(filesOf(first, "photonflow.json")[0], []byte(`{"format_version": 1, "data"`))
	b.write(filesOf(first, "hitmap.npy")[1], []byte("edited"))
	wantSkipped("", false, false, true)
	if !bytes.Equal(b.read("out/hitmap.npy"), hits) {
		t.Error("the sum has changed")
	}
	b.touch("beam/dark_d0_f0_0.raw")
	wantSkipped("", false, false, false)
	wantSkipped(" --force", false, false, false)
	wantSkipped(" --clusters", false, false, false)
	wantSkipped("", true, true, true)

	// The cluster files of the last cut are still there, and must not pass for those of this one.
	wantSkipped(" --n-sigma 6", false, false, false)
	wantSkipped(" --n-sigma 6 --clusters", false, false, false)

	saveNpy(b.shell, "mask.npy", make([]uint8, testPixels), testRows, testCols)
	wantSkipped(" --mask mask.npy", false, false, false)
	wantSkipped(" --mask mask.npy", true, true, true)
	b.touch("mask.npy")
	wantSkipped(" --mask mask.npy", false, false, false)
}

func TestRerunGoesOnFromTheCarriedPedestal(t *testing.T) {
	eachDevice(t, func(sh shell, on string) {
		b := newBeamtime(sh)
		for _, origin := range []string{beamDark + " --track-noise", " --dark-frames 20 --pedestal-window 90"} {
			settings := origin + " --epoch 10 --dtype float64"
			sh.ok("find data.npy --device cpu -o all.clust --force" + settings)
			scan := func(runs string, skipped ...any) reply {
				sh.Helper()
				r := sh.json("scan "+runs+" -o out --carry-pedestal --clusters"+settings+on, "...")
				sh.wantEach(r, "skipped", skipped...)
				return r
			}
			all := sh.list("beam/run_master*")
			scan(b.runs[0]+" "+b.runs[2], false, false)

			// The last run now starts from another pedestal.
			r := scan(all, true, false, false)
			sh.wantClustersOf(r, "all.clust")

			// A run that is only done again reaches the same pedestal, so the next one stays.
			sh.must(os.Remove(filesOf(r, "pedestal.npz")[0]))
			sh.must(os.Remove(filesOf(r, "clusters.clust")[2]))
			sh.wantClustersOf(scan(all, false, true, false), "all.clust")

			sh.touch(b.runs[1])
			sh.wantClustersOf(scan(all, true, false, false), "all.clust")
		}
	})
}

func TestRerunAfterAMove(t *testing.T) {
	b := newBeamtime(newShell(t))
	const settings = " --epoch 10 --dtype float64"
	b.ok(findNpy + "-o all.clust" + settings)
	scan := func(data, dir string, skipped ...any) {
		t.Helper()
		r := b.json("scan " + data + " -o " + dir + " --dark " + data + "/dark_master_0.json --carry-pedestal --clusters" + settings)
		b.wantEach(r, "skipped", skipped...)
		b.wantClustersOf(r, "all.clust")
		b.wantColumn(b.table(dir+"/table.csv"), "run", data+"/run_master_1.json", data+"/run_master_2.json", data+"/run_master_10.json")
		for _, outputs := range ofEach(r, "summary.outputs") {
			for _, path := range outputs.([]any) {
				b.read(path.(string))
			}
		}
		if folders := b.list(dir + "/*/photonflow.json"); len(strings.Fields(folders)) != 3 {
			t.Errorf("want a folder for each run, and there are %s", folders)
		}
	}
	scan("beam", "out", false, false, false)
	b.must(os.Rename("beam", "archive"))
	scan("archive", "out", true, true, true)
	b.must(os.Rename("out", "archive/results"))
	scan("archive", "archive/results", true, true, true)
	b.must(os.Rename("archive", "tape"))
	b.must(os.Remove(b.list("tape/results/run_master_10-*/hitmap.npy")))
	scan("tape", "tape/results", true, true, false)
}

func TestRerunTellsApartRunsOfOneNameAfterAMove(t *testing.T) {
	sh := newShell(t)
	data := loadNpy[uint16](sh, "data.npy")
	// The two files differ in nothing but their frames.
	for i, folder := range []string{"old/a", "old/b"} {
		sh.must(os.MkdirAll(folder, 0o777))
		sh.saveFrames(folder+"/run.npy", data[i*50*testPixels:][:50*testPixels])
		sh.must(os.Chtimes(folder+"/run.npy", time.Time{}, time.Unix(1e9, 0)))
	}
	before := ofEach(sh.json("scan old/a/run.npy old/b/run.npy -o out --dark dark.npy"), "summary.clusters")
	sh.must(os.Rename("old/a", "z"))
	sh.must(os.Rename("old/b", "y"))
	r := sh.json("scan y/run.npy z/run.npy -o out --dark dark.npy")
	sh.wantEach(r, "skipped", true, true)
	sh.wantEach(r, "summary.clusters", before[1], before[0])
}
