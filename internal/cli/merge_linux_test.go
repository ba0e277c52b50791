package cli

import (
	"fmt"
	"os"
	"testing"
	"time"
)

// copies returns the names of n copies of a histogram. All have one time, as on a file system that
// keeps seconds.
func (sh shell) copies(path string, n int) (names string) {
	counts, sidecar := sh.read(path), sh.read(path+".json")
	for i := range n {
		name := fmt.Sprintf("copy%d.npy", i)
		sh.write(name, counts)
		sh.write(name+".json", sidecar)
		sh.must(os.Chtimes(name, time.Time{}, time.Unix(1e9, 0)))
		names += " " + name
	}
	return names
}

func TestMergeOfManyFiles(t *testing.T) {
	sh := newShell(t)
	saveNpy(sh, "one.npy", []uint16{1}, 1, 1, 1)
	sh.ok("hist one.npy -o h.npy --bins 2 --range 0:2")
	// Each look at a file allocates, so the bytes count the work.
	work := func(n int) int {
		line := "merge --force -o sum.npy" + sh.copies("h.npy", n)
		return allocated(func() { sh.ok(line) })
	}
	if few, many := work(100), work(800); many > 12*few {
		t.Errorf("100 files take %d bytes, and 800 take %d", few, many)
	}

	cmd, stderr := sh.process("ulimit -n 40;", "merge --force -o sum.npy"+sh.copies("h.npy", 200))
	if err := cmd.Run(); err != nil || sh.values("sum.npy") != 200 {
		t.Errorf("with 40 descriptors: %v\n%.300s", err, stderr)
	}
	sh.must(os.Link("copy7.npy", "again.npy"))
	sh.fails(exitUsage, "merge -o x.npy copy7.npy copy8.npy again.npy",
		"copy7.npy and again.npy are the same file")
}
