package cli

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
)

// A beamtime is a shell whose folder beam has a dark run, and data.npy cut into three runs. Their frame numbers go on
// from run to run, so their clusters, end to end, can be compared with those of data.npy.
type beamtime struct {
	shell
	runs []string // in natural order
}

// beamCuts are where the runs start, and the last ends. They are whole epochs of 10 frames.
var beamCuts = []int{0, 40, 100, 150}

const (
	beamDark = " --dark beam/dark_master_0.json"
	scanBeam = "scan beam -o out --epoch 10" + beamDark
)

func newBeamtime(sh shell) beamtime {
	b := beamtime{sh, []string{"beam/run_master_1.json", "beam/run_master_2.json", "beam/run_master_10.json"}}
	sh.must(os.Mkdir("beam", 0o777))
	sh.saveRun("beam/dark_master_0.json", loadNpy[uint16](sh, "dark.npy"), 0)
	data := loadNpy[uint16](sh, "data.npy")
	for i, run := range b.runs {
		sh.saveRun(run, data[beamCuts[i]*testPixels:beamCuts[i+1]*testPixels], beamCuts[i])
	}
	return b
}

// saveRun writes frames as a receiver does, numbered from first on.
func (sh shell) saveRun(master string, pixels []uint16, first int) {
	sh.Helper()
	frames, err := frame.StackOf(pixels, testRows, testCols, uint64(first))
	sh.must(err)
	w, err := detector.Create(master, detector.WriterOptions{Rows: testRows, Cols: testCols, Force: true})
	sh.must(err)
	defer w.Close()
	sh.must(w.Write(frames))
	sh.must(w.Commit())
}

// editMaster sets keys of a JSON master.
func (sh shell) editMaster(path string, changes map[string]any) {
	master := sh.jsonFile(path)
	maps.Copy(master, changes)
	text, err := json.Marshal(master)
	sh.must(err)
	sh.write(path, text)
}

// runsOf returns the entries of a scan's summary.
func runsOf(summary reply) (runs []reply) {
	for _, run := range summary["runs"].([]any) {
		runs = append(runs, run.(map[string]any))
	}
	return runs
}

// ofEach returns one key of each run.
func ofEach(summary reply, path string) (values []any) {
	for _, run := range runsOf(summary) {
		values = append(values, run.get(path))
	}
	return values
}

// filesOf returns the path of one output in the folder of each run that is finished.
func filesOf(summary reply, name string) (paths []string) {
	for _, run := range runsOf(summary) {
		if run["error"] == nil {
			paths = append(paths, filepath.Join(run["folder"].(string), name))
		}
	}
	return paths
}

func (sh shell) wantEach(summary reply, path string, want ...any) {
	sh.Helper()
	if got := ofEach(summary, path); fmt.Sprint(got...) != fmt.Sprint(want...) {
		sh.Errorf("the runs have %s %v, want %v", path, got, want)
	}
}

// wantClustersOf wants the runs' cluster files, end to end, to equal one file.
func (sh shell) wantClustersOf(summary reply, whole string) {
	sh.Helper()
	var joined []byte
	for _, path := range filesOf(summary, "clusters.clust") {
		joined = append(joined, sh.read(path)...)
	}
	if !bytes.Equal(joined, sh.read(whole)) {
		sh.Errorf("the clusters of the runs differ from those of %s", whole)
	}
}

// failingScan wants the status 1 with a summary, and returns that and standard error.
func (sh shell) failingScan(line string) (r reply, stderr string) {
	sh.Helper()
	status, stdout, stderr := sh.run(line + " --json")
	if err := json.Unmarshal([]byte(stdout), &r); err != nil || status != exitFailed {
		sh.Fatalf("%s: status %d, %v\n%s%s", line, status, err, stdout, stderr)
	}
	return r, stderr
}

// table returns the columns of a CSV file, by name.
func (sh shell) table(path string) reply {
	sh.Helper()
	rows, err := csv.NewReader(bytes.NewReader(sh.read(path))).ReadAll()
	sh.must(err)
	columns := reply{}
	for i, name := range rows[0] {
		var cells []string
		for _, row := range rows[1:] {
			cells = append(cells, row[i])
		}
		columns[name] = cells
	}
	return columns
}

func (sh shell) wantColumn(table reply, name string, want ...string) {
	sh.Helper()
	if got, _ := table[name].([]string); !slices.Equal(got, want) {
		sh.Errorf("the column %s has %q, want %q", name, got, want)
	}
}

