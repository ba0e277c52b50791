package capi_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/cluster"
)

// A frame is large enough for the finder and the histogram to share it out among their workers.
const (
	rows, cols = 64, 96
	pixels     = rows * cols
	level      = 1000
)

// darkFrames are level+4 and level−4 in turn, so an even number of them has a mean of level and a noise of 4.
func darkFrames(n int) pyArray {
	values := make([]uint16, n*pixels)
	for i := range values {
		values[i] = uint16(level + 4 - 8*(i/pixels%2))
	}
	return input(values, n, rows, cols)
}

// photonOf returns the place and the ADU of the one photon in the frame with that number.
func photonOf(number int) (x, y, adu int) { return 1 + number%90, 1 + number%61, 100 + number }

// litValues are frames at level, with a photon each.
func litValues(first, n int) []uint16 {
	values := slices.Repeat([]uint16{level}, n*pixels)
	for i := range n {
		x, y, adu := photonOf(first + i)
		values[i*pixels+y*cols+x] += uint16(adu)
	}
	return values
}

func litFrames(first, n int) pyArray { return input(litValues(first, n), n, rows, cols) }

// recordsOf returns the 3×3 int32 clusters of litFrames.
func recordsOf(first, n int) (records []byte) {
	for i := range n {
		x, y, adu := photonOf(first + i)
		records, _ = binary.Append(records, binary.LittleEndian, struct {
			X, Y   uint16
			Values [9]int32
		}{uint16(x), uint16(y), [9]int32{4: int32(adu)}})
	}
	return records
}

// newFinder returns a trained finder that does not track, so that the order of its frames does not matter.
func (py *python) newFinder() pyHandle {
	settings := args{"device": "cpu", "rows": rows, "cols": cols, "nsigma": 5, "epoch": -1, "threads": 3, "inflight": 8}
	f := call[struct{ Finder pyHandle }](py, "finder.new", settings).Finder
	py.do("finder.train", args{"finder": f, "frames": darkFrames(20)})
	return f
}

type pyBatch struct {
	Records pyHandle
	Counts  []int
	First   int
	Last    bool
}

// checkBatch compares a batch with the photons of its frames, through both ways to its records, and releases it.
func (py *python) checkBatch(b pyBatch, first, n int) {
	defer b.Records.release()
	want := recordsOf(first, n)
	if b.First != first || !slices.Equal(b.Counts, slices.Repeat([]int{1}, n)) {
		py.Fatalf("the batch from frame %d begins at %d, and has the counts %v", first, b.First, b.Counts)
	}
	copied := make([]byte, len(want))
	py.do("finder.copy_records", args{"records": b.Records, "into": output(copied, len(copied))})
	viewed := take[uint8](call[goArray](py, "finder.records", args{"records": b.Records}))
	if !bytes.Equal(copied, want) || !bytes.Equal(viewed, want) {
		py.Errorf("the records of the frames from %d on are wrong", first)
	}
}

// submitAndCollect searches frames as one batch.
func (py *python) submitAndCollect(f pyHandle, first, n int) error {
	token, err := try[pyHandle](py, "finder.submit", args{"finder": f, "frames": litFrames(first, n), "first": first})
	if err != nil {
		return err
	}
	defer token.release()
	b, err := try[pyBatch](py, "finder.collect", args{"finder": f, "token": token, "first": first})
	if err == nil {
		py.checkBatch(b, first, n)
	}
	return err
}

func (py *python) newFeed(f pyHandle, first, n, chunk int) pyHandle {
	given := args{"finder": f, "frames": litFrames(first, n), "first": first, "chunk": chunk}
	return call[pyHandle](py, "finder.feed", given)
}

