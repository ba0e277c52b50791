package cli

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestMergedHalvesAreTheWhole(t *testing.T) {
	eachDevice(t, func(sh shell, on string) {
		for name, frames := range map[string]string{"a": ":70", "b": "70:", "all": "0:"} {
			sh.ok(findNpy + "--epoch 0 --spectrum-range 300.1:700 --spectrum-bins 33 --hist-bins 300 --hist-range -60:600 --frames " + frames + on +
				strings.ReplaceAll(" --hist X.npy --hitmap X_hits.npy --spectrum X.csv", "X", name))
		}
		for end, kind := range map[string]string{".npy": "histogram", "_hits.npy": "hitmap", ".csv": "spectrum"} {
			sh.has(sh.json("merge -o sum"+end+" a"+end+" b"+end), "kind", kind, "finished", true)
			sh.same("sum"+end, "all"+end)
		}
		got, want := sh.sidecar("sum.npy"), sh.sidecar("all.npy")
		for _, key := range []string{"axis", "count_type", "frames", "below", "above", "nan", "finished", "settings.pedestal"} {
			sh.has(got, key, want.get(key))
		}
		sh.has(got, "merged", []string{"a.npy", "b.npy"})
	})
}

func TestMergeSaturatesAndWarns(t *testing.T) {
	sh := newShell(t)
	saveNpy(sh, "two.npy", slices.Repeat([]uint16{0, 1, 0, 0}, 100), 200, 1, 2)
	sh.ok("hist two.npy -o a.npy -o b.npy --bins 2 --range 0:2 --count-type uint8")
	sh.has(sh.json("merge -o ab.npy a.npy b.npy", "counted_twice", "saturated_counts"), "histogram.frames", 400, "histogram.saturated_bins", 1)
	if got := loadNpy[uint8](sh, "ab.npy"); !slices.Equal(got, []uint8{255, 0, 200, 200}) {
		t.Errorf("got %v", got)
	}
	saveNpy(sh, "c.npy", []uint64{math.MaxUint64 - 1, 1}, 1, 2)
	saveNpy(sh, "d.npy.partial", []uint64{5, 2}, 1, 2)
	sh.has(sh.json("merge -o cd.npy c.npy d.npy.partial", "unfinished", "saturated_counts"), "finished", false)
	if got := loadNpy[uint64](sh, "cd.npy"); !slices.Equal(got, []uint64{math.MaxUint64, 3}) {
		t.Errorf("got %v", got)
	}
	sh.ok("hist data.npy -o raw.npy --bins 2 --range -999:30000")
	sh.ok("hist data.npy -o less.npy --range-from raw.npy --dark dark.npy")
	sh.json("merge -o mixed.npy raw.npy less.npy", "counted_twice", "mixed_pedestals")
}

func TestMergeWarnsOfFramesCountedTwice(t *testing.T) {
	sh := newShell(t)
	sh.write("other.npy", sh.read("dark.npy"))
	for name, run := range map[string]string{
		"a": "data.npy --frames :70", "b": "data.npy --frames 70:", "c": "./data.npy --frames 60:70", "d": "other.npy",
		"raw": "data_d0_f0_0.raw", "master": "data_master_0.json",
	} {
		sh.ok("hist " + run + " --bins 2 --range 0:65536 -o " + name + ".npy")
	}
	sh.json("merge -o ab.npy a.npy b.npy")
	sh.json("merge -o abd.npy ab.npy d.npy")
	for _, inputs := range []string{"a.npy c.npy", "ab.npy b.npy", "a.npy abd.npy", "raw.npy master.npy"} {
		sh.json("merge --force -o x.npy "+inputs, "counted_twice")
	}
	if _, _, stderr := sh.run("merge -o y.npy b.npy c.npy a.npy"); !strings.Contains(stderr, "c.npy and a.npy both hold frames 60:70") {
		t.Error(stderr)
	}

	// A new run under an old name.
	sh.must(os.Chtimes("other.npy", time.Time{}, time.Now().Add(time.Hour)))
	sh.ok("hist other.npy --range-from d.npy -o e.npy")
	sh.json("merge -o de.npy d.npy e.npy")
}

