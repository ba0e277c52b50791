package capi_test

import (
	"strings"
	"testing"
)

func TestPanicOfAnOperationIsItsError(t *testing.T) {
	py := newPython(t)
	f := py.newFinder()
	defer f.release()
	names := []string{"test.quick", "test.slow", "test.worker", "test.reply"}
	py.threads(len(names), func(i int) {
		for range 5 {
			_, err := try[any](py, names[i], args{"frames": litFrames(0, 1)})
			py.wantError(err, "internal error: boom$")
			if err != nil && !strings.Contains(err.Error(), "capi.explode") {
				t.Errorf("the stack lacks the place of the panic: %v", err)
			}
			py.must(py.submitAndCollect(f, i, 2)) // other work goes on
		}
	})
}

func TestArrayWithNoAddressReturnsEveryLoan(t *testing.T) {
	py := newPython(t)
	nowhere := litFrames(0, 1)
	nowhere.bytes = nil // it has a size, and the address 0
	_, err := try[any](py, "nothing", args{"a": litFrames(0, 1), "b": nowhere, "c": litFrames(0, 1)})
	py.wantError(err, "b: 12288 bytes at the address 0")
}

func TestPanicInClosingAnExporterIsItsError(t *testing.T) {
	py := newPython(t)
	_, err := try[any](py, "link.close_exporter", args{"exporter": nil})
	py.wantError(err, "internal error")
}

func TestPanicInAReleaseEndsNothing(t *testing.T) {
	py := newPython(t) // which checks that the handle is gone
	call[pyHandle](py, "test.handle", nil).release()
}
