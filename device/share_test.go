package device_test

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/gputest"
)

func TestSharedWithAnotherProcess(t *testing.T) {
	const variable, n = "PHOTONFLOW_TEST_SHARED", 1000
	var shared struct {
		Memory, Event device.Handle
		Offset, Size  int
	}
	r := newRig(t)
	if text := os.Getenv(variable); text != "" {
		check(t, json.Unmarshal([]byte(text), &shared))
		buf, event := must(r.OpenShared(shared.Memory)), must(r.OpenSharedEvent(shared.Event))
		defer buf.Release()
		check(t, event.Wait(context.Background()), event.Close())
		if buf.Len() != shared.Size || !bytes.Equal(contents(t, buf)[shared.Offset:][:8*n], ramp(n, 7)) {
			t.Errorf("wrong values, or %d bytes in place of %d", buf.Len(), shared.Size)
		}
		return
	}
	whole := must(r.Alloc(2 << 20))
	defer whole.Release()
	part := must(whole.Slice(4096, 8*n, nil))
	defer part.Release()
	event, handle, err := r.NewSharedEvent()
	check(t, err)
	defer event.Close()
	shared.Event = handle
	if shared.Memory, shared.Offset, shared.Size, err = part.Share(); err != nil || shared.Offset != 4096 || shared.Size != 2<<20 {
		t.Fatalf("got the offset %d in %d bytes, and the error %v", shared.Offset, shared.Size, err)
	}
	if _, err := r.OpenShared(shared.Memory); err == nil {
		t.Error("a handle was opened where it was made")
	}
	check(t, r.stream.Launch(r.spin, device.Grid{}, device.Arg(time.Millisecond)), r.launchRamp(r.stream, part, n, 7), r.stream.Record(event))
	cmd := exec.Command(must(os.Executable()), "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "PHOTONFLOW_REQUIRE_GPU=1", variable+"="+string(must(json.Marshal(shared))))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("the other process: %v\n%s", err, out)
	}
}

func TestSharingRefusals(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		host := must(dev.AllocHost(8))
		defer host.Release()
		if _, _, _, err := host.Share(); err == nil {
			t.Error("host memory was shared")
		}
		if errOf(dev.OpenShared(device.Handle{})) == nil {
			t.Error("a handle of zeros was opened")
		}
		if _, _, err := device.CPU().NewSharedEvent(); err == nil || errOf(device.CPU().OpenSharedEvent(device.Handle{})) == nil {
			t.Error("the CPU has a shared event")
		}
	})
}
