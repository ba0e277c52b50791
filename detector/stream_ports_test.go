package detector

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"image"
	"slices"
	"testing"
	"time"
)

// acquire sends some of the frames of an acquisition that begins at origin, as a receiver describes them.
func (r *receiver) acquire(port int, changes string, origin, planned uint64, numbers ...uint64) {
	for _, n := range numbers {
		progress := 100 * float64(n-origin+1) / float64(planned)
		r.frames(port, fmt.Sprintf(`, "frameIndex":%d, "progress":%.6g%s`, n-origin, progress, changes), n)
	}
}

func TestStreamOfReceiversWithTheirOwnFiles(t *testing.T) {
	r := script(t, 2)
	s := subscribe(t, r.address, StreamOptions{UDPPorts: 2})
	seconds := []string{`, "fname":"/b/run"`, `, "fname":"/b/run"`, `, "fname":"/c/other"`, `, "fileIndex":5`}
	for k, changes := range seconds {
		origin := uint64(3*k + 1)
		for port, changes := range []string{`, "fname":"/a/run"`, changes} {
			r.acquire(port, changes, origin, 3, upTo(origin, origin+2)...)
			r.end(port)
		}
	}
	for k := range uint64(len(seconds)) {
		a := expectNext(t, s, "3 0 0 0 0", upTo(3*k+1, 3*k+3)...)
		if expectCodes(t, a.Stats()); a.FileName() != "/a/run" {
			t.Errorf("the acquisition is %q", a.FileName())
		}
	}
}

// expectMasked reads an acquisition of two ports, of which one is masked.
func expectMasked(t *testing.T, s *Stream, port int, wantCounts string, want ...uint64) {
	t.Helper()
	a := must(s.Next(patient(t)))
	expectCodes(t, a.Stats(), "silent_ports") // before any frame
	numbers, pixels, err := drain[uint16](a, 3)
	if got := counts(a.Stats()); err != nil || !slices.Equal(numbers, want) || got != wantCounts {
		t.Fatalf("got frames %v, counts %s and error %v, want %v and %s", numbers, got, err, want, wantCounts)
	}
	for i, got := range pixels {
		at := i % 12
		right, masked := pixel(numbers[i/12], at/3, at%3), at/6 == port
		if masked {
			right = 0
		}
		if got != right || (a.Info().Mask[at] != 0) != masked {
			t.Fatalf("pixel %d is %d, want %d, or its mask is wrong", i, got, right)
		}
	}
}

func TestStreamWithAPortOutsideTheROI(t *testing.T) {
	for out := range 2 {
		r := script(t, 2)
		s := subscribe(t, r.address, StreamOptions{UDPPorts: 2})
		for k := range uint64(2) {
			r.end(out)
			r.acquire(1-out, "", 4*k+1, 4, upTo(4*k+1, 4*k+4)...)
			r.end(1 - out)
		}
		for port := range 2 { // the ROI is cleared
			r.acquire(port, "", 9, 2, 9, 10)
			r.end(port)
		}
		expectMasked(t, s, out, "4 0 0 0 0", 1, 2, 3, 4)
		expectMasked(t, s, out, "4 0 0 0 0", 5, 6, 7, 8)
		expectCodes(t, expectNext(t, s, "2 0 0 0 0", 9, 10).Stats())
	}
}

func TestStreamWithAPortThatStartsLate(t *testing.T) {
	r := script(t, 2)
	s := subscribe(t, r.address, StreamOptions{UDPPorts: 2})
	r.acquire(0, "", 1, 5, 1, 2)
	a := must(s.Next(patient(t)))
	expectCodes(t, a.Stats(), "silent_ports")
	r.acquire(1, "", 1, 5, 2, 3, 4, 5)
	r.end(1)
	for p := s.sockets[1]; !p.poll(time.Second); { // so that it does not depend on when the port is next looked at
	}
	r.acquire(0, "", 1, 5, 3, 4, 5)
	r.end(0)
	if numbers, _, err := drain[uint16](a, 9); err != nil || !slices.Equal(numbers, []uint64{1}) || counts(a.Stats()) != "1 0 0 0 0" {
		t.Fatalf("got frames %v, counts %s and error %v", numbers, counts(a.Stats()), err)
	}
	expectCodes(t, expectNext(t, s, "4 0 0 0 0", 2, 3, 4, 5).Stats())

	// Its frames come only when their acquisition is over.
	r.acquire(0, "", 6, 2, 6, 7)
	r.end(0)
	expectMasked(t, s, 1, "2 0 0 0 0", 6, 7)
	r.acquire(1, "", 6, 2, 6, 7)
	r.end(1)
	for port := range 2 {
		r.acquire(port, "", 8, 2, 8, 9)
		r.end(port)
	}
	expectCodes(t, expectNext(t, s, "2 0 0 0 0", 8, 9).Stats())
}

func TestStreamWhosePortsPickDifferentFrames(t *testing.T) {
	r := script(t, 2)
	s := subscribe(t, r.address, StreamOptions{UDPPorts: 2})
	r.acquire(0, "", 1, 230, 1, 51, 101, 152, 202)
	r.acquire(1, "", 1, 230, 1, 52, 103, 153, 204)
	r.end(0)
	r.end(1)
	expectCodes(t, expectNext(t, s, "1 8 221 0 0", 1).Stats(), "sampled_stream")

	for port := range 2 { // rx_zmqfreq 10
		r.acquire(port, "", 301, 40, 301, 311, 321, 331)
		r.end(port)
	}
	expectCodes(t, expectNext(t, s, "4 0 36 0 0", 301, 311, 321, 331).Stats(), "missing_frames")
}

