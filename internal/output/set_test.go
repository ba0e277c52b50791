package output

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// No signal can be aimed between two renames, so the second is made to fail.
func TestNewCountsNeverHaveAnOldSidecar(t *testing.T) {
	t.Chdir(t.TempDir())
	names := []string{"h.npy", "h.npy.json", "later.npy", "later.npy.json"}
	var errs []error
	for _, name := range names {
		errs = append(errs, os.WriteFile(name, []byte("old"), 0o666))
	}
	set := Set{Force: true}
	errs = append(errs, set.Add(names, func(w io.Writer, _ string) error {
		_, err := io.WriteString(w, "new")
		return err
	}), set.Fill(), os.Remove("h.npy.json.partial"))
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	_, err := set.Commit()
	set.Abort()
	left, _ := filepath.Glob("*")
	counts, _ := os.ReadFile("h.npy")
	if err == nil || !slices.Equal(left, []string{"h.npy", "later.npy", "later.npy.json"}) || string(counts) != "new" {
		t.Errorf("%v, and it left %s", err, left)
	}
}