func TestScanIsFindOnEachRunAndMerge(t *testing.T) {
	eachDevice(t, func(sh shell, on string) {
		b := newBeamtime(sh)
		sh.write("beam/._run_master_1.json", []byte("what macOS leaves"))
		sh.must(os.Mkdir("beam/below", 0o777))
		sh.saveRun("beam/below/run_master_3.json", darkBoard.frames(2), 0)
		const settings = " --size 5 --n-sigma 4.5 --spectrum-bins 50 --hist-bins 8 --hist-range -300:3000"
		r := sh.json(scanBeam + " --clusters" + settings + on)
		sh.wantEach(r, "run", b.runs[0], b.runs[1], b.runs[2])

		clusters := 0
		for i, run := range b.runs {
			own := fmt.Sprint("find", i)
			sh.must(os.Mkdir(own, 0o777))
			outputs := " -o */clusters.clust --spectrum */spectrum.csv --hitmap */hitmap.npy --hist */hist.npy"
			found := sh.json("find " + run + " --device cpu --epoch 10" + beamDark + settings + strings.ReplaceAll(outputs, "*", own))
			for _, name := range []string{"clusters.clust", "clusters.clust.json", "spectrum.csv", "hitmap.npy", "hist.npy"} {
				sh.same(filepath.Join(own, name), filesOf(r, name)[i])
			}
			sh.has(runsOf(r)[i], "summary.stats", found["stats"], "summary.source", found["source"])
			clusters += found.count("clusters")
		}
		for _, name := range []string{"spectrum.csv", "hitmap.npy", "hist.npy"} {
			sh.ok("merge -o sum_" + name + " " + sh.list("find?/"+name))
			sh.same("sum_"+name, "out/"+name)
		}
		sh.has(r, "finished", true, "frames", 150, "clusters", clusters, "skipped_runs", 0, "failed_runs", 0)
		if left := sh.list("out/*.partial") + sh.list("out/*/*.partial"); left != "" {
			sh.Errorf("it left %s", left)
		}
	})
}

func TestScanWritesNoClustersUnlessAsked(t *testing.T) {
	b := newBeamtime(newShell(t))
	b.ok(scanBeam, "3 searched, 0 finished before, 0 failed", "out/table.csv")
	if extra := b.list("out/*/clusters*") + b.list("out/*/hist*") + b.list("out/*/pedestal*"); extra != "" {
		t.Errorf("it wrote %s", extra)
	}
}

func TestScanTakesEachRunOnceAndNotTheDark(t *testing.T) {
	b := newBeamtime(newShell(t))
	b.must(os.Symlink("beam", "link"))
	line := "scan beam/run_master_10.json beam link beam/dark_d0_f0_0.raw -o out --dark link/dark_d0_f0_0.raw"
	b.wantEach(b.json(line), "run", b.runs[0], b.runs[1], b.runs[2])
	b.ok(line, "frames     150")
}

