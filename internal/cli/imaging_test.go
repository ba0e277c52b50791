package cli

import (
	"bytes"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/npy"
)

// The values of images and gains are tested in tests/test_imaging.py. These tests are of what is refused or warned of.

// newImagingShell adds d.clust, gain.npy, other.npy with other gains, and eta.npz for gain.npy and 6:10 keV.
func newImagingShell(t *testing.T) shell {
	sh := newShell(t)
	sh.ok(findNpy + "-o d.clust")
	sh.saveGain("gain.npy", 150, nil)
	sh.saveGain("other.npy", 150, map[int]float64{7: 151})
	sh.ok("eta d.clust --gain gain.npy --energy 6:10 -o eta.npz")
	return sh
}

func (sh shell) saveGain(path string, common float64, except map[int]float64) {
	gain := slices.Repeat([]float64{common}, testPixels)
	for i, g := range except {
		gain[i] = g
	}
	saveNpy(sh, path, gain, testRows, testCols)
}

// replaced returns text with one edit, which must apply.
func (sh shell) replaced(text []byte, old, with string) []byte {
	sh.Helper()
	if !bytes.Contains(text, []byte(old)) {
		sh.Fatalf("no %q in %s", old, text)
	}
	return bytes.Replace(text, []byte(old), []byte(with), 1)
}

// editArchive copies a .npz file with a change to its arrays.
func (sh shell) editArchive(from, to string, change func(arrays map[string]frame.Array)) {
	arrays, err := npy.ReadZip(from)
	sh.must(err)
	change(arrays)
	var b bytes.Buffer
	sh.must(npy.WriteZip(&b, arrays))
	sh.write(to, b.Bytes())
}

func arrayOf[T frame.Element](sh shell, values []T, shape ...int) frame.Array {
	a, err := frame.Of(values, shape...)
	sh.must(err)
	return a
}

func TestWrongImagingSettings(t *testing.T) {
	sh := newImagingShell(t)
	for line, text := range map[string]string{
		"find d.clust --roi 1,2:30,40":                            "X0:X1,Y0:Y1",
		"find d.clust --zoom 2":                                   "--zoom needs --eta",
		"find d.clust --energy 1:5 --energy 4:9":                  "overlap",
		"find d.clust --energy 1:1.00000001":                      "holds no energy",
		"find d.clust" + strings.Repeat(" --energy 1:2", 17):      "the most is 16",
		"find d.clust --dark dark.npy":                            "--dark is for frames",
		"find d.clust --n-sigma 4":                                "--n-sigma is for frames",
		"find d.clust --write-mask m.npy":                         "--write-mask is for frames",
		"find d.clust --photons p.csv":                            "must end in .npy",
		"find d.clust --photons p.npy --image p.npy":              "two outputs",
		"find d.clust -o d.clust --force":                         "replace the input",
		"find d.clust --gain gain.npy --image gain.npy --force":   "replace the input",
		"find d.clust --gain gain.npy --photons gain.npy --force": "replace the input",
		"find d.clust --eta eta.npz --write-eta eta.npz --force":  "replace the input",
		"eta d.clust --gain eta.npz -o eta.npz --force":           "replace the input",
		"eta d.clust ./d.clust -o e.npz":                          "count twice",
		"eta d.clust data.npy --dark dark.npy -o e.npz":           "runs of one sort",
		"eta d.clust":                            "give -o",
		"calibrate d.clust -o g.npz":             "give --line",
		"calibrate d.clust -o g.npz --line 8040": "looks like eV",
		"calibrate ring://nowhere --dark dark.npy -o g.npz --line 8.0": "only once",
	} {
		sh.fails(exitUsage, line, text)
	}
	sh.fails(exitFailed, "find d.clust --roi 0:49,0:40", "reaches beyond the 48 columns")
	sh.fails(exitFailed, "eta d.clust --energy 6:10 -o e.npz", "--energy is in ADU here")
	sh.fails(exitFailed, "calibrate d.clust --line Cu -o g.npz", "take a longer flat field")
	sh.fails(exitFailed, "calibrate dark.npy --dark dark.npy --line Cu -o g.npz", "has no line")
}

