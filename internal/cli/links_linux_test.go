package cli

import (
	"os"
	"strings"
	"testing"
	"time"
)

func (sh shell) link(target, name string) {
	_ = os.Remove(name)
	sh.must(os.Symlink(target, name))
}

func TestNoLinkLeadsAnOutputToAnInput(t *testing.T) {
	sh := newShell(t)
	// The runs' files have other names too, which do not say that they are raw.
	for _, run := range []string{"data", "dark"} {
		sh.must(os.Rename(run+"_d0_f0_0.raw", run+".bin"))
		sh.link(run+".bin", run+"_d0_f0_0.raw")
	}
	sh.write("other.raw", nil)
	sh.write("data_master_0", nil)
	for _, c := range []struct{ target, name, line string }{
		{"data.bin", "o.clust", findRaw + "-o o.clust"},
		{"dark.bin", "o.clust", findRaw + "-o o.clust"},
		{"data.bin", "o.clust.json", findRaw + "-o o.clust"},
		{"data_master_0", "p.clust", findRaw + "-o p.clust"}, // its sidecar would be the master
		{"data.bin", "o.npy", "hist data_master_0.json --bins 2 -o o.npy"},
		{"dark.bin", "o.npz", "pedestal dark_master_0.json -o o.npz"},
		{"data.bin", "o.npy", "convert data_master_0.json o.npy"},
		{"data_master_0.json", "o.npy", "convert data_d0_f0_0.raw o.npy"},
		{"data.bin", "o.npz",
			"calibrate data_master_0.json --dark dark_master_0.json --line Cu -o o.npz"},
		{"dark.bin", "o.npz", "eta data_master_0.json --dark dark_master_0.json -o o.npz"},
		{"data.bin", "table.csv", "scan data_master_0.json --dark dark_master_0.json -o ."},
	} {
		sh.link(c.target, c.name)
		sh.fails(exitUsage, c.line+" --force", "would replace the input")
		sh.must(os.Remove(c.name))
	}
	sh.link("other.raw", "o.clust")
	sh.fails(exitUsage, findNpy+"-o o.clust --force", "it is a link to other.raw")
}

func TestASidecarStaysWithItsFile(t *testing.T) {
	sh := newShell(t)
	sh.must(os.Mkdir("store", 0o777))
	sh.ok(findNpy + "-o store/a.clust")
	sh.ok("hist data.npy --bins 4 --range 0:65536 -o store/h.npy")
	sh.link("store/a.clust", "a.clust")
	sh.link("a.clust", "chain.clust")
	sh.link("store/h.npy", "h.npy")
	sh.write("h.npy.json", sh.read("store/h.npy.json"))

	for _, c := range [][2]string{
		{"a.clust", "float32"}, {"store/a.clust", "int32"}, {"chain.clust", "float32"},
	} {
		sh.ok(findNpy + "--force -o " + c[0] + " --dtype " + c[1])
		for name := range strings.FieldsSeq("a.clust chain.clust store/a.clust") {
			sh.has(sh.json("info "+name), "dtype", c[1], "sidecar.dtype", c[1])
		}
		sh.same(c[0]+".json", "store/a.clust.json")
	}
	sh.ok("hist data.npy --bins 4 --range -5:65536 -o h.npy --force")
	sh.has(sh.sidecar("store/h.npy"), "axis.lo", -5)
	sh.same("h.npy.json", "store/h.npy.json")
	sh.link("h.npy", "bare.npy")
	sh.has(sh.json("merge -o sum.npy bare.npy"), "histogram.axis.lo", -5)

	// A sidecar's own link is not followed to another file's.
	sh.link("store/a.clust.json", "b.clust.json")
	sh.ok(findNpy + "--force -o b.clust")
	sh.has(sh.json("info store/a.clust"), "dtype", "float32")

	// Of two sidecars the later holds.
	sh.link("store/a.clust", "two.clust")
	sh.write("two.clust.json", sh.read("b.clust.json"))
	for hours, dtype := range map[time.Duration]string{-1: "float32", 1: "int32"} {
		sh.must(os.Chtimes("two.clust.json", time.Time{}, time.Now().Add(hours*time.Hour)))
		sh.has(sh.json("info two.clust"), "dtype", dtype)
	}
	if left := sh.list("*.partial") + sh.list("store/*.partial"); left != "" {
		t.Errorf("it left %s", left)
	}
}
