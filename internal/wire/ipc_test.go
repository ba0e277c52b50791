package wire

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
)

// counted returns a buffer that is counted in live until its release.
func counted(live *atomic.Int64, n int) *device.Buffer {
	live.Add(1)
	return must(device.Wrap(make([]byte, n)).Slice(0, n, func() { live.Add(-1) }))
}

func TestMappingsAreCachedWithinBounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 2 << 20
		var live atomic.Int64
		opened := 0
		c := newMappings(func(device.Handle) (*device.Buffer, error) { opened++; return counted(&live, size), nil }, 3*size, time.Second)
		defer c.close()
		held := must(c.borrow(device.Handle{}, size-8, 8))
		if must(c.borrow(device.Handle{}, 0, size)).Release(); opened != 1 {
			t.Errorf("opened %d times", opened)
		}
		if _, err := c.borrow(device.Handle{}, size-7, 8); err == nil {
			t.Error("a range beyond the allocation was taken")
		}
		for i := range byte(9) {
			must(c.borrow(device.Handle{1, i}, 0, 1)).Release()
		}
		if live.Load() != 3 {
			t.Errorf("%d mappings, want 3", live.Load())
		}
		if time.Sleep(2 * time.Second); live.Load() != 1 {
			t.Errorf("%d mappings, want the one in use", live.Load())
		}
		held.Release()
		if time.Sleep(2 * time.Second); live.Load() != 0 {
			t.Error("an idle mapping stays")
		}
	})
}

func TestExportsAreKeptForTheirHolders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var live atomic.Int64
		e := NewExports(ExportOptions{MaxCount: 18, MaxBytes: 20 * gpuBlock})
		hold := func(h Holder, n int) (string, error) {
			b := &Body{shared: []*device.Buffer{counted(&live, n)}}
			defer b.Release()
			return e.Hold(b, h)
		}
		want := func(when string, n int) {
			if count, bytes := e.Held(); count != n || bytes != int64(n)*gpuBlock || live.Load() != int64(n) {
				t.Errorf("%s: %d exports of %d bytes in %d buffers, want %d", when, count, bytes, live.Load(), n)
			}
		}
		a, b := must(hold(Acknowledging, 1)), must(hold(Acknowledging, 1))
		must(hold(Silent, 1))
		e.ReleaseSilent()
		want("after another client's request", 2)
		_, tooLarge := hold(Silent, 18*gpuBlock+1)
		for range 40 {
			must(hold(Check, 1))
		}
		if _, tooMany := hold(Silent, 1); !errors.Is(tooLarge, ErrExportsFull) || !errors.Is(tooMany, ErrExportsFull) {
			t.Error(tooLarge, tooMany)
		}
		want("when full", 18)
		e.Done("", "unknown, "+a+","+b)
		want("once acknowledged", 16)
		lingers := func(want time.Duration) {
			start := time.Now()
			if e.Linger(3 * time.Second); time.Since(start) != want {
				t.Errorf("it lingered for %v, want %v", time.Since(start), want)
			}
		}
		time.Sleep(time.Second)
		lingers(2 * time.Second)
		lingers(0)
		time.Sleep(298 * time.Second)
		want("in the end", 0)
	})
}

// TestMain lets the binary be the other process: for each line, an array, it prints a checksum or the fault.
func TestMain(m *testing.M) {
	if os.Getenv("WIRE_TEST_READER") == "" {
		os.Exit(m.Run())
	}
	c := NewCodec(must(device.Open("cuda")), Options{})
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		a, err := decode(c, nil, lines.Text(), 0)
		if err != nil {
			fmt.Println(typeOf(err), err)
			continue
		}
		host := must(c.ToHost(a))
		sum := crc32.ChecksumIEEE(host.Bytes())
		host.Release()
		a.Release()
		fmt.Println(a.OnGPU(), sum)
	}
}

func TestIPCBetweenProcesses(t *testing.T) {
	dev := gputest.Open(t)
	c := NewCodec(dev, Options{})
	defer c.Close()
	child := exec.Command(must(os.Executable()))
	child.Env, child.Stderr = append(os.Environ(), "WIRE_TEST_READER=1"), os.Stderr
	in, out := must(child.StdinPipe()), bufio.NewReader(must(child.StdoutPipe()))
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = in.Close(); _ = child.Wait() }()
	ask := func(text, want string) {
		t.Helper()
		must(io.WriteString(in, text+"\n"))
		if got, err := out.ReadString('\n'); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q (%v), want %q", text, got, err, want)
		}
	}
	send := func(a frame.Array, data []byte) string {
		t.Helper()
		text := encode(c, a, Format{IPC: true})
		ask(text, fmt.Sprintln(true, crc32.ChecksumIEEE(data)))
		return text
	}
	// Each is freed, and the next likely gets its address; the small ones share a block with a neighbour.
	neighbour := must(dev.Alloc(512))
	defer neighbour.Release()
	for i, n := range []int{0, 256, 256, 9000, 4 << 20, 4 << 20, 6 << 20} {
		data := noise(n + i)[i:]
		a := must(of(data, n).To(dev))
		send(a, data)
		send(must(a.Slice(n/2, n)), data[n/2:])
		a.Release()
	}
	var texts [2]string
	for i := range texts {
		data := noise(100 + i)[i:]
		a := must(c.ToDevice(of(data, 100), nil))
		texts[i] = send(a, data)
		a.Release()
	}
	if texts[0] != texts[1] {
		t.Errorf("a pooled buffer changed its handle: %q", texts)
	}
	// Memory with no handle, as JAX's, goes as a copy that the body keeps.
	data := noise(5000)
	foreign := must(of(data, 5000).To(dev))
	defer func() { share = (*device.Buffer).Share }()
	share = func(b *device.Buffer) (device.Handle, int, int, error) {
		if b == foreign.Buffer() {
			return device.Handle{}, 0, 0, errors.ErrUnsupported
		}
		return b.Share()
	}
	send(must(foreign.Slice(1001, 5000)), data[1001:])
	body := must(c.Encode(foreign, Format{IPC: true}))
	staged := body.shared[0]
	if foreign.Release(); !foreign.Buffer().Released() || staged.Released() {
		t.Error("the body keeps the original, or not the copy")
	}
	if body.Release(); !staged.Released() {
		t.Error("the copy outlives its body")
	}
	const refused = "array_decode_error"
	ask(strings.Replace(texts[0], "[100]", "[100000000]", 1), refused)
	ask(strings.Replace(texts[0], ":0:", ":100000000:", 1), refused)
	ask(strings.NewReplacer(":0:", ":1:", "uint8", "float32").Replace(texts[0]), refused)
	ask(strings.Replace(texts[0], dev.Info().UUID, "00000000-0000-0000-0000-000000000000", 1), refused)
	ask(texts[0], "true")
}
