package histogram

import (
	"strings"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

func TestPanicOfAWorkerBreaksTheHistogram(t *testing.T) {
	const rows, cols = 64, 64 // enough for four workers
	opt := Options{Bins: 4, Range: [2]float64{0, 4}, DType: frame.Uint16, Threads: 4, Batch: 8}
	h, err := New(device.CPU(), rows, cols, opt)
	if err != nil {
		t.Fatal(err)
	}
	engine := h.engine.(probedEngine).engine.(*cpuEngine)
	sound := engine.kernels.gather
	engine.kernels.gather = func(_, _ []byte, _ int) { panic("boom") }
	one, _ := frame.Of(make([]uint16, rows*cols), rows, cols)
	if err := h.Fill(one); err != nil {
		t.Fatal(err)
	}
	flushErr := h.Flush()
	engine.kernels.gather = sound

	// Each of these takes the mutex, and would otherwise go on with counts that lack the frame.
	_, sumErr := h.Sum()
	for call, err := range map[string]error{"Flush": flushErr, "Sum": sumErr, "Fill": h.Fill(one)} {
		if err == nil || !strings.Contains(err.Error(), "close this histogram: internal error: boom\n") {
			t.Errorf("%s returned %v", call, err)
		}
	}
	if err := h.Close(); err != nil {
		t.Error(err)
	}
}