func TestMergeWarnsOfItsInputs(t *testing.T) {
	sh := newShell(t)
	for name, value := range map[string]uint8{"none": 0, "one": 1, "flag": 8} {
		mask := make([]uint8, testPixels)
		mask[7] = value
		saveNpy(sh, name+".npy", mask, testRows, testCols)
	}
	for i, flags := range []string{"", "--mask none.npy", "--mask one.npy", "--mask flag.npy"} {
		sh.ok(fmt.Sprintf("hist data.npy --bins 2 --range 0:65536 -o %d.npy --frames %[1]d:%d %s", i, i+1, flags))
	}
	sh.json("merge -o a.npy 0.npy 1.npy")
	sh.json("merge -o b.npy 2.npy 3.npy")
	sh.json("merge -o c.npy a.npy b.npy", "mixed_masks")
	sh.json("merge -o d.npy c.npy", "mixed_masks")

	sh.json("hist data.npy --bins 2 --range 0:2 -o off.npy", "outside_range")
	if _, _, stderr := sh.run("merge -o e.npy off.npy"); !strings.Contains(stderr, "warning: off.npy: 100.0 % of the values") {
		t.Error(stderr)
	}
}

func TestMergeRefuses(t *testing.T) {
	sh := newShell(t)
	sh.ok(findNpy + "--hitmap hits.npy --spectrum s.csv --write-mask mask.npy")
	sh.ok(findNpy + "--spectrum fine.csv --spectrum-bins 4096")
	saveNpy(sh, "one.npy", []uint16{1}, 1, 1, 1)
	saveNpy(sh, "double.npy", make([]float64, testPixels), 1, testRows, testCols)
	for _, line := range []string{
		"data.npy -o h.npy -o cut.npy -o stale.npy --bins 4 --range 0:9", "data.npy -o range.npy --bins 4 --range 0:9.001",
		"data.npy -o bins.npy --bins 5 --range 0:9", "data.npy -o u8.npy --range-from h.npy --count-type uint8",
		"one.npy -o shape.npy --range-from h.npy", "double.npy -o f64.npy --bins 4 --range 0:9",
	} {
		sh.ok("hist " + line)
	}
	sh.write("cut.npy", sh.read("h.npy")[:1000])
	sh.write("stale.npy.json", sh.read("bins.npy.json"))
	for line, text := range map[string]string{
		"x.npy h.npy range.npy": "h.npy has 4 bins over 0:9 in float32, and range.npy has 4 bins over 0:9.001",
		"x.npy h.npy bins.npy":  "bins.npy has 5 bins",
		"x.npy h.npy f64.npy":   "f64.npy has 4 bins over 0:9 in float64",
		"x.npy h.npy shape.npy": "h.npy has 40×48 pixels, and shape.npy has 1×1",
		"x.npy h.npy u8.npy":    "h.npy has uint32, and u8.npy has uint8",
		"x.npy h.npy hits.npy":  "h.npy is a histogram, and hits.npy is a hit map",
		"x.csv s.csv fine.csv":  "s.csv has 2048 bins over 0:8192 in float64, and fine.csv has 4096",
		"x.csv h.npy":           "must end in .npy",
		"x.npy h.npy data.npy":  "data.npy.json is missing",
		"x.npy h.npy cut.npy":   "cut.npy: uint32 [40 48 4] needs",
		"x.npy h.npy stale.npy": "stale.npy.json describes",
		"x.npy mask.npy":        "a hit map is uint64",
		"bins.npy h.npy":        "exists",
	} {
		sh.fails(exitFailed, "merge -o "+line, text)
	}
	sh.fails(exitUsage, "merge -o x.npy h.npy ./h.npy", "would count twice")
	sh.fails(exitUsage, "merge -o ./h.npy h.npy --force", "would replace the input")
	sh.fails(exitUsage, "merge -o x.npy", "IN is missing")
}
