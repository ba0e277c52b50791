package cli

import (
	"os"
	"testing"
)

func TestScanOrderDoesNotDependOnSpelling(t *testing.T) {
	b := newBeamtime(newShell(t))
	whole, err := os.Getwd()
	b.must(err)
	second, last := "./beam/run_master_2.json", whole+"/beam/run_master_10.json"
	r := b.json("scan " + last + " " + second + " " + b.runs[0] + " -o out" + beamDark)
	b.wantEach(r, "run", b.runs[0], second, last)
}
