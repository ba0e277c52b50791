package mapfile

import (
	"os"
	"testing"
)

func TestAFileThatIsCutEndsNoProcess(t *testing.T) {
	f, err := os.CreateTemp("/dev/shm", "photonflow-test-")
	if err != nil {
		t.Skip(err)
	}
	defer os.Remove(f.Name())
	defer f.Close()
	const size = 1 << 20
	if _, err := f.WriteAt([]byte{7}, size-1); err != nil {
		t.Fatal(err)
	}
	w := Map(f, 100, size-100)
	defer w.Close()
	if w.Bytes(100, 1) == nil {
		t.Skip("/dev/shm cannot be mapped")
	}
	got := make([]byte, size/2)
	read := func() { copy(got, w.Bytes(size/2, size/2)) }
	if !Try(read) || got[len(got)-1] != 7 || w.Bytes(size/2, size/2+1) != nil {
		t.Fatal("the window does not hold the file")
	}
	if err := f.Truncate(size / 4 * 3); err != nil || Try(read) {
		t.Fatalf("a read past the end succeeded, or the file was not cut: %v", err)
	}
}
