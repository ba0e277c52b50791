package input

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReadText(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "a.txt")
	for _, saved := range []string{"5µ", "\xef\xbb\xbf5µ", "\xff\xfe5\x00\xb5\x00", "\xfe\xff\x005\x00\xb5"} {
		if err := os.WriteFile(path, []byte(saved), 0o666); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadText(path, 6); err != nil || string(got) != "5µ" {
			t.Errorf("%q reads as %q, %v", saved, got, err)
		}
	}
	for path, want := range map[string]string{path: "the most is 5", dir: "not a regular file"} {
		if _, err := ReadText(path, 5); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}