func TestBadGainMaps(t *testing.T) {
	sh := newImagingShell(t)
	sh.saveGain("negative.npy", 150, map[int]float64{testCols + 2: -1})
	sh.saveGain("infinite.npy", 150, map[int]float64{0: math.Inf(1)})
	sh.saveGain("huge.npy", 150, map[int]float64{0: 1e300})
	sh.saveGain("tiny.npy", 150, map[int]float64{0: 1e-300})
	sh.saveGain("none.npy", 0, map[int]float64{0: math.NaN()})
	saveNpy(sh, "turned.npy", loadNpy[float64](sh, "gain.npy"), testCols, testRows)
	saveNpy(sh, "bool.npy", make([]bool, testPixels), testRows, testCols)
	sh.write("short.npy", sh.read("gain.npy")[:1000])
	sh.editArchive("eta.npz", "newer.npz", func(a map[string]frame.Array) { a["format_version"] = npy.Scalar[int64](2) })
	for name, text := range map[string]string{
		"negative.npy": "-1 at row 1, column 2", "infinite.npy": "+Inf at row 0", "huge.npy": "1e+300", "tiny.npy": "1e-300",
		"none.npy": "mask every pixel", "turned.npy": "the shape [48 40]", "bool.npy": "is bool", "short.npy": "short.npy",
		"newer.npz": "newer than 1", "eta.npz": `no array named "gain"`, "d.clust": "must end in",
	} {
		sh.fails(exitFailed, "find d.clust --image i.npy --gain "+name, text)
	}

	sh.saveGain("relative.npy", 1, nil)
	sh.json("find d.clust --gain relative.npy", "outside_spectrum")
	sh.json("find d.clust --gain relative.npy --spectrum-range 0:10")
	sh.json("find d.clust --gain gain.npy --energy 900:1500", "empty_windows")
}

func TestTablesThatDoNotFit(t *testing.T) {
	sh := newImagingShell(t)
	sh.ok("eta d.clust -o plain.npz")
	sh.ok(findNpy + "--size 5 -o five.clust")
	describe := func(to, old, with string) {
		sh.editArchive("eta.npz", to, func(a map[string]frame.Array) {
			text := sh.replaced(a["description"].Bytes(), old, with)
			a["description"] = arrayOf(sh, text, len(text))
		})
	}
	describe("newer.npz", `"format_version": 1`, `"format_version": 2`)
	describe("image.npz", `"kind": "eta"`, `"kind": "image"`)
	sh.editArchive("eta.npz", "moved.npz", func(a map[string]frame.Array) { a["windows"] = arrayOf(sh, []float64{6, 11}, 1, 2) })
	sh.editArchive("eta.npz", "empty.npz", func(a map[string]frame.Array) { clear(a["counts"].Bytes()) })
	sh.editArchive("eta.npz", "lacking.npz", func(a map[string]frame.Array) { delete(a, "counts") })
	whole := sh.read("eta.npz")
	sh.write("short.npz", whole[:len(whole)/2])
	whole[len(whole)/2]++
	sh.write("flipped.npz", whole)

	const find = "find d.clust --image i.npy --gain gain.npy --eta "
	for line, text := range map[string]string{
		find + "newer.npz": "newer than 1", find + "image.npz": "holds no eta tables", find + "moved.npz": "its windows are [6 11]",
		find + "empty.npz": "no photons", find + "lacking.npz": "its counts are", find + "short.npz": "not a whole",
		find + "flipped.npz": "checksum", find + "plain.npz": "made with no gain map",
		find + "eta.npz --energy 6:9":                    "tables for 6:10 keV, and --energy is 6:9 keV",
		"find d.clust --eta plain.npz --energy 900:1500": "one table for all energies",
		"find d.clust --eta eta.npz":                     "made with a gain map",
		"find d.clust --eta eta.npz --gain other.npy":    "another gain map",
		"find five.clust --eta eta.npz --gain gain.npy":  "clusters of 3×3, and these have 5×5",
	} {
		sh.fails(exitFailed, line, text)
	}
}

func TestTooFewFlatPhotonsForTheZoom(t *testing.T) {
	sh := newImagingShell(t)
	sh.has(sh.json("eta d.clust -o plain.npz", "few_flat_photons"), "eta.good_zoom", 3)
	const find = "find d.clust --eta plain.npz --image i.npy --force "
	sh.json(find, "few_flat_photons")
	sh.json(find + "--zoom 3")

	// Here one pixel has so many photons that its noise is below the table's ripple of 3 %.
	sh.alter("dark.npy", "spot.npy", func(_, pixel int, value uint16) uint16 {
		if pixel == 5*testCols+5 {
			return value + 1200
		}
		return value
	})
	sh.ok("find spot.npy --dark dark.npy -o spot.clust")
	sh.write("long.clust", bytes.Repeat(sh.read("spot.clust"), 50))
	sh.json("find long.clust --shape 40x48 --eta plain.npz --image s.npy --zoom 2 --roi 5:6,5:6", "few_flat_photons")
}