func TestScanTable(t *testing.T) {
	b := newBeamtime(newShell(t))
	b.editMaster(b.runs[0], map[string]any{
		"Scan Parameters":        "[enabled\ndac vth1\nstart 1600\nstop 900\nstep -10\nsettleTime 50ms\n]",
		"Additional Json Header": "{sample: =1+1, energy: -8.05, note: Cu, thin}",
	})
	b.editMaster(b.runs[1], map[string]any{
		"Scan Parameters": map[string]int{
			"enable": 1, "dacInd": 6, "start offset": 0, "stop offset": 20, "step size": 5, "dac settle time ns": 2500,
		},
		"Additional JSON Header": map[string]string{"sample": "007", "note": "a \"µ\"\nb"},
	})
	b.patch("beam/run_d0_f0_10.raw", func(frame int, record []byte) {
		if frame < 5 {
			record[12] = 0 // no packet came
		}
	})
	r := b.json(scanBeam, "incomplete_frames")

	table := b.table("out/table.csv")
	b.wantColumn(table, "run", b.runs...)
	b.wantColumn(table, "frames", "40", "60", "45")
	b.wantColumn(table, "source.incomplete", "0", "0", "5")
	b.wantColumn(table, "warnings", "", "", "incomplete_frames")
	b.wantColumn(table, "error", "", "", "")
	b.wantColumn(table, "scan.dac", "vth1", "6", "")
	b.wantColumn(table, "scan.start", "1600", "0", "")
	b.wantColumn(table, "scan.stop", "900", "20", "")
	b.wantColumn(table, "scan.step", "-10", "5", "")
	b.wantColumn(table, "scan.settle_seconds", "0.05", "0.0000025", "")
	b.wantColumn(table, "extra_header.sample", "'=1+1", "'007", "")
	b.wantColumn(table, "extra_header.energy", "-8.05", "", "")
	b.wantColumn(table, "extra_header.note", "Cu, thin", `a "µ" b`, "")
	for i, run := range b.runs {
		found := b.json("find "+run+" --epoch 10"+beamDark, "...")
		for _, column := range []string{"clusters", "stats.drift", "stats.pedestal.median_noise"} {
			cell := table[column].([]string)[i]
			if number, err := strconv.ParseFloat(cell, 64); err != nil || number != found.get(column) {
				t.Errorf("%s: %s is %s, and find gives %v", run, column, cell, found.get(column))
			}
		}
		if folder := filepath.Join("out", table["folder"].([]string)[i]); folder != ofEach(r, "folder")[i] {
			t.Errorf("%s has the folder %s in the table", run, folder)
		}
	}
	if message := table["warning_messages"].([]string)[2]; !strings.Contains(message, "5 of ") {
		t.Errorf("the message is %q", message)
	}

	b.ok("info "+b.runs[0], "DAC vth1 from 1600 to 900 in steps of -10, settling for 50ms", "sample: =1+1", "note: Cu, thin")
	b.has(b.json("info "+b.runs[1]), "scan.dac", "6", "scan.step", 5, "extra_header.sample", "007")
	b.has(b.json("info "+b.runs[2], "..."), "scan", nil, "extra_header", nil)
}

func TestScanTellsASharedWarningOnce(t *testing.T) {
	b := newBeamtime(newShell(t))
	const line = "scan beam -o out --carry-pedestal --epoch 55" + beamDark
	message := fmt.Sprint(b.json(line, "short_run")["warnings"])
	if !strings.Contains(message, b.runs[0]+": its 40 frames") || !strings.Contains(message, "2 of the 3 runs") {
		t.Errorf("the warning is %s", message)
	}
	b.wantColumn(b.table("out/table.csv"), "warnings", "short_run", "", "short_run")
	b.has(b.json(line, "short_run"), "skipped_runs", 3)
}

func TestCarriedRunsAreOneLongRun(t *testing.T) {
	eachDevice(t, func(sh shell, on string) {
		newBeamtime(sh)
		sh.ok("pedestal dark.npy -o p.npz --pedestal-window 80")
		for _, origin := range []string{
			beamDark, beamDark + " --track-noise --pedestal-window 100", " --pedestal p.npz", " --dark-frames 20",
		} {
			// Records of float64 show the least difference in the pedestal.
			settings := origin + " --epoch 10 --dtype float64 --detector moench --force"
			sh.ok("find data.npy --device cpu -o all.clust --spectrum all.csv --hitmap all.npy --save-pedestal all.npz" + settings)
			r := sh.json("scan "+sh.list("beam/run_master*")+" -o out --carry-pedestal --clusters"+settings+on, "...")
			sh.wantClustersOf(r, "all.clust")
			sh.same("all.csv", "out/spectrum.csv")
			sh.same("all.npy", "out/hitmap.npy")
			sh.same("all.npz", filesOf(r, "pedestal.npz")[2])
		}
	})
}

// driftingRuns writes a dark run, and runs over which the pedestal rises by 36 ADU, six times the noise. Each frame has
// one photon.
func (sh shell) driftingRuns(runs, length int) {
	random := rand.New(rand.NewPCG(1, 2))
	noisy := func(frames int, level func(frame int) float64) []uint16 {
		pixels := make([]uint16, frames*testPixels)
		for i := range pixels {
			pixels[i] = uint16(level(i/testPixels) + 6*random.NormFloat64())
		}
		return pixels
	}
	sh.saveFrames("dark.npy", noisy(300, func(int) float64 { return 3000 }))
	for run := range runs {
		pixels := noisy(length, func(frame int) float64 { return 3000 + 36*float64(run*length+frame)/float64(runs*length) })
		for frame := range length {
			pixels[frame*testPixels+random.IntN(testPixels)] += 1200
		}
		sh.saveFrames(fmt.Sprintf("drift_%d.npy", run), pixels)
	}
}

