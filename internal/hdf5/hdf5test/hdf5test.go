// Package hdf5test finds libhdf5 for tests.
package hdf5test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/photonflow/photonflow/internal/hdf5"
)

// Need loads the library, also from the h5py in the checkout's .venv. Without one it skips the
// test, or fails it if PHOTONFLOW_REQUIRE_HDF5 is 1.
func Need(t testing.TB) {
	t.Helper()
	for _, up := range []string{".", "..", "../..", "../../.."} {
		folders, _ := filepath.Glob(up + "/.venv/lib/python3*/site-packages/h5py.libs")
		for _, folder := range folders {
			hdf5.LookIn(folder)
		}
	}
	if _, err := hdf5.Load(); err != nil {
		if os.Getenv("PHOTONFLOW_REQUIRE_HDF5") == "1" {
			t.Fatalf("PHOTONFLOW_REQUIRE_HDF5=1, but: %v", err)
		}
		t.Skip(err)
	}
}