func TestClustersWithNoSidecar(t *testing.T) {
	sh := newImagingShell(t)
	whole := sh.read("d.clust")
	sh.write("bare.clust", whole)
	sh.write("short.clust", whole[:len(whole)-9])
	sh.ok("find d.clust --image want.npy")
	sh.json("find bare.clust --shape 40x48 --image got.npy")
	sh.same("want.npy", "got.npy")
	sh.json("find bare.clust --shape 40x48 --dtype float32", "outside_spectrum")
	for line, text := range map[string]string{
		"bare.clust": "give --shape", "bare.clust --shape 48x40": "check --shape, --size and --dtype",
		"bare.clust --shape 40x48 --size 5": "--size", "short.clust --shape 40x48": "cut short",
		"d.clust --shape 48x40": "the frames are 40x48", "d.clust --size 5": "its sidecar says 3×3", "d.clust --frames 150:": "no frame",
	} {
		sh.fails(exitFailed, "find --image i.npy --photons p.npy "+line, text)
	}
}

func TestUnfinishedClustersGiveUnfinishedResults(t *testing.T) {
	sh := newImagingShell(t)
	whole := sh.read("d.clust")
	sh.write("killed.clust.partial", whole[:len(whole)-9])
	sh.has(sh.json("find killed.clust.partial --shape 40x48 --image killed.npy", "partial_file"), "frames", 149)
	sh.has(sh.jsonFile("killed.npy.json"), "finished", false)

	sh.write("d.clust.json", sh.replaced(sh.read("d.clust.json"), `"finished": true`, `"finished": false`))
	sh.json("find d.clust --image i.npy", "unfinished")
	sh.has(sh.json("merge -o sum.npy i.npy", "unfinished"), "finished", false)

	sh.ok("eta d.clust -o early.npz")
	sh.ok("find data.npy --dark dark.npy --eta early.npz --zoom 2 --image whole.npy")
	sh.has(sh.json("merge -o placed.npy whole.npy", "unfinished"), "finished", true)
}

func TestClustersThatWereCutBefore(t *testing.T) {
	sh := newImagingShell(t)
	const first = "--gain gain.npy --energy 6:10 --roi 4:40,0:30 "
	sh.ok(findNpy + first + "-o cut.clust --image direct.npy")
	sh.ok("find cut.clust", "cut before", "to 6:10 keV, the region 4:40,0:30")

	// The same cut again removes nothing, and a narrower one gives what it would of all the clusters.
	sh.has(sh.json("find cut.clust --image again.npy "+first), "cuts.energy", 0, "cuts.roi", 0)
	sh.same("direct.npy", "again.npy")
	sh.json("merge -o sum.npy direct.npy again.npy")
	const narrower = "--gain gain.npy --energy 7:9 --roi 5:9,1:30 "
	sh.json("find cut.clust -o twice.clust " + narrower)
	sh.json("find d.clust -o once.clust " + narrower)
	sh.same("once.clust", "twice.clust")
	sh.ok("find twice.clust", "4:40,0:30; then to 7:9 keV")

	for _, wider := range []string{"--gain gain.npy --energy 5:10", "--gain other.npy --energy 7:9", "--energy 900:1500", "--roi 3:40,0:30"} {
		sh.json("find cut.clust "+wider, "cut_before")
	}
	sh.ok("find cut.clust --image part.npy")
	sh.ok("find d.clust --image all.npy")
	sh.fails(exitFailed, "merge -o mixed.npy part.npy all.npy", "earlier_cuts")

	sh.saveGain("holes.npy", 150, map[int]float64{100: 0})
	for flags, codes := range map[string][]string{
		"--roi 0:9,0:9": {"lost_neighbours"}, "--gain holes.npy": {"lost_neighbours"}, "--gain gain.npy": nil, "--isolated --roi 0:9,0:9": nil,
	} {
		sh.ok("find d.clust -o x.clust --force " + flags)
		sh.json("find x.clust --isolated", codes...)
	}

	sh.write("long.clust", bytes.Repeat(sh.read("d.clust"), 20))
	sh.ok("find long.clust --shape 40x48 --energy 1000:1400 -o line.clust")
	sh.json("calibrate line.clust --line Cu --isolated -o g.npz", "cut_before", "lost_neighbours", "...")

	sh.write("cut.clust.json", sh.replaced(sh.read("cut.clust.json"), `"isolated": false`, `"isolated": 3`))
	sh.fails(exitFailed, "find cut.clust", "the sidecar of cut.clust")
}

