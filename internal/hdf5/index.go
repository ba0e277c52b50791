package hdf5

import (
	"os"
	"slices"
	"sync"

	"github.com/ebitengine/purego"
)

// H5Dread_chunk copies a chunk under the lock, which limits how many cores can be kept busy. Where
// the library can list the chunks' places in one pass, the threads read them from the file.

var h5DchunkIter = declareOptional("H5Dchunk_iter") // not in 1.10.8

const (
	minIndexedBytes = 32 << 10 // of a chunk; a smaller one is copied in no time
	maxIndexed      = 1 << 20  // chunks, whose index then takes 16 MiB
)

// chunkPlace is where a chunk is in its file. One that was never written has size 0.
type chunkPlace struct {
	offset        int64
	size, skipped uint32
}

// chunkIndex has a place for each frame, or none if the library must read the chunks.
type chunkIndex struct {
	once   sync.Once
	places []chunkPlace
}

// place returns where the chunk of a frame is, and reports false if that is not known.
func (d *Dataset) place(frame int) (chunkPlace, bool) {
	index := &d.storage.index
	index.once.Do(d.loadIndex)
	if index.places == nil {
		return chunkPlace{}, false
	}
	return index.places[frame], true
}

// loadIndex takes only chunks of one frame, in a file with no user block. Versions of the library
// differ in the coordinates and the addresses that they give for others.
func (d *Dataset) loadIndex() {
	s := &d.storage
	if h5DchunkIter.addr == 0 || len(d.Shape) != 3 || d.Shape[0] > maxIndexed ||
		s.chunkBytes < minIndexedBytes || !slices.Equal(s.chunk, []int{1, d.Shape[1], d.Shape[2]}) {
		return
	}
	file, err := os.Open(d.file)
	if err != nil {
		return
	}
	var start [4]byte
	places, sound := make([]chunkPlace, d.Shape[0]), false
	if _, err = file.ReadAt(start[:], 0); err == nil && string(start[:]) == Magic {
		err = locked(func(c *calls) {
			indexed.places, indexed.sound = places, true
			c.do(h5DchunkIter, d.id, defaults, noteChunk(), 0)
			indexed.places, sound = nil, indexed.sound
		})
	}
	if err != nil || !sound {
		file.Close()
		return
	}
	s.index.places, s.file = places, file
}

// indexed is what H5Dchunk_iter fills. It is guarded by mu.
var indexed struct {
	places []chunkPlace
	sound  bool
}

var noteChunk = sync.OnceValue(func() uintptr {
	return purego.NewCallback(func(coordinates, skipped, address, size, _ uintptr) uintptr {
		at := *(*[3]int)(pointer(coordinates))
		if at[0] < 0 || at[0] >= len(indexed.places) || at[1] != 0 || at[2] != 0 {
			indexed.sound = false
		} else {
			indexed.places[at[0]] = chunkPlace{int64(address), uint32(size), uint32(skipped)}
		}
		return 0
	})
})
