package live

import (
	"os"
	"path/filepath"
	"testing"
)

func TestWhatIsLeft(t *testing.T) {
	// Frames of 1, 0 and 2 records of 2 bytes, which end at the bytes 10, 18 and 30.
	whole := []byte("0000\x01\x00\x00\x00aa" + "1111\x00\x00\x00\x00" + "2222\x02\x00\x00\x00bbcc")
	for _, c := range []struct {
		name        string
		size        int
		known, want Failure
	}{
		{"a.clust.partial", 29, Failure{Frames: 1, Clusters: 1}, Failure{Frames: 2, Clusters: 1}},
		{"a.clust.partial", 17, Failure{}, Failure{Frames: 1, Clusters: 1}},
		{"a.clust.partial", 18, Failure{Frames: 3, Clusters: 3}, Failure{Frames: 2, Clusters: 1}},
		{"a.clust", 30, Failure{Frames: 3, Clusters: 3}, Failure{Frames: 3, Clusters: 3}},
		{"moved", 30, Failure{Frames: 3, Clusters: 3}, Failure{}},
	} {
		folder := t.TempDir()
		path := filepath.Join(folder, c.name)
		if err := os.WriteFile(path, whole[:c.size], 0o666); err != nil {
			t.Fatal(err)
		}
		if c.want.Frames > 0 {
			c.want.File = path
		}
		if got := whatIsLeft(filepath.Join(folder, "a.clust"), c.known, 2); got != c.want {
			t.Errorf("%d bytes in %s: %+v, want %+v", c.size, c.name, got, c.want)
		}
	}
}
