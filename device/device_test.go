package device_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/gputest"
)

// must returns x. An error ends the test binary, with the caller's line in the trace.
func must[T any](x T, err error) T {
	if err != nil {
		panic(err)
	}
	return x
}

func check(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

// wantErrs checks that each error is want, or with a nil want, that it is one.
func wantErrs(t *testing.T, want error, errs map[string]error) {
	t.Helper()
	for name, err := range errs {
		if err == nil || want != nil && !errors.Is(err, want) {
			t.Errorf("%s: error %v, want one (%v)", name, err, want)
		}
	}
}

func TestBadNames(t *testing.T) {
	for _, name := range []string{"gpu", "0", "cuda:", "cuda:-1", "cuda:x", "cuda:1:2", "cpu:0"} {
		if _, err := device.Open(name); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("%q: want auto", name)) {
			t.Errorf("%s: error %v", name, err)
		}
	}
}

func TestCPUDoesNotPretend(t *testing.T) {
	dev := must(device.Open("cpu"))
	if info := dev.Info(); dev.IsGPU() || dev.Fallback() != nil || info.ID != "cpu" || info.Processors < 1 || info.Name == "" {
		t.Errorf("%+v, fallback %v", info, dev.Fallback())
	}
	wantErrs(t, nil, map[string]error{
		"stream": errOf(dev.NewStream()), "event": errOf(dev.NewEvent()),
		"module": errOf(dev.Load(kernels)), "borrow": errOf(dev.Borrow(64, 1, nil)),
	})
	check(t, dev.Err(), dev.Close(), dev.Close())
}

func TestWithoutAGPU(t *testing.T) {
	// The driver reads the variable once, so hiding the GPUs takes a new process.
	const hide = "CUDA_VISIBLE_DEVICES"
	if os.Getenv(hide) != "-1" {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), hide+"=-1")
		if out, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	auto := must(device.Open("auto"))
	if auto.IsGPU() {
		t.Error("auto took a hidden GPU")
	}
	for name, err := range map[string]error{"auto": auto.Fallback(), "cuda": errOf(device.Open("cuda")), "list": errOf(device.GPUs())} {
		if !errors.Is(err, device.ErrNoDriver) && !errors.Is(err, device.ErrOldDriver) && !errors.Is(err, device.ErrNoDevice) {
			t.Errorf("%s: error %v names no cause", name, err)
		}
	}
}

func TestGPUIsListedAndChosen(t *testing.T) {
	info := gputest.Open(t).Info()
	gpus := must(device.GPUs())
	if gpus[0] != info || info.ID != "cuda:0" || len(info.UUID) != 36 || info.Memory < 1<<30 || info.SharedMemory < 48<<10 {
		t.Errorf("opened %+v, listed %+v", info, gpus[0])
	}
	auto := must(device.Open("auto"))
	defer auto.Close()
	if !auto.IsGPU() || auto.Fallback() != nil {
		t.Errorf("auto took %v: %v", auto, auto.Fallback())
	}
	wantErrs(t, device.ErrNoDevice, map[string]error{"past the last": errOf(device.Open(fmt.Sprint("cuda:", len(gpus))))})
}

func TestBufferOutlivesItsDevice(t *testing.T) {
	dev := gputest.Open(t)
	b := must(dev.Alloc(3))
	check(t, dev.Close(), dev.Close(), device.Copy(b, 0, device.Wrap([]byte("abc")), 0, 3))
	if got := string(contents(t, b)); got != "abc" {
		t.Errorf("read back %q", got)
	}
	b.Release()
	wantErrs(t, device.ErrReleased, map[string]error{
		"alloc": errOf(dev.Alloc(1)), "stream": errOf(dev.NewStream()), "free memory": errOf(dev.FreeMemory()),
	})
}
