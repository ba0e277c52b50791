package cli

import (
	"slices"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/hdf5"
	"github.com/photonflow/photonflow/internal/hdf5/hdf5test"
	"github.com/photonflow/photonflow/internal/raw"
)

func TestLiveWritesEachAcquisitionsResults(t *testing.T) {
	hdf5test.Need(t)
	sh := newShell(t)
	sh.ok(findRaw + "--hitmap h.npy --device cpu")
	r := sh.newReceiver("data_master_0.json")
	const flags = " --dark dark_master_0.json -o out --acquisitions 2 --results r.h5"
	b := sh.startLive(device.CPU(), r.Address()+flags)
	r.replay("data_master_0.json", "run")
	b.await(150, 0)
	r.replay("data_master_0.json", "run")
	b.summary(0)
	for _, path := range []string{"out/acq_000001_r.h5", "out/acq_000002_r.h5"} {
		hits, err := hdf5.ReadArray(path, "/entry/hitmap/data")
		sh.must(err)
		if !slices.Equal(raw.As[uint64](hits.Bytes()), loadNpy[uint64](sh, "h.npy")) {
			t.Errorf("%s has another hit map than find makes", path)
		}
	}
}
