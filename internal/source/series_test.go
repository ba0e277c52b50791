package source

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/ring"
)

func TestNoRingSessionIsChargedWithTheFramesOfAnother(t *testing.T) {
	spec := ring.Spec{Name: fmt.Sprint("photonflow-test-early-", os.Getpid()), Height: 2, Width: 3, DType: frame.Uint16, Stack: 50}
	stack, err := frame.StackOf(make([]uint16, 50*2*3), 2, 3, 0)
	if err != nil {
		t.Fatal(err)
	}
	var seen [2]ring.Info
	for i, slots := range []int{2, 0} {
		exporter, err := ring.NewExporter(device.CPU(), spec, ring.Policy{})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(exporter.Abort)
		for range slots {
			err = errors.Join(err, exporter.Export(t.Context(), stack.Array, nil, ring.Meta{}))
		}
		var described error
		seen[i], described = ring.Describe(spec.Name)
		if err := errors.Join(err, described, exporter.Close()); err != nil {
			t.Fatal(err)
		}
	}
	if n := earlyFrames(seen[0], seen[0]); n != 50 {
		t.Errorf("%d frames are missing from a session that had overwritten 50", n)
	}
	if n := earlyFrames(seen[0], seen[1]); n != 0 {
		t.Errorf("%d frames are missing from a session that had none", n)
	}
}