func TestStreamCountsTheFramesAfterItsLast(t *testing.T) {
	r := script(t, 2)
	s := subscribe(t, r.address, StreamOptions{UDPPorts: 2})
	for k, planned := range []uint64{3, 7, 6000, 99_999} {
		origin := uint64(3*k + 1)
		r.acquire(0, "", origin, planned, upTo(origin, origin+2)...)
		r.acquire(1, "", origin, planned, upTo(origin, origin+2)...)
		r.end(0)
		r.end(1)
		a := expectNext(t, s, fmt.Sprint("3 0 ", planned-3, " 0 0"), upTo(origin, origin+2)...)
		expectCodes(t, a.Stats(), []string{"short_acquisition"}[:min(k, 1)]...)
	}
	// One port's receiver lacks the first frame, and the other's the last: none is missing.
	r.acquire(0, `, "timestamp":20`, 22, 4, 22, 23, 24)
	r.acquire(1, "", 21, 4, 21, 22, 23)
	r.end(0)
	r.end(1)
	expectNext(t, s, "2 2 0 0 0", 22, 23)
}

func TestPlan(t *testing.T) {
	for _, planned := range []uint64{1, 3, 6000, 123_457, 10_000_000, 987_654_321} {
		var p plan
		for i := range min(planned, 3000) {
			var h streamHeader
			index := planned - min(planned, 3000) + i
			must(0, h.parse(fmt.Appendf(nil, headerText(1, 1, `, "frameIndex":%d, "progress":%.6g`), index, 100*float64(index+1)/float64(planned))))
			p.observe(&h)
		}
		if got := p.frames(); got > planned || planned < 1e6 && got != planned || got < planned-planned/1e5 {
			t.Errorf("got %d frames, want %d", got, planned)
		}
	}
	var p plan // whole percents are no receiver's
	p.observe(&streamHeader{index: 1, progress: 1})
	if p.observe(&streamHeader{index: 2, progress: 1}); p.frames() != 0 {
		t.Errorf("got %d frames", p.frames())
	}
}

func TestStreamOfAModuleThatCountsAhead(t *testing.T) {
	r := script(t, 2)
	s := subscribe(t, r.address, StreamOptions{UDPPorts: 2})
	// The pixels are those of exposure n.
	send := func(port int, n, number, index, time uint64) {
		r.frames(port, fmt.Sprintf(`, "frameNumber":%d, "frameIndex":%d, "timestamp":%d`, number, index, time), n)
	}
	for i := range uint64(4) {
		send(0, 1+i, 1+i, i, 10_000*i)
		send(1, 1+i, 2+i, i, 10_000*i)
	}
	r.end(0)
	r.end(1)
	expectCodes(t, expectNext(t, s, "4 0 0 0 0", 1, 2, 3, 4).Stats(), "ports_realigned")

	for i := range uint64(4) { // the second has only lost its first frame
		if send(0, 11+i, 11+i, i, 10_000*i); i > 0 {
			send(1, 11+i, 11+i, i-1, 10_000*i)
		}
	}
	r.end(0)
	r.end(1)
	expectCodes(t, expectNext(t, s, "3 1 0 0 0", 12, 13, 14).Stats(), "incomplete_frames")

	for i := range uint64(4) { // its clock tells nothing
		send(0, 21+i, 21+i, i, 10_000*i)
		send(1, 22+i, 22+i, i, 10_000*i+3333)
	}
	r.end(0)
	r.end(1)
	expectCodes(t, expectNext(t, s, "3 2 0 0 0", 22, 23, 24).Stats(), "incomplete_frames", "ports_out_of_step")
}

func TestStreamSalvage(t *testing.T) {
	const rows, cols, packet = 24, 400, 6400
	r := script(t, 2)
	s := subscribe(t, r.address, StreamOptions{UDPPorts: 2, Salvage: true})
	send := func(port int, n uint64, packets int, padded ...int) {
		var img []byte
		for i := range rows * cols {
			img = binary.LittleEndian.AppendUint16(img, pixel(n, rows*port+i/cols, i%cols))
		}
		for _, p := range padded {
			copy(img[p*packet:], bytes.Repeat([]byte{0xff}, packet))
		}
		r.part(port, headerText(n, 2, fmt.Sprintf(`, "detType":5, "shape":[400, 24], "size":19200, "packetNumber":%d, "completeImage":%d`, packets, packets/3)), true)
		r.part(port, string(img), false)
	}
	go func() {
		send(0, 1, 3)
		send(1, 1, 3)
		send(0, 2, 2, 1)
		send(1, 2, 1, 0, 2)
		send(0, 3, 2) // padding is off
		send(1, 3, 3)
		send(0, 4, 3)
		send(0, 5, 0, 0, 1, 2)
		send(1, 5, 0, 0, 1, 2)
		r.end(0)
		r.end(1)
	}()
	band := func(from, to int) image.Rectangle { return image.Rect(0, from, cols, to) }
	a := must(s.Next(patient(t)))
	expectSalvaged(t, a, 3, map[uint64][]image.Rectangle{
		1: nil, 2: {band(8, 16), band(24, 32), band(40, 48)}, 3: {band(0, 24)}, 4: {band(24, 48)},
	}, pixel)
	if got := counts(a.Stats()); got != "4 1 0 0 0" {
		t.Errorf("the counts are %s", got)
	}
}
