package cluster

import (
	"io"
	"os"
	"slices"
	"sync/atomic"

	"github.com/photonflow/photonflow/internal/mapfile"
	"github.com/photonflow/photonflow/internal/parallel"
)

// A mappedWriter appends to a file in memory from several threads. System calls would take turns.
type mappedWriter struct {
	window mapfile.Window
	joined []byte // for the thread that makes system calls
	used   bool   // for any batch of the file
	small  bool   // the first batch got no huge page, so no other asks
}

const (
	// Beyond these many threads, the kernel's locks leave no gain.
	fewestWriters, mostWriters = 4, 8
	leastMappedBytes           = 4 << 20
	windowBytes                = 128 << 20
	pieceOfFile                = 512 << 10
)

// unfinished, in the last byte of a frame's header, makes it claim more records than follow. Readers
// of a partial file stop there, so a batch that was only begun when its writer died is never read.
const unfinished = 0x20

// write appends parts, of which the first is a frame's header, and reports whether it did. If not,
// the file is as it was, unless there is an error.
func (w *mappedWriter) write(f *os.File, offset int64, parts [][]byte, threads int) (done bool, err error) {
	if threads < fewestWriters {
		return false, nil
	}
	starts := make([]int, len(parts)+1)
	for i, part := range parts {
		starts[i+1] = starts[i] + len(part)
	}
	total := starts[len(parts)]
	if total < leastMappedBytes || total >= unfinished<<24 {
		return false, nil
	}
	if w.window.Bytes(offset, total) == nil {
		w.window.Close()
		w.window = mapfile.Map(f, offset, max(total, windowBytes))
	}
	room := w.window.Bytes(offset, total)
	if room == nil {
		return false, nil
	}

	header := slices.Clone(parts[0])
	header[frameHeaderSize-1] |= unfinished
	if _, err := f.WriteAt(header, offset); err != nil || f.Truncate(offset+int64(total)) != nil {
		return false, f.Truncate(offset)
	}
	threads = min(threads, mostWriters)
	huge := !w.small && w.makeHuge(offset, total, threads)
	if !w.used {
		w.used, w.small = true, !huge
	}
	if !w.fill(f, offset, room, parts, starts, threads, huge) {
		return false, f.Truncate(offset)
	}
	if _, err := f.WriteAt(parts[0], offset); err != nil {
		return false, err
	}
	_, err = f.Seek(0, io.SeekEnd)
	return true, err
}

// makeHuge asks for the huge pages that begin within n bytes from offset, and reports whether it got
// any. The system's work for each small page would take longer than the copy.
func (w *mappedWriter) makeHuge(offset int64, n, threads int) bool {
	const page = mapfile.HugePage
	first, end := (offset+page-1)/page, (offset+int64(n)+page-1)/page
	var got atomic.Bool
	parallel.For(threads, int(end-first), func(_, i int) {
		if w.window.MakeHuge((first + int64(i)) * page) {
			got.Store(true)
		}
	})
	return got.Load()
}

// trim frees the part of the last huge page that lies past the file's end.
func (w *mappedWriter) trim(f *os.File) {
	if !w.used {
		return
	}
	if info, err := f.Stat(); err == nil {
		_ = f.Truncate(info.Size()) // a failure costs only that memory
	}
}

// fill writes all but the first header. With small pages one thread uses system calls, which wait
// for other locks than page faults do.
func (w *mappedWriter) fill(f *os.File, offset int64, room []byte, parts [][]byte, starts []int,
	threads int, huge bool,
) bool {
	// Threads that work far apart do not share a page table.
	lane := (len(room) + threads*pieceOfFile - 1) / (threads * pieceOfFile)
	var failed atomic.Bool
	parallel.For(threads, threads*lane, func(worker, job int) {
		piece := job%threads*lane + job/threads
		from, to := max(piece*pieceOfFile, frameHeaderSize), min((piece+1)*pieceOfFile, len(room))
		if from >= to || failed.Load() {
			return
		}
		if worker > 0 || huge {
			if !mapfile.Try(func() { copyParts(room[from:to], parts, starts, from) }) {
				failed.Store(true)
			}
			return
		}
		w.joined = slices.Grow(w.joined[:0], pieceOfFile)[:to-from]
		copyParts(w.joined, parts, starts, from)
		if _, err := f.WriteAt(w.joined, offset+int64(from)); err != nil {
			failed.Store(true)
		}
	})
	return !failed.Load()
}

// copyParts fills dst from the parts, as if they were one slice, from an offset in that on.
func copyParts(dst []byte, parts [][]byte, starts []int, from int) {
	i, exact := slices.BinarySearch(starts, from)
	if !exact {
		i--
	}
	for skip := from - starts[i]; len(dst) > 0; i, skip = i+1, 0 {
		dst = dst[copy(dst, parts[i][skip:]):]
	}
}