func TestCarriedPedestalFollowsADrift(t *testing.T) {
	t.Chdir(t.TempDir())
	sh := shell{t}
	const runs, length, photons = 12, 200, 12 * 200
	sh.driftingRuns(runs, length)
	line := "scan " + sh.list("drift_*") + " -o out --dark dark.npy --pedestal-window 80 --epoch 10"
	if stale := sh.json(line, "dark_mismatch", "...").count("clusters"); stale < 5*photons {
		t.Errorf("a stale pedestal gave only %d clusters, so the drift tests nothing", stale)
	}
	if carried := sh.json(line + " --carry-pedestal").count("clusters"); carried < photons || carried > photons*11/10 {
		t.Errorf("%d clusters for %d photons", carried, photons)
	}
}

func TestScanTrainsOnEachRunsOwnDarkFrames(t *testing.T) {
	b := newBeamtime(newShell(t))
	r := b.json("scan "+strings.Join(b.runs, " ")+" -o out --clusters --dark-frames 20", "...")
	b.wantEach(r, "summary.frames", 20, 40, 30)
	for i, run := range b.runs {
		b.ok("find " + run + " --dark-frames 20 -o want.clust --force")
		b.same("want.clust", filesOf(r, "clusters.clust")[i])
	}
}

func TestScanHistogramsTakeTheFirstRunsAxis(t *testing.T) {
	sh := newShell(t)
	sh.saveFrames("board.npy", darkBoard.frames(200))
	sh.saveFrames("a1.npy", darkBoard.frames(100))
	sh.saveFrames("a2.npy", checkerboard{level: 1000, swing: 6}.frames(60)) // alone, it would get -9.5:22.5
	sh.saveFrames("a3.npy", checkerboard{level: 1000, swing: 2}.frames(20))
	const rest = " -o out --dark board.npy --epoch 0 --hist-bins 16"
	sh.has(sh.json("scan a1.npy a2.npy"+rest, "..."), "histogram.axis.lo", -6.5, "histogram.axis.hi", 9.5)
	sh.wantCounts("out/hist.npy", 16, map[int]int{0: 30, 2: 50, 10: 50, 12: 30})

	// A later call takes the axis from the record of the run that it skips.
	sh.wantEach(sh.json("scan a1.npy a2.npy a3.npy"+rest, "..."), "skipped", true, true, false)
	sh.wantCounts("out/hist.npy", 16, map[int]int{0: 30, 2: 50, 4: 10, 8: 10, 10: 50, 12: 30})

	r := sh.json("scan a2.npy a3.npy"+rest, "...")
	sh.has(r, "histogram.axis.lo", -9.5, "skipped_runs", 0)
}

// saveBrokenRun writes frames as int32, with a value that no detector gives in the last. So the run opens, and fails
// after most of it is searched.
func (sh shell) saveBrokenRun(path string, pixels []uint16) {
	wide := make([]int32, len(pixels))
	for i, value := range pixels {
		wide[i] = int32(value)
	}
	wide[len(wide)-1] = -1
	saveNpy(sh, path, wide, len(wide)/testPixels, testRows, testCols)
}

func TestScanGoesOnAfterFailedRuns(t *testing.T) {
	eachDevice(t, func(sh shell, on string) {
		b := newBeamtime(sh)
		sh.saveBrokenRun("beam/run_master_3.npy", loadNpy[uint16](sh, "data.npy"))
		sh.write("beam/run_master_4.json", []byte("{"))
		sh.ok("simulate small --rows 20 --cols 20 --darks 2 --frames 30 --format npy")
		sh.must(os.Rename("small/data.npy", "beam/run_master_5.npy"))
		failing := []string{"beam/run_master_3.npy", "beam/run_master_4.json", "beam/run_master_5.npy", "beam/run_master_6.json"}
		line := scanBeam + " --carry-pedestal --clusters --dtype float64 --batch 10 " + strings.Join(failing, " ") + on

		r, stderr := sh.failingScan(line)
		sh.has(r, "finished", false, "failed_runs", 4, "frames", 150)
		table := sh.table("out/table.csv")
		sh.wantColumn(table, "run", slices.Concat(b.runs[:2], failing, b.runs[2:])...)
		sh.wantColumn(table, "frames", "40", "60", "", "", "", "", "50")
		for i, cause := range []string{"-1", "not valid JSON", "20×20", "no such file"} {
			if cell := table["error"].([]string)[2+i]; !strings.Contains(cell, cause) {
				sh.Errorf("%s has the error %q, want %q", failing[i], cell, cause)
			}
			if !strings.Contains(stderr, "warning: "+failing[i]+" failed") {
				sh.Errorf("%s is not named in\n%s", failing[i], stderr)
			}
		}
		// Nothing of a failed run is in the sums, nor in the pedestal.
		sh.ok(findNpy + "--epoch 10 --dtype float64 --device cpu -o all.clust --hitmap all.npy --spectrum all.csv")
		sh.wantClustersOf(r, "all.clust")
		sh.same("all.npy", "out/hitmap.npy")
		sh.same("all.csv", "out/spectrum.csv")

		r, _ = sh.failingScan(line)
		sh.has(r, "skipped_runs", 3, "failed_runs", 4)
	})
}

