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
	opt := photonflow.Options{Dark: photonflow.Path(dark), Results: filepath.Join(dir, "r.h5"), Device: device.CPU()}
	found := must(photonflow.Find(t.Context(), photonflow.Path(data), opt))
	for name, want := range map[string][]uint64{"hitmap": found.HitMap, "spectrum": found.Spectrum.Counts} {
		same(t, name, must(frame.Data[uint64](must(hdf5.ReadArray(opt.Results, "/entry/"+name+"/data")))), want)
	}
}
