package wire

import (
	"errors"
	"path/filepath"
	"syscall"
	"testing"
)

func TestAFIFOIsNotOpened(t *testing.T) {
	path := t.TempDir()
	if err := syscall.Mkfifo(filepath.Join(path, "fifo"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := decode(newCodec(t, Options{}), openDir(t, path, DirOptions{}), wrap("[0]", "uint8", "binref", `"fifo"`), 0)
	if typeOf(err) != "array_decode_error" {
		t.Error(err)
	}
}

// A file cut short gives the same signal as a full tmpfs.
func TestAMissingPageIsAnError(t *testing.T) {
	f := must(openDir(t, memoryDir(t), DirOptions{}).create("", true))
	defer f.discard()
	if must(f.append(noise(large))); f.mapped == nil {
		t.Skip("needs tmpfs")
	}
	f.end, _ = 0, f.file.Truncate(0)
	if _, err := f.append(noise(large)); !errors.Is(err, errNoSpace) {
		t.Error(err)
	}
}
