package cli

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/photonflow/photonflow/internal/raw"
)

func TestScanOrderDoesNotDependOnSpelling(t *testing.T) {
	b := newBeamtime(newShell(t))
	whole, err := os.Getwd()
	b.must(err)
	second, last := "./beam/run_master_2.json", whole+"/beam/run_master_10.json"
	r := b.json("scan " + last + " " + second + " " + b.runs[0] + " -o out" + beamDark)
	b.wantEach(r, "run", b.runs[0], second, last)
}

// saveDatSeries writes the frames of a .npy file as NAME_000000.dat and so on, with 50 frames in each.
func (sh shell) saveDatSeries(from, name string) {
	number := uint64(0)
	for part := range slices.Chunk(loadNpy[uint16](sh, from), 50*testPixels) {
		path := fmt.Sprintf("%s_%06d.dat", name, number/50)
		var records []byte
		for pixels := range slices.Chunk(part, testPixels) {
			records = binary.LittleEndian.AppendUint64(records, number)
			records = binary.LittleEndian.AppendUint64(records, 0) // the bunch id
			records = append(records, raw.Bytes(pixels)...)
			number++
		}
		sh.write(path, records)
	}
}

func TestScanTakesTheFilesOfOneRunOnce(t *testing.T) {
	sh := newShell(t)
	sh.saveDatSeries("dark.npy", "dark")
	sh.saveDatSeries("data.npy", "run")
	r := sh.json("scan " + sh.list("*.dat") + " -o out --shape 40x48 --dark dark_000000.dat")
	sh.wantEach(r, "run", "run_000000.dat")
	sh.has(r, "frames", 150)

	// A run has no master until its receiver ends it.
	records := sh.read("data_d0_f0_0.raw")
	sh.write("open_d0_f0_0.raw", records[:len(records)/2])
	sh.write("open_d0_f1_0.raw", records[len(records)/2:])
	r = sh.json("scan "+sh.list("open_*")+" -o out --shape 40x48 --dark dark.npy", "...")
	sh.has(r, "frames", 150)
}

func TestScanReplacesNoInput(t *testing.T) {
	b := newBeamtime(newShell(t))
	reached := filesOf(b.json(scanBeam+" --carry-pedestal"), "pedestal.npz")[1]
	pedestal := b.read(reached)
	line := "scan " + b.runs[0] + " " + b.runs[1] + " -o out --carry-pedestal --epoch 10 --pedestal " + reached
	b.fails(exitUsage, line, "would replace the input "+reached)
	if !bytes.Equal(b.read(reached), pedestal) || b.list("out/table.csv") == "" {
		t.Error("the folder has changed")
	}

	b.must(os.Rename("data.npy", "hitmap.npy"))
	b.fails(exitUsage, "scan hitmap.npy -o . --force --dark dark.npy", "would replace the input hitmap.npy")
}

func TestScanKeepsTheAxisOfItsFinishedRuns(t *testing.T) {
	sh := newShell(t)
	sh.saveFrames("board.npy", darkBoard.frames(200))
	sh.saveFrames("a2.npy", darkBoard.frames(100))
	sh.saveFrames("a3.npy", darkBoard.frames(20))
	const rest = " -o out --dark board.npy --epoch 0 --hist-bins 16 --batch 10"
	sh.ok("scan a2.npy" + rest)

	// This run chooses another axis from its first frames, and then fails.
	sh.saveBrokenRun("a1.npy", checkerboard{level: 1000, swing: 6}.frames(1000))
	r, _ := sh.failingScan("scan a1.npy a2.npy a3.npy" + rest)
	sh.wantEach(r, "skipped", false, true, false)
	sh.wantCounts("out/hist.npy", 16, map[int]int{2: 60, 10: 60})
}

func TestScanNamesOnlyItsOwnFlags(t *testing.T) {
	sh := newShell(t)
	sh.fails(exitUsage, "scan data.npy -o out --dark dark.npy --hist-range 0:100", "--hist-range needs --hist-bins")
}
