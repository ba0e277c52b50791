package live

import (
	"encoding/binary"
	"fmt"
	"os"

	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/page"
)

// A Failure tells what is left of an acquisition that ended in an error, such as a full disk.
type Failure struct {
	Frames   uint64 `json:"frames"`
	Clusters uint64 `json:"clusters"`
	File     string `json:"file"` // that holds them; "" if there is none

	converted bool
}

func (f *Failure) String() string {
	switch {
	case f.converted && f.File == "":
		return "1 acquisition; it left no file"
	case f.converted:
		return fmt.Sprintf("1 acquisition; %s has its %d frames", f.File, f.Frames)
	case f.File == "":
		return fmt.Sprintf("1 acquisition, after %d frames; it left no clusters", f.Frames)
	}
	return fmt.Sprintf("1 acquisition; %s has its first %d frames, with %d clusters",
		f.File, f.Frames, f.Clusters)
}

// recordFailure makes the counts of a failed acquisition those of its file.
// Before is the status at its start.
func (e *engine) recordFailure(before page.Status) {
	now := e.Status()
	f := Failure{
		Frames:    now.Frames.Processed - before.Frames.Processed,
		Clusters:  now.Clusters - before.Clusters,
		converted: e.spec.Correction != nil,
	}
	switch {
	case now.Output == "":
	case e.spec.Correction != nil:
		f = ifCommitted(now.Output, f)
	default:
		f = whatIsLeft(now.Output, f, e.spec.Search.Format().RecordSize())
	}
	e.summary.Failed = &f
	e.update(func(s *page.Status) {
		s.Frames.Processed, s.Clusters = before.Frames.Processed+f.Frames, before.Clusters+f.Clusters
	})
}

// ifCommitted is for a file of converted frames, which a failure removes unless it is complete.
func ifCommitted(path string, known Failure) Failure {
	if _, err := os.Stat(path); err != nil {
		return Failure{converted: true}
	}
	known.File = path
	return known
}

// whatIsLeft counts the whole frames of a .clust file. A write that failed may have left some of
// its own after those that are known to be written. The file may be huge, so the known ones are
// not read again.
func whatIsLeft(path string, known Failure, recordSize int) Failure {
	const headerSize = 8 // a frame's number and its count of clusters
	end := func(f Failure) int64 {
		return int64(f.Frames*headerSize + f.Clusters*uint64(recordSize))
	}

	file, err := os.Open(path + output.Suffix)
	if err != nil {
		file, err = os.Open(path) // it was another output that failed
	}
	if err != nil {
		return Failure{}
	}
	defer file.Close()
	known.File = file.Name()
	info, err := file.Stat()
	if err != nil {
		return known
	}
	if info.Size() < end(known) { // a network file system can refuse a write long after it
		known.Frames, known.Clusters = 0, 0
	}
	for {
		var header [headerSize]byte
		if _, err := file.ReadAt(header[:], end(known)); err != nil {
			return known
		}
		next := known
		next.Frames++
		next.Clusters += uint64(binary.LittleEndian.Uint32(header[4:]))
		if end(next) > info.Size() {
			return known
		}
		known = next
	}
}
