//go:build linux

package hdf5

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestTheOrderOfLibraries(t *testing.T) {
	root, _ := filepath.EvalSymlinks(t.TempDir())
	want := []string{
		"venv/lib/python3.12/site-packages/h5py.libs/libhdf5-9e18f0c6.so.320.0.0",
		"conda/lib/libhdf5.so.310.5.1", "conda/lib/libhdf5.so.8", "system/libhdf5_serial.so.103",
	}
	others := []string{"conda/lib/libhdf5_hl.so.310", "conda/lib/libhdf5.a"}
	for _, name := range append(others, want...) {
		_ = os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o777)
		if err := os.WriteFile(filepath.Join(root, name), nil, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	_ = os.Symlink("libhdf5.so.310.5.1", root+"/conda/lib/libhdf5.so")
	t.Setenv("VIRTUAL_ENV", root+"/venv")
	t.Setenv("CONDA_PREFIX", root+"/conda")
	t.Setenv("LD_LIBRARY_PATH", root+"/system")
	for named, want := range map[string][]string{
		"": want, root + "/conda": want[1:3], root + "/system": want[3:], root + "/" + want[2]: want[2:3],
	} {
		t.Setenv(pathVariable, named)
		var got []string
		for _, path := range candidates() {
			if name, ours := strings.CutPrefix(path, root+"/"); ours {
				got = append(got, name)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s=%s: got %q, want %q", pathVariable, named, got, want)
		}
	}
}
