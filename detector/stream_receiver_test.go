package detector

import (
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/photonflow/photonflow/internal/zmtp"
)

// receiver sends what a test tells it to, on ports of 2x3 pixels, one above the other.
type receiver struct {
	address   string
	listeners []net.Listener
	conns     []net.Conn
}

func script(t *testing.T, ports int) *receiver {
	r := &receiver{conns: make([]net.Conn, ports)}
	for r.listeners == nil {
		r.listeners, _ = listenRow("127.0.0.1", 0, ports)
	}
	r.address = "tcp://" + r.listeners[0].Addr().String()
	t.Cleanup(func() {
		for port, l := range r.listeners {
			l.Close()
			r.hangUp(port)
		}
	})
	return r
}

func (r *receiver) hangUp(port int) {
	if r.conns[port] != nil {
		r.conns[port].Close()
	}
	r.conns[port] = nil
}

func (r *receiver) part(port int, b string, more bool) {
	if r.conns[port] == nil {
		r.conns[port] = must(zmtp.Publish(must(r.listeners[port].Accept())))
	}
	must(r.conns[port].Write(append(zmtp.AppendPart(nil, len(b), more), b...)))
}

// headerText ends with changes, which override what is before them.
func headerText(number uint64, ports int, changes string) string {
	return fmt.Sprintf(`{"jsonversion":4, "bitmode":16, "fileIndex":0, "detshape":[1, %d], "shape":[3, 2], "size":12, "frameIndex":%d, `+
		`"progress":inf, "fname":"/data/run", "data":1, "completeImage":1, "frameNumber":%d, "packetNumber":1, "debug":0, "detType":3%s}`+"\n",
		ports, number-1, number, changes)
}

func (r *receiver) frames(port int, changes string, numbers ...uint64) {
	for _, n := range numbers {
		r.part(port, headerText(n, len(r.conns), changes), true)
		r.part(port, string(portImage(n, port)), false)
	}
}

func (r *receiver) end(port int) { r.part(port, `{"jsonversion":4, "data":0}`, false) }

func expectNext(t *testing.T, s *Stream, wantCounts string, want ...uint64) *Acquisition {
	t.Helper()
	a := must(s.Next(patient(t)))
	numbers, pixels, err := drain[uint16](a, 3)
	if got := counts(a.Stats()); err != nil || !slices.Equal(numbers, want) || got != wantCounts {
		t.Fatalf("got frames %v, counts %s and error %v, want %v and %s", numbers, got, err, want, wantCounts)
	}
	rows, cols := a.Info().Rows, a.Info().Cols
	for i, got := range pixels {
		if at := i % (rows * cols); got != pixel(numbers[i/(rows*cols)], at/3, at%3) {
			t.Fatalf("pixel %d is wrong", i)
		}
	}
	return a
}

func TestStreamAcquisitions(t *testing.T) {
	r := script(t, 1)
	s := subscribe(t, r.address, StreamOptions{})
	r.end(0)
	r.frames(0, "", 1, 2, 2)
	r.part(0, headerText(3, 1, ""), true) // no image: the next header comes in its place
	r.frames(0, "", 4)
	r.part(0, headerText(5, 1, ""), false)
	r.part(0, "hello", false)
	r.frames(0, `, "completeImage":0`, 6)
	r.frames(0, `, "debug":4096`, 7)
	r.frames(0, "", 10)
	r.end(0)
	r.end(0)
	r.frames(0, "", 11, 12)
	r.frames(0, "", 1, 2)
	r.frames(0, `, "fileIndex":1`, 3)
	r.frames(0, `, "fileIndex":1, "shape":[2, 3]`, 4)
	r.end(0)
	a := expectNext(t, s, "4 4 2 1 0", 1, 2, 4, 10)
	expectError(t, fmt.Errorf("%v", a.Stats().Warnings), "bad_messages", "missing_frames", "forced_gain")
	expectNext(t, s, "2 0 0 0 0", 11, 12)
	expectNext(t, s, "2 0 0 0 0", 1, 2)
	expectNext(t, s, "1 0 0 0 0", 3)
	expectNext(t, s, "1 0 0 0 0", 4)
}

func TestStreamReconnects(t *testing.T) {
	r := script(t, 1)
	s := subscribe(t, r.address, StreamOptions{})
	r.frames(0, "", 1, 2)
	r.part(0, headerText(3, 1, ""), true)
	must(r.conns[0].Write([]byte{0, 12, 1, 2, 3}))
	r.hangUp(0)
	done := make(chan bool)
	go func() {
		r.frames(0, "", 6)
		r.end(0)
		close(done)
	}()
	expectNext(t, s, "3 1 2 0 0", 1, 2, 6)
	<-done
}

