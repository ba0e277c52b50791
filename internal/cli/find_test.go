package cli

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"image/png"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
)

// reference searches data.npy with the plain Go finder.
func (sh shell) reference(opt cluster.Options) []cluster.Clusters {
	opt.Reference = true
	f, err := cluster.NewFinder(device.CPU(), testRows, testCols, opt)
	sh.must(err)
	defer f.Close()
	darks, _ := frame.StackOf(loadNpy[uint16](sh, "dark.npy"), testRows, testCols, 0)
	data, _ := frame.StackOf(loadNpy[uint16](sh, "data.npy"), testRows, testCols, 0)
	sh.must(f.Train(sh.Context(), darks))
	found, err := f.Find(sh.Context(), data)
	sh.must(err)
	return found
}

func sameRecords(a, b cluster.Clusters) bool {
	return a.Format == b.Format && bytes.Equal(a.Records, b.Records)
}

func TestFindSettingsReachTheFinder(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		sh := newShell(t)
		mask := make([]uint8, testPixels)
		copy(mask[500:], bytes.Repeat([]byte{3}, 99))
		saveNpy(sh, "mask.npy", mask, testRows, testCols)
		for flags, opt := range map[string]cluster.Options{
			"":                         {},
			"--size 5 --dtype int16":   {Size: 5, DType: frame.Int16},
			"--size 7 --dtype float32": {Size: 7, DType: frame.Float32},
			"--size 9 --dtype float64": {Size: 9, DType: frame.Float64},
			"--n-sigma 3.5":            {NSigma: 3.5},
			"--epoch 0":                {Epoch: cluster.NoTracking},
			"--epoch 5":                {Epoch: 5},
			"--pedestal-window 50":     {PedestalWindow: 50},
			"--track-noise --epoch 1":  {TrackNoise: true, Epoch: 1},
			"--mask mask.npy":          {Mask: mask},
		} {
			sh.ok(findNpy + "-o a.clust --force --device " + dev.Info().ID + " " + flags)
			if !slices.EqualFunc(sh.clusters("a.clust"), sh.reference(opt), sameRecords) {
				t.Errorf("%q: the clusters differ from the reference", flags)
			}
		}
	})
}

func TestFindIsTheSameHoweverItRuns(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		sh := newShell(t)
		sh.json(findNpy + "--device cpu -o a.clust --spectrum a.csv --hitmap a.npy")
		sh.json("pedestal dark.npy -o p.npz")
		for _, line := range []string{
			findRaw, findNpy + "--batch 1", findRaw + "--batch 7 --threads 1", findNpy + "--batch 100 --threads 5",
			findNpy + "--batch 99999999999", "find data_d0_f0_0.raw --pedestal p.npz",
		} {
			sh.has(sh.json(line+" --force -o b.clust --spectrum b.csv --hitmap b.npy --device "+dev.Info().ID), "device", dev.Info().ID)
			sh.json(line + " --force --spectrum c.csv --hitmap c.npy --device " + dev.Info().ID)
			for _, name := range []string{"b.clust", "b.csv", "b.npy", "c.csv", "c.npy"} {
				sh.same("a"+name[1:], name)
			}
		}
	})
}

func TestFindOutputsAgree(t *testing.T) {
	sh := newShell(t)
	r := sh.json(findNpy + "--dtype float64 -o a.clust -o b.clust --spectrum s.csv --spectrum s.png --hitmap h.npy --hitmap h.PNG " +
		"--spectrum-bins 4 --spectrum-range 1000.5:1400.5 --threads 3 --batch 20")
	total, hits, counts := 0, make([]uint64, testPixels), make([]int, 6) // below, the bins, above
	for _, c := range sh.clusters("a.clust") {
		for i := range c.Len() {
			x, y := c.XY(i)
			total++
			hits[y*testCols+x]++
			counts[min(max(int((c.Sum(i)-900.5)/100), 0), 5)]++
		}
	}
	want := fmt.Sprintf("lo_adu,hi_adu,count,below,above\n1000.5,1100.5,%[2]d,%[1]d,0\n1100.5,1200.5,%[3]d,0,0\n1200.5,1300.5,%[4]d,0,0\n1300.5,1400.5,%[5]d,0,%[6]d\n",
		counts[0], counts[1], counts[2], counts[3], counts[4], counts[5])
	if got := string(sh.read("s.csv")); got != want || slices.Contains(counts, 0) {
		t.Errorf("the spectrum is\n%swant\n%s", got, want)
	}
	if !slices.Equal(loadNpy[uint64](sh, "h.npy"), hits) {
		t.Error("the hit map differs from the records")
	}
	for _, name := range []string{"s.png", "h.PNG"} {
		_, err := png.Decode(bytes.NewReader(sh.read(name)))
		sh.must(err)
	}
	sh.same("a.clust", "b.clust")
	sh.has(r, "finished", true, "frames", 150, "skipped_frames", 0, "clusters", total, "stats.clusters", total, "threads", 3, "batch", 20,
		"spectrum.below", counts[0], "spectrum.above", counts[5], "dark_source.delivered", 200, "stats.pedestal.frames", 200, "warnings", []int{},
		"outputs", strings.Fields("a.clust a.clust.json b.clust b.clust.json s.csv s.png h.npy h.PNG"))
	if rate := r["frames_per_second"].(float64) * r["search_seconds"].(float64); rate < 149.9 || rate > 150.1 || r["startup_seconds"].(float64) <= 0 {
		t.Errorf("the times do not fit: %v", r)
	}
	sh.has(sh.json("info a.clust"), "frames", 150, "clusters", total, "dtype", "float64", "finished", true, "last_frame_number", 149,
		"sidecar.settings.n_sigma", 5, "sidecar.settings.epoch", 64, "sidecar.inputs.dark", "dark.npy")
	sh.ok(findNpy+"--device cpu", "150 searched, 0 skipped", strconv.Itoa(total), "frames/s", " on cpu")
}