func TestMergeRefusesOtherSelections(t *testing.T) {
	sh := newImagingShell(t)
	sh.ok("eta d.clust --frames 100 --gain gain.npy --energy 6:10 -o short.npz")
	const base = "--gain gain.npy --eta eta.npz --zoom 1 "
	sh.ok("find d.clust --image a.npy --write-eta a.npz --spectrum a.csv " + base)
	for _, c := range []struct {
		flags, key string
		tables     bool // they differ too
	}{
		{"--gain gain.npy --eta eta.npz --zoom 2", "zoom 1, and b.npy has 2", false},
		{"--gain gain.npy --eta short.npz --zoom 1", "eta_hash", false},
		{"--gain gain.npy --energy 6:10", "eta_hash", false},
		{"--gain other.npy --energy 6:10", "gain_hash", true},
		{"--gain gain.npy --energy 6:11", "energy [[6,10]], and b.np", true},
		{"--energy 6:10", "unit keV", true},
		{base + "--roi 0:9,0:9", "roi none, and b.np", true},
		{base + "--isolated", "isolated", true},
	} {
		sh.ok("find d.clust --image b.npy --write-eta b.npz --force " + c.flags)
		sh.fails(exitFailed, "merge -o sum.npy a.npy b.npy", c.key)
		if c.tables {
			sh.fails(exitFailed, "merge -o sum.npz a.npz b.npz", c.key)
		}
	}
	sh.ok("find d.clust --spectrum adu.csv --spectrum-range 0:40.96 --hitmap h.npy")
	sh.fails(exitFailed, "merge -o sum.csv a.csv adu.csv", "different axes")
	sh.fails(exitFailed, "merge -o sum.npy a.npy h.npy", "different kinds")

	sh.ok("find d.clust --image b.npy --frames 100: --force " + base)
	sh.json("merge -o sum.npy a.npy b.npy", "counted_twice")
	sidecar := sh.read("b.npy.json")
	for _, edit := range [][3]string{
		{`"format_version": 1`, `"format_version": 2`, "newer than 1"}, {`"zoom": 1`, `"zoom": 2`, "describes uint32 [80 96]"},
		{`"zoom": 1`, `"zoom": 0`, "its zoom is 0"}, {"\n}", "", "not the description"},
	} {
		sh.write("b.npy.json", sh.replaced(sidecar, edit[0], edit[1]))
		sh.fails(exitFailed, "merge -o edited.npy b.npy", edit[2])
	}
	sh.must(os.Remove("b.npy.json"))
	sh.fails(exitFailed, "merge -o edited.npy b.npy", "b.npy.json")
}

func TestASumOfImagesStopsAtTheMostCount(t *testing.T) {
	sh := newImagingShell(t)
	sh.ok("find d.clust --frames 70 --image a.npy")
	sh.ok("find d.clust --frames 70: --image b.npy")
	for _, name := range []string{"a.npy", "b.npy"} {
		saveNpy(sh, name, append([]uint32{3 << 30}, slices.Repeat([]uint32{2}, testPixels-1)...), testRows, testCols)
	}
	sh.json("merge -o sum.tif a.npy b.npy", "saturated_counts")
	sh.json("merge -o sum.npy sum.tif", "saturated_counts")
	if sum := loadNpy[uint32](sh, "sum.npy"); sum[0] != math.MaxUint32 || sum[1] != 4 {
		t.Errorf("the sum starts with %v", sum[:2])
	}
}

func TestAScanIsDoneAgainForOtherMaps(t *testing.T) {
	sh := newImagingShell(t)
	const scan = "scan d.clust -o out --gain gain.npy --energy 6:10 "
	sh.has(sh.json(scan), "skipped_runs", 0)
	sh.has(sh.json(scan), "skipped_runs", 1)
	sh.has(sh.json(scan+"--eta eta.npz --zoom 2"), "skipped_runs", 0, "image.zoom", 2)
	sh.has(sh.json(scan+"--eta eta.npz --zoom 3"), "skipped_runs", 0, "image.zoom", 3)
	sh.has(sh.json(scan), "skipped_runs", 0, "image.zoom", 1)

	sh.saveGain("gain.npy", 170, nil)
	sh.has(sh.json(scan), "skipped_runs", 0)
	sh.ok("find d.clust --gain gain.npy --energy 6:10 --image want.npy")
	sh.same("want.npy", "out/image.npy")
}
