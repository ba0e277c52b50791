package capi_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/photonflow/photonflow/internal/capi"
	"github.com/photonflow/photonflow/ring"
)

// newLink returns both ends of a ring in host memory.
func (py *python) newLink(lossless bool) (exporter, importer pyHandle) {
	name := fmt.Sprintf("capitest_%016x", rand.Uint64())
	spec := args{"name": name, "height": rows, "width": cols, "dtype": "uint16", "slots": 3}
	exporter = call[pyHandle](py, "link.open_exporter", args{"device": "cpu", "spec": spec, "lossless": lossless})
	importer = call[pyHandle](py, "link.open_importer", args{"device": "cpu", "name": name, "mustexist": true})
	py.Cleanup(exporter.release)
	py.Cleanup(importer.release)
	return exporter, importer
}

func exportArgs(exporter pyHandle, number int) args {
	return args{"exporter": exporter, "frames": litFrames(number, 1), "meta": args{"numbers": []int{number}}}
}

// exportByAddress takes the path without JSON and, as Python does, the operation if that has done nothing.
func (py *python) exportByAddress(exporter pyHandle, number int, memory []uint16) {
	copy(memory, litValues(number, 1))
	frames := capi.RawFrames{Address: addressOf(memory), Size: 2 * pixels, First: int64(number)}
	const published = 0
	if capi.Export(exporter.ID, frames) != published {
		py.do("link.export_raw", args{"exporter": exporter, "raw": frames})
	}
	runtime.KeepAlive(memory)
}

type pyDelivery struct {
	Outcome string
	Lost    bool
	Meta    ring.Meta
	Copy    *goArray
}

// receive waits for a copy of the next frame, and checks it against its number.
func (py *python) receive(importer pyHandle) (pyDelivery, error) {
	d, err := try[pyDelivery](py, "link.next", args{"importer": importer, "copy": true})
	if d.Copy != nil && !slices.Equal(take[uint16](*d.Copy), litValues(int(d.Meta.Numbers[0]), 1)) {
		py.Errorf("frame %d is wrong", d.Meta.Numbers[0])
	}
	return d, err
}

func TestThreadsShareALink(t *testing.T) {
	py := newPython(t)
	exporter, importer := py.newLink(true)
	py.do("link.wait_for_importers", args{"exporter": exporter, "count": 1})
	const writers, readers, each = 4, 2, 20
	var received [writers * each]atomic.Int32
	memory := make([]uint16, writers*pixels) // a frame for each writer

	py.threads(writers+readers, func(thread int) {
		if thread >= writers {
			for range len(received) / readers {
				d, err := py.receive(importer)
				py.must(err)
				received[d.Meta.Numbers[0]].Add(1)
				py.do("link.importer_stats", args{"importer": importer})
				py.do("link.connect", args{"importer": importer})
			}
			return
		}
		for number := thread * each; number < (thread+1)*each; number++ {
			if thread%2 == 0 {
				py.do("link.export", exportArgs(exporter, number))
			} else {
				py.exportByAddress(exporter, number, memory[thread*pixels:][:pixels])
			}
			py.do("link.exporter_stats", args{"exporter": exporter})
		}
	})
	for number := range received {
		if n := received[number].Load(); n != 1 {
			t.Errorf("frame %d came %d times", number, n)
		}
	}
	py.do("link.close_exporter", args{"exporter": exporter})
	if d, err := py.receive(importer); err != nil || d.Outcome != "shutdown" || d.Lost {
		t.Errorf("after the close: %+v, %v", d, err)
	}
}

func TestViewOutlivesItsLink(t *testing.T) {
	py := newPython(t)
	exporter, importer := py.newLink(false)
	py.do("link.export", exportArgs(exporter, 9))
	py.do("link.next", args{"importer": importer})
	view := call[goArray](py, "link.view", args{"importer": importer})
	py.threads(2, func(thread int) { []pyHandle{exporter, importer}[thread].release() })
	if !slices.Equal(take[uint16](view), litValues(9, 1)) {
		t.Error("the view has changed")
	}
}

func TestLinkIsReleasedDuringUse(t *testing.T) {
	py := newPython(t)
	for range 3 {
		exporter, importer := py.newLink(false)
		py.untilReleased(importer.release, func() error {
			py.do("link.export", exportArgs(exporter, 5))
			// The importer holds the slot of a view until its next call, which may be another thread's.
			if _, err := try[any](py, "link.next", args{"importer": importer, "wait": time.Millisecond}); err != nil {
				return err
			}
			py.do("link.export", exportArgs(exporter, 5))
			d, err := try[pyDelivery](py, "link.next", args{"importer": importer, "copy": true, "wait": time.Millisecond})
			if d.Copy != nil && !slices.Equal(take[uint16](*d.Copy), litValues(5, 1)) {
				t.Error("a frame is wrong")
			}
			return err
		})
		py.untilReleased(exporter.release, func() error {
			_, err := try[any](py, "link.export", exportArgs(exporter, 5))
			return err
		})
	}
}

// blockedCalls begins operations that cannot end by themselves: a wait for a frame, and two for a free slot.
func (py *python) blockedCalls() (calls []pyReply, handles []pyHandle) {
	_, idle := py.newLink(true)
	full, _ := py.newLink(true)
	for number := range 3 {
		py.do("link.export", exportArgs(full, number))
	}
	calls = []pyReply{
		py.begin("link.next", args{"importer": idle}),
		py.begin("link.export", exportArgs(full, 3)),
		py.begin("link.export", exportArgs(full, 4)), // it waits for its turn
	}
	for _, r := range calls {
		if r.Pending == 0 {
			py.Fatalf("a call did not wait: %+v", r)
		}
	}
	return calls, []pyHandle{idle, full}
}

func TestCancelEndsASlowCall(t *testing.T) {
	py := newPython(t)
	calls, handles := py.blockedCalls()
	py.threads(len(calls), func(i int) {
		if r := py.await(calls[i], true); r.Kind != "canceled" {
			t.Errorf("call %d ended with %+v", i, r)
		}
	})
	if stats := call[ring.ExporterStats](py, "link.exporter_stats", args{"exporter": handles[1]}); stats.Frames != 3 {
		t.Errorf("%d frames were published", stats.Frames)
	}
}

func TestReleaseEndsASlowCall(t *testing.T) {
	py := newPython(t)
	calls, handles := py.blockedCalls()
	py.threads(len(handles), func(i int) { handles[i].release() })
	for _, r := range calls {
		py.wantReleased(py.await(r, false).err())
	}
}