func TestSpectrumKeepsItsAxisExactly(t *testing.T) {
	sh := newShell(t)
	sh.json(findNpy + "--spectrum s.csv --spectrum-bins 7 --spectrum-range -0.1:1234.5678901234567")
	table, err := csv.NewReader(bytes.NewReader(sh.read("s.csv"))).ReadAll()
	sh.must(err)
	if len(table) != 8 || table[1][0] != "-0.1" || table[7][1] != "1234.5678901234567" {
		t.Errorf("the table is %v", table)
	}
}

func TestFindChoosesFrames(t *testing.T) {
	sh := newShell(t)
	data := loadNpy[uint16](sh, "data.npy")
	both := slices.Concat(loadNpy[uint16](sh, "dark.npy"), data)
	sh.saveFrames("both.npy", both)
	sh.saveFrames("padded.npy", slices.Concat(slices.Repeat([]uint16{0xFFFF}, testPixels), both))
	for _, c := range []struct {
		line             string
		from, to, number int
	}{
		{findNpy + "--frames 30", 0, 30, 0},
		{findRaw + "--frames 10:40", 10, 40, 10},
		{findNpy + "--frames 100:", 100, 150, 100},
		{findNpy + "--frames :999", 0, 150, 0},
		{"find both.npy --dark-frames 200", 0, 150, 200},
		{"find both.npy --dark-frames 200 --frames 50:230 --batch 33", 0, 30, 200},
		{"find both.npy --dark-frames 200 --frames 210:240", 10, 40, 210},
		{"find padded.npy --dark-frames 200", 0, 150, 201},
	} {
		sh.saveFrames("part.npy", data[c.from*testPixels:c.to*testPixels])
		sh.ok("find part.npy --dark dark.npy -o want.clust --force")
		sh.has(sh.json(c.line+" -o got.clust --force", "..."), "frames", c.to-c.from)
		if got := sh.clusters("got.clust"); !slices.EqualFunc(got, sh.clusters("want.clust"), sameRecords) || got[0].Number != uint64(c.number) {
			t.Errorf("%s: not frames %d:%d, numbered from %d", c.line, c.from, c.to, c.number)
		}
	}
}

func TestFindWithoutMaster(t *testing.T) {
	sh := newShell(t)
	sh.json(findRaw + "-o a.clust")
	sh.must(os.Remove("data_master_0.json"))
	sh.fails(exitFailed, "find data_d0_f0_0.raw --dark dark.npy", "shape")
	sh.json("find data_d0_f0_0.raw --dark dark.npy --shape 40x48 -o b.clust")
	sh.same("a.clust", "b.clust")
	sh.has(sh.json("info data_d0_f0_0.raw --shape 40x48"), "frames", 150)
}