func TestThreadsShareAFinder(t *testing.T) {
	py := newPython(t)
	f := py.newFinder()
	defer f.release()
	const threads, each, chunk = 6, 48, 16
	py.threads(threads, func(thread int) {
		first := thread * each
		switch thread % 3 {
		case 0:
			feed := py.newFeed(f, first, each, chunk)
			defer feed.release()
			for at := first; at < first+each; at += chunk {
				b := call[pyBatch](py, "finder.step", args{"feed": feed})
				if b.Last != (at+chunk == first+each) {
					t.Errorf("the chunk from frame %d is the last: %v", at, b.Last)
				}
				py.checkBatch(b, at, chunk)
			}
		case 1:
			for at := first; at < first+each; at += chunk {
				py.must(py.submitAndCollect(f, at, chunk))
			}
		case 2:
			for i := range 4 {
				py.do("finder.set_n_sigma", args{"finder": f, "nsigma": 4 + i})
				py.do("finder.stats", args{"finder": f})
				mean := take[float64](call[goArray](py, "finder.pedestal", args{"finder": f, "tracked": i%2 == 0}))
				noise := take[float64](call[goArray](py, "finder.pedestal", args{"finder": f, "noise": true}))
				if !allAre(mean, pixels, level) || !allAre(noise, pixels, 4) {
					t.Errorf("the pedestal begins with %v, and its noise with %v", mean[0], noise[0])
				}
			}
		}
	})
	type counts struct{ Frames, Clusters int }
	got := call[struct{ Stats counts }](py, "finder.stats", args{"finder": f}).Stats
	if got != (counts{4 * each, 4 * each}) {
		t.Errorf("the finder has counted %+v", got)
	}
}

func allAre[T comparable](values []T, n int, want T) bool {
	return slices.Equal(values, slices.Repeat([]T{want}, n))
}

func TestFinderIsReleasedDuringUse(t *testing.T) {
	py := newPython(t)
	for range 5 {
		f := py.newFinder()
		py.untilReleased(f.release, func() error {
			err := py.submitAndCollect(f, 7, 4)
			if err != nil && strings.Contains(err.Error(), cluster.ErrStaleTicket.Error()) {
				return fmt.Errorf("the finder was closed between the two calls: %w", err)
			}
			return err
		})
	}
}

func TestFeedIsReleasedDuringUse(t *testing.T) {
	py := newPython(t)
	f := py.newFinder()
	defer f.release()
	for range 5 {
		feed := py.newFeed(f, 0, 60, 2)
		py.untilReleased(feed.release, func() error {
			b, err := try[*pyBatch](py, "finder.step", args{"feed": feed})
			if b != nil {
				py.checkBatch(*b, b.First, 2)
			}
			return err
		})
	}
}

func TestRecordsOutliveTheirFinder(t *testing.T) {
	py := newPython(t)
	f := py.newFinder()
	feed := py.newFeed(f, 0, 30, 30)
	b := call[pyBatch](py, "finder.step", args{"feed": feed})
	py.threads(2, func(thread int) { []pyHandle{f, feed}[thread].release() })

	want := recordsOf(0, 30)
	py.untilReleased(b.Records.release, func() error {
		a, err := try[goArray](py, "finder.records", args{"records": b.Records})
		if err == nil && !bytes.Equal(take[uint8](a), want) {
			t.Error("the records have changed")
		}
		return err
	})
}

// An abandoned ticket must give its place in the finder back, and its frames back to Python.
func TestTicketsAreReleasedUncollected(t *testing.T) {
	py := newPython(t)
	f := py.newFinder()
	defer f.release()
	py.threads(4, func(int) {
		for range 10 {
			call[pyHandle](py, "finder.submit", args{"finder": f, "frames": litFrames(0, 2)}).release()
		}
	})
	py.must(py.submitAndCollect(f, 3, 5))
	if py.lent() != 0 {
		t.Errorf("the finder still has %d loans", py.lent())
	}
}

func TestThreadsSumClusters(t *testing.T) {
	py := newPython(t)
	const n = 20000 // several jobs
	records := recordsOf(0, n)
	py.threads(3, func(int) {
		given := args{"size": 3, "dtype": "int32", "records": input(records, len(records))}
		sums := take[float64](call[goArray](py, "clusters.sum", given))
		for i := range n {
			if _, _, adu := photonOf(i); sums[i] != float64(adu) {
				py.Fatalf("cluster %d has the sum %v", i, sums[i])
			}
		}
	})
}