func TestStreamJoinsPorts(t *testing.T) {
	r := script(t, 2)
	s := subscribe(t, r.address, StreamOptions{UDPPorts: 2})
	r.frames(0, "", 1, 2, 4, 6)
	r.end(0)
	r.end(1)
	r.frames(1, "", 2, 3, 4, 6, 7)
	r.end(1)
	expectNext(t, s, "3 3 1 0 0", 2, 4, 6)
	// A port that stops, with no end message, holds up nothing for long.
	r.frames(0, "", 1, 2, 3)
	r.frames(1, "", 1)
	r.end(0)
	expectNext(t, s, "1 2 0 0 0", 1)
}

func TestStreamCountsTheFramesBeforeItsFirst(t *testing.T) {
	r := script(t, 1)
	s := subscribe(t, r.address, StreamOptions{})
	r.frames(0, "", 5, 6)
	r.end(0)
	r.frames(0, "", 8)
	r.end(0)
	r.frames(0, "", 3)
	r.end(0)
	a := expectNext(t, s, "2 0 4 0 0", 5, 6)
	expectError(t, fmt.Errorf("%v", a.Stats().Warnings), "missing_frames", "4 of them are the first")
	expectNext(t, s, "1 0 1 0 0", 8)
	expectNext(t, s, "1 0 2 0 0", 3)
}

// The receiver's own faults: a filled-in end message before the run, a wrong row and column, a header with no image.
func TestStreamOfTwoPortsWithTheReceiversFaults(t *testing.T) {
	r := script(t, 2)
	s := subscribe(t, r.address, StreamOptions{UDPPorts: 2})
	for port := range 2 {
		swapped := fmt.Sprintf(`, "row":%d, "column":7`, 1-port)
		r.part(port, headerText(9, 2, `, "data":0`), false)
		r.frames(port, swapped, 1)
		if port == 0 {
			r.part(port, headerText(2, 2, swapped), true)
		} else {
			r.frames(port, swapped, 2)
		}
		r.frames(port, swapped, 3)
		r.part(port, headerText(3, 2, `, "data":0`), false)
		r.end(port)
		r.frames(port, `, "bitmode":32`, 1, 2, 3)
		r.end(port)
		r.frames(port, "", 1)
		r.end(port)
	}
	expectNext(t, s, "2 1 0 0 0", 1, 3)
	_, err := s.Next(patient(t))
	expectError(t, err, "32 bits")
	if expectNext(t, s, "1 0 0 0 0", 1); s.Passed() != 3 {
		t.Errorf("%d frames of two ports were passed, want 3", s.Passed())
	}
}

func TestStreamRefusals(t *testing.T) {
	r := script(t, 1)
	s := subscribe(t, r.address, StreamOptions{})
	for changes, want := range map[string]string{
		`, "detType":1`: "Eiger counts photons", `, "detshape":[1, 2]`: "--udp-ports 2", `, "bitmode":32`: "32 bits",
		`, "size":13`: "13 bytes", `, "jsonversion":6`: "jsonversion is 6", `, "size":0, "shape":[99999, 99999]`: "too large",
	} {
		r.frames(0, changes, 1, 2, 3)
		r.end(0)
		r.frames(0, "", 1)
		r.end(0)
		_, err := s.Next(patient(t))
		expectError(t, err, r.address, want)
		expectNext(t, s, "1 0 0 0 0", 1)
	}
	r.frames(0, "", 1)
	r.frames(0, `, "debug":256`, 2, 3)
	r.end(0)
	r.frames(0, "", 1)
	r.end(0)
	const refused = 5 * 3 // the messages of another jsonversion cannot be told from any other text
	if s.Passed() != refused {
		t.Errorf("%d frames were passed, want %d", s.Passed(), refused)
	}
	numbers, _, err := drain[uint16](must(s.Next(patient(t))), 4)
	if expectError(t, err, "storage cells"); len(numbers) != 1 {
		t.Errorf("got frames %v before the refusal", numbers)
	}
	if expectNext(t, s, "1 0 0 0 0", 1); s.Passed() != refused+2 {
		t.Errorf("%d frames were passed, want %d", s.Passed(), refused+2)
	}
}

func TestStreamRowsRead(t *testing.T) {
	r := script(t, 1)
	s := subscribe(t, r.address, StreamOptions{RowsRead: 8})
	go func() {
		for n, packets := range []int{2, 1, 2} {
			r.part(0, headerText(uint64(n+1), 1, fmt.Sprint(`, "shape":[1024, 512], "size":1048576, "completeImage":0, "packetNumber":`, packets)), true)
			r.part(0, string(make([]byte, 1<<20)), false)
		}
		r.end(0)
	}()
	a := must(s.Next(patient(t)))
	numbers, _, err := drain[uint16](a, 2)
	mask := a.Info().Mask
	if err != nil || !slices.Equal(numbers, []uint64{1, 3}) || slices.Index(mask, 0) != 252*1024 || slices.Index(mask[252*1024:], 1) != 8*1024 {
		t.Errorf("got frames %v and error %v, or a wrong mask", numbers, err)
	}
}
