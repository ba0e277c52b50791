package ring

import (
	"bytes"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/gputest"
)

func TestNameIsPrivateAndRestored(t *testing.T) {
	each(t, func(r *rig) {
		path := "/dev/shm/" + r.spec.Name
		abandoned := stockHeader(V05, 64, 7)
		abandoned[offsets[V05].flag] = 1
		check(r, os.WriteFile(path, abandoned, 0o644))
		e := r.exporter(Policy{})
		for _, name := range segmentsOf(r.spec.Name) {
			if mode := must(os.Stat("/dev/shm/" + name)).Mode(); mode != 0o600 {
				r.Errorf("%s has the mode %v", name, mode)
			}
		}
		early := r.importer()
		check(r, os.Remove(path))
		wantErr(r, errOf(NewExporter(r.dev, r.spec, Policy{})), ErrNameTaken)
		eventually(r, "the name is back", func() bool { return errOf(os.Stat(path)) == nil })
		check(r, r.export(e, 1))
		r.take(early, 1, 0)
		r.take(r.importer(), 1, 0)
		rings := slices.DeleteFunc(must(List()), func(i Info) bool { return !strings.HasPrefix(i.Name, r.spec.Name) })
		if len(rings) != 1 || rings[0].Session != 8 || rings[0].Frames != 1 || rings[0].PID != os.Getpid() {
			r.Errorf("listed %+v", rings)
		}
	})
}

func TestForeignSegmentIsLeftAlone(t *testing.T) {
	r := newRig(t, cpu)
	path := "/dev/shm/" + r.spec.Name
	for _, data := range [][]byte{[]byte("ab"), bytes.Repeat([]byte("x"), 433), []byte("\x00\x00\x00\x00counter"), make([]byte, 4096), make([]byte, 1<<16)} {
		check(t, os.WriteFile(path, data, 0o640))
		mode := must(os.Stat(path)).Mode()
		if _, err := NewExporter(cpu, r.spec, Policy{}); err == nil || !strings.Contains(err.Error(), "not a ring") {
			t.Fatalf("%d bytes: got the error %v", len(data), err)
		}
		if !bytes.Equal(must(os.ReadFile(path)), data) || must(os.Stat(path)).Mode() != mode || len(segmentsOf(r.spec.Name)) != 1 {
			t.Errorf("%d bytes: the segment was changed", len(data))
		}
	}
	check(t, os.Remove(path), os.Mkdir(path, 0o700))
	defer os.Remove(path)
	if _, err := NewExporter(cpu, r.spec, Policy{}); err == nil || !strings.Contains(err.Error(), "directory") {
		t.Errorf("got the error %v", err)
	}
}

func TestNothingLeaks(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		r := newRig(t, dev)
		cycle := func() {
			e := r.exporter(Policy{})
			in := r.importer()
			wantErr(t, errOf(NewExporter(dev, r.spec, Policy{})), ErrNameTaken)
			check(t, errOf(Describe(r.spec.Name)), r.export(e, 1))
			f := r.view(in, 1, 0)
			check(t, r.export(e, 1))
			copied, _, err := in.NextOnHost(ctx, patience)
			check(t, err, e.Close(), f.ReleaseAfter(r.stream), in.Close(), copied.Release(nil))
		}
		unmapped := func() bool { return !bytes.Contains(must(os.ReadFile("/proc/self/maps")), []byte(r.spec.Name)) }
		descriptors := func() int { return len(must(os.ReadDir("/proc/self/fd"))) }
		cycle() // the driver keeps some of its own
		eventually(t, "the segments are unmapped", unmapped)
		files, goroutines := descriptors(), runtime.NumGoroutine()
		for range 4 {
			cycle()
		}
		eventually(t, "the segments are unmapped", unmapped)
		eventually(t, "the descriptors are closed", func() bool { return descriptors() <= files })
		eventually(t, "the goroutines have ended", func() bool { return runtime.NumGoroutine() <= goroutines })
	})
}
