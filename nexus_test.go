package photonflow_test

import (
	"path/filepath"
	"testing"

	"github.com/photonflow/photonflow"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/hdf5"
	"github.com/photonflow/photonflow/internal/hdf5/hdf5test"
)

func TestResultsFileHasWhatFindReturns(t *testing.T) {
	hdf5test.Need(t)
	dir := t.TempDir()
	dark, _, data := writeLitRuns(dir)
	opt := photonflow.Options{Dark: photonflow.Path(dark), Device: device.CPU()}
	opt.Results = filepath.Join(dir, "r.h5")
	found := must(photonflow.Find(t.Context(), photonflow.Path(data), opt))
	returned := map[string][]uint64{"hitmap": found.HitMap, "spectrum": found.Spectrum.Counts}
	for name, want := range returned {
		stored := must(hdf5.ReadArray(opt.Results, "/entry/"+name+"/data"))
		same(t, name, must(frame.Data[uint64](stored)), want)
	}
}
