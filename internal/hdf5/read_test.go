package hdf5_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/bitshuffle"
	"github.com/photonflow/photonflow/internal/hdf5"
	"github.com/photonflow/photonflow/internal/hdf5/hdf5test"
	"github.com/photonflow/photonflow/internal/raw"
)

// eachPoint goes through a box in C order.
func eachPoint(shape, point []int, do func(point []int)) {
	if len(point) == len(shape) {
		do(point)
		return
	}
	for x := range shape[len(point)] {
		eachPoint(shape, append(point, x), do)
	}
}

// writeCounting writes the dataset /a, in which each element is its own index in C order.
func writeCounting(t rapid.TB, path string, shape, chunk []int) {
	w, err := hdf5.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	d := w.Chunked("/a", hdf5.Chunking{DType: frame.Uint32, Shape: shape, Chunk: chunk,
		Filter: bitshuffle.Filter, Parameters: bitshuffle.Parameters(4)}, nil)
	grid := make([]int, len(shape))
	for i := range grid {
		grid[i] = (shape[i] + chunk[i] - 1) / chunk[i]
	}
	var encoder bitshuffle.Encoder
	eachPoint(grid, nil, func(cell []int) {
		origin := make([]int, len(cell))
		var values []uint32
		eachPoint(chunk, nil, func(inside []int) {
			index := 0
			for i := range origin {
				origin[i] = cell[i] * chunk[i]
				index = index*shape[i] + origin[i] + inside[i]
			}
			values = append(values, uint32(index))
		})
		d.Write(origin, encoder.Append(nil, raw.Bytes(values), 4))
	})
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
}

func counts(values []uint32, first int) bool {
	for i, v := range values {
		if int(v) != first+i {
			return false
		}
	}
	return true
}

func TestAnyRankAndChunking(t *testing.T) {
	hdf5test.Need(t)
	path := filepath.Join(t.TempDir(), "a.h5")
	rapid.Check(t, func(t *rapid.T) {
		shape := rapid.SliceOfN(rapid.IntRange(1, 6), 1, 4).Draw(t, "shape")
		var chunk []int
		for _, n := range shape {
			chunk = append(chunk, rapid.IntRange(1, n).Draw(t, "chunk"))
		}
		writeCounting(t, path, shape, chunk)
		a, err := hdf5.ReadArray(path, "a")
		values, _ := frame.Data[uint32](a)
		if err != nil || !slices.Equal(a.Shape(), shape) || len(values) == 0 || !counts(values, 0) {
			t.Fatalf("got %v %v, %v", a, values, err)
		}
	})
}

func TestReadsFromSeveralGoroutines(t *testing.T) {
	hdf5test.Need(t)
	const frames, rows, cols = 12, 64, 128
	for _, chunk := range [][]int{{1, rows, cols}, {5, 20, cols}} {
		path := filepath.Join(t.TempDir(), "a.h5")
		writeCounting(t, path, []int{frames, rows, cols}, chunk)
		f, err := hdf5.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		d, err := f.Dataset("/a")
		if f.Close(); err != nil {
			t.Fatal(err)
		}
		var readers sync.WaitGroup
		for first := range frames - 1 {
			readers.Go(func() {
				got := make([]uint32, 2*rows*cols)
				if err := d.Read(raw.Bytes(got), first, 3); err != nil || !counts(got, first*rows*cols) {
					t.Errorf("chunks of %v, from frame %d: wrong values, or %v", chunk, first, err)
				}
			})
		}
		readers.Wait()
		if d.Read(make([]byte, 8*rows*cols), frames-1, 1) == nil {
			t.Error("a frame past the end was read")
		}
		d.Close()
	}
}

func TestWhatIsAbsent(t *testing.T) {
	hdf5test.Need(t)
	path := filepath.Join(t.TempDir(), "a.h5")
	if _, err := hdf5.Exists(path, "/a"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("no file: %v", err)
	}
	writeCounting(t, path, []int{3}, []int{3})
	cases := map[string]bool{"/a": true, "a": true, "/b": false, "/b/c": false, "/a/c": false}
	for name, want := range cases {
		if got, err := hdf5.Exists(path, name); got != want || err != nil {
			t.Errorf("%s: %t, %v", name, got, err)
		}
	}
	if _, err := hdf5.ReadArray(path, "/b"); !errors.Is(err, hdf5.ErrNotFound) {
		t.Errorf("no dataset: %v", err)
	}
}