func TestFindRefusesFlags(t *testing.T) {
	sh := newShell(t)
	for _, flag := range []string{
		"--size 0", "--size 4", "--n-sigma 0", "--n-sigma -1", "--n-sigma NaN", "--n-sigma inf", "--dtype uint8", "--epoch -1", "--epoch 1025",
		"--pedestal-window 0", "--pedestal-window 40001", "--threads 0", "--batch 0", "--spectrum-bins 0", "--spectrum-range 0:0",
		"--spectrum-range 5", "--spectrum-range 0:inf", "--frames 0", "--frames 5:5", "--frames -1:4", "--frames x", "--frames=", "--shape 400",
		"--shape 0x4", "--dark-frames 0", "--dark other.npy", "--mask=", "--spectrum s.txt", "--hitmap h.csv", "--write-mask m.png", "--nope",
	} {
		name, _, _ := strings.Cut(strings.Fields(flag)[0], "=")
		sh.fails(exitUsage, findNpy+flag, name)
	}
	for line, text := range map[string]string{
		"find":                       "DATA is missing",
		"fnd":                        "unknown command",
		"find data.npy":              "exactly one of",
		findNpy + "--dark-frames 10": "exactly one of",
		findNpy + "extra":            `unexpected argument "extra"`,
		"find data.npy --dark-frames 100 --frames 100":        "within the 100 dark frames",
		findNpy + "--force --hitmap ./dark.npy":               "would replace the input dark.npy",
		findRaw + "--force -o data_master_0":                  "would replace the input data_master_0.json",
		findRaw + "--force -o other.raw":                      "must not end in .raw",
		findRaw + "--force -o data_d0_f0_0.raw":               "would replace the input",
		findNpy + "--force --hitmap h.npy --write-mask h.npy": "two outputs",
		findNpy + "-o a.clust -o ./a.clust.json":              "two outputs",
	} {
		sh.fails(exitUsage, line, text)
	}
	if os.Link("data.npy", "link.npy") == nil {
		sh.fails(exitUsage, findNpy+"--force --hitmap link.npy", "would replace the input data.npy")
	}
}

func TestFindRefusesFiles(t *testing.T) {
	sh := newShell(t)
	saveNpy(sh, "small.npy", make([]uint16, 3*4*5), 3, 4, 5)
	saveNpy(sh, "turned.npy", make([]bool, testPixels), testCols, testRows)
	saveNpy(sh, "full.npy", slices.Repeat([]bool{true}, testPixels), testRows, testCols)
	saveNpy(sh, "float.npy", make([]float32, testPixels), testRows, testCols)
	sh.saveFrames("one.npy", make([]uint16, testPixels))
	sh.ok("pedestal small.npy -o small.npz")
	sh.write("old.csv", []byte("precious"))
	for line, text := range map[string]string{
		"find absent.npy --dark dark.npy":             "absent.npy",
		"find data.npy --dark small.npy":              "small.npy has 4×5 pixels, and data.npy has 40×48",
		"find data.npy --pedestal small.npz":          "small.npz has 4×5 pixels",
		"find data.npy --pedestal dark.npy":           "dark.npy",
		"find data.npy --dark one.npy":                "one.npy: pedestal: at least 2",
		"find float.npy --dark dark.npy":              "float.npy: the frames are float32",
		"find data.npy --dark-frames 151":             "only 150 complete frames",
		"find data.npy --dark-frames 150":             "no frame is left",
		findNpy + "--frames 150:":                     "the run has 150",
		findNpy + "--mask turned.npy":                 "turned.npy has 48×40 pixels",
		findNpy + "--mask full.npy":                   "full.npy masks every pixel",
		findNpy + "--shape 48x40":                     "not the 48x40",
		findNpy + "--epoch 64 --pedestal-window 10":   "epoch",
		findNpy + "--device tpu":                      "want auto, cpu, cuda",
		findNpy + "--device cuda:999":                 "cuda:999",
		findNpy + "--hitmap nowhere/h.npy":            "folder nowhere",
		findNpy + "--hitmap h.npy --spectrum old.csv": "old.csv exists; --force replaces it",
	} {
		sh.fails(exitFailed, line+" -o a.clust", text)
	}
	if string(sh.read("old.csv")) != "precious" {
		t.Error("a file was replaced without --force")
	}
	sh.patch("data_d0_f0_0.raw", func(_ int, record []byte) { record[12] = 0 })
	sh.fails(exitFailed, findRaw+"-o a.clust", "all 150 frames were skipped")
}

func TestAutoSaysWhyItTookTheCPU(t *testing.T) {
	sh := newShell(t)
	r := sh.json(findNpy)
	_, _, stderr := sh.run(findNpy)
	why, _ := r["fallback"].(string)
	if onCPU := r["device"] == "cpu"; onCPU != (why != "") || onCPU != strings.Contains(stderr, "note: using the CPU: "+why) {
		t.Errorf("device %v, fallback %q, and %q", r["device"], why, stderr)
	}
	if _, _, stderr := sh.run(findNpy + "--device cpu"); stderr != "" {
		t.Errorf("standard error has %q", stderr)
	}
	if _, _, stderr := sh.run(findNpy + "--epoch 0 --track-noise"); !strings.Contains(stderr, "note: --track-noise has no effect") {
		t.Errorf("standard error has %q", stderr)
	}
}