func TestScanOfRunsThatCannotBeAdded(t *testing.T) {
	sh := newShell(t)
	sh.ok("simulate small --rows 20 --cols 20 --darks 2 --frames 30 --format npy")
	status, _, stderr := sh.run("scan data.npy small/data.npy -o out --dark-frames 20")
	if status != exitFailed || !strings.Contains(stderr, "cannot be added: different shapes") {
		t.Errorf("status %d\n%s", status, stderr)
	}
	sh.wantColumn(sh.table("out/table.csv"), "settings.rows", "40", "20")
}

func TestScanFailsARunOfAnotherRegion(t *testing.T) {
	b := newBeamtime(newShell(t))
	const data, rows = "beam/run_d0_f0_2.raw", 25
	var kept []byte
	for record := range slices.Chunk(b.read(data), 112+2*testPixels) {
		kept = append(kept, record[:112+2*rows*testCols]...)
	}
	b.write(data, kept)
	region := map[string]int{"xmin": 0, "xmax": testCols - 1, "ymin": 0, "ymax": rows - 1}
	b.editMaster(b.runs[1], map[string]any{"Receiver Roi": region})
	r, stderr := b.failingScan(scanBeam)
	b.has(r, "failed_runs", 1, "frames", 90)
	if !strings.Contains(stderr, b.runs[1]+" has 25×48") {
		t.Errorf("standard error has\n%s", stderr)
	}
}

// The second run has only some rows read out, so the runner needs another mask for it, and then the first again.
func TestScanOfRunsWithOtherPixelsReadOut(t *testing.T) {
	eachDevice(t, func(sh shell, on string) {
		var runs []string
		for _, folder := range []string{"a", "b", "c"} {
			sh.ok("simulate " + folder + " --darks 20 --frames 2")
			runs = append(runs, folder+"/data_master_0.json")
		}
		sh.editMaster(runs[1], map[string]any{"Number of rows": 208})
		records := sh.read("b/data_d0_f0_0.raw")
		records[12], records[len(records)/2+12] = 26, 26 // packets of 8 rows
		sh.write("b/data_d0_f0_0.raw", records)

		const dark, settings = " --dark a/dark_master_0.json", " --epoch 1 --dtype float32 --force"
		for _, carry := range []bool{false, true} {
			r := sh.json(fmt.Sprint("scan ", strings.Join(runs, " "), " -o out --clusters --carry-pedestal=", carry, dark, settings, on), "...")
			origin := dark
			for i, run := range runs {
				saved := fmt.Sprintf("p%d.npz", i)
				sh.ok("find " + run + " --device cpu -o want.clust --save-pedestal " + saved + origin + settings)
				sh.same("want.clust", filesOf(r, "clusters.clust")[i])
				if carry {
					origin = " --pedestal " + saved
				}
			}
		}
	})
}

func TestScanRefusals(t *testing.T) {
	b := newBeamtime(newShell(t))
	b.must(os.Mkdir("empty", 0o777))
	b.fails(exitUsage, "scan -o out"+beamDark, "RUN is missing")
	b.fails(exitUsage, "scan beam"+beamDark, "-o DIR")
	b.fails(exitUsage, "scan beam -o out", "exactly one of --dark")
	b.fails(exitUsage, "scan ring://a -o out"+beamDark, "runs on disk")
	b.fails(exitFailed, "scan empty -o out"+beamDark, "empty has no NAME_master_I.json")
	b.fails(exitFailed, "scan beam/dark_master_0.json -o out"+beamDark, "other than the dark run")
	b.fails(exitFailed, "scan beam -o out --dark absent.npy", "absent.npy")

	b.write("table.csv", []byte("mine"))
	b.fails(exitFailed, "scan beam -o ."+beamDark, "table.csv exists, and is not from an earlier scan; --force")
	b.ok("scan beam -o . --force" + beamDark)
	b.wantColumn(b.table("table.csv"), "run", b.runs...)
}
