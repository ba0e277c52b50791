package tesseract_test

import (
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/photonflow/photonflow/tesseract"
)

// largeCall is more than the sockets' buffers hold, either way.
func largeCall() (request, reply string) {
	return applyJSON(slices.Repeat([]float32{1}, 4<<20)...), float32Text(slices.Repeat([]float32{2}, 4<<20)...)
}

func send(t *testing.T, conn net.Conn, text string) net.Conn {
	t.Helper()
	if _, err := io.WriteString(conn, text); err != nil {
		t.Fatal(err)
	}
	return conn
}

// hold begins a call of that size, and returns once the server is reading its body.
func (s site) hold(t *testing.T, length int) net.Conn {
	t.Helper()
	return admitted(t, s.begin(t, length, "Expect: 100-continue"))
}

func admitted(t *testing.T, conn net.Conn) net.Conn {
	t.Helper()
	answerOn(t, conn).expect(t, 100, "")
	return conn
}

func TestSlowClientsDelayNoOthers(t *testing.T) {
	s := affineSite(t, tesseract.ServerOptions{MaxCalls: 2, StallTimeout: time.Hour})
	large, doubled := largeCall()
	var senders, readers []net.Conn
	for range 3 {
		senders = append(senders, send(t, s.begin(t, len(large)), large[:len(large)-1]))
		readers = append(readers, send(t, s.begin(t, len(large)), large))
	}
	// A body that is too large for the spare memory waits its time.
	s.begin(t, 1<<30)
	s.showsMetric(t, "calls_waiting 1")

	answerOn(t, send(t, s.begin(t, len(applyJSON(1))), applyJSON(1))).expect(t, 200, float32Text(2))
	answerOn(t, send(t, s.begin(t, 1), "]")).expect(t, 422, "json_invalid")
	for i := range senders {
		answerOn(t, send(t, senders[i], "}")).expect(t, 200, doubled)
		answerOn(t, readers[i]).expect(t, 200, doubled)
	}
}

func TestWaitingCallTakesTheRoomThatAnotherLeaves(t *testing.T) {
	s := affineSite(t, tesseract.ServerOptions{MaxCalls: 1, StallTimeout: time.Hour})
	s.hold(t, 100)
	s.ask(t, "POST /apply", applyJSON(1)).expect(t, 200, float32Text(2))
	s.ask(t, "POST /apply", "]").expect(t, 422, "json_invalid")
	// Half of the spare memory fits only if every earlier call has given its share back.
	first, second := s.hold(t, 512<<20), s.begin(t, 512<<20, "Expect: 100-continue")
	s.showsMetric(t, "calls_waiting 1")
	time.Sleep(500 * time.Millisecond) // past its first try
	_ = first.Close()
	admitted(t, second)
}

func TestReplyThatDoesNotFitKeepsItsTurn(t *testing.T) {
	s := affineSite(t, tesseract.ServerOptions{MaxCalls: 1, StallTimeout: time.Hour})
	large, doubled := largeCall()
	s.hold(t, 100)
	reader := s.hold(t, len(large))
	for spare := 1<<30 - len(large); spare > 4<<20; spare -= spare / 2 {
		s.hold(t, spare/2)
	}
	send(t, reader, large)
	s.showsMetric(t, "calls_running 1")
	next := send(t, s.begin(t, len(applyJSON(1))), applyJSON(1))
	time.Sleep(500 * time.Millisecond) // for the first to finish computing
	s.showsMetric(t, "calls_waiting 1")
	answerOn(t, reader).expect(t, 200, doubled)
	answerOn(t, next).expect(t, 200, float32Text(2))
}

func TestCloseWaitsForAReplyToBeRead(t *testing.T) {
	s := affineSite(t, tesseract.ServerOptions{StallTimeout: time.Hour})
	large, _ := largeCall()
	reader := send(t, s.begin(t, len(large)), large)
	if _, err := reader.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	closed := make(chan error, 1)
	go func() { closed <- s.Close() }()
	select {
	case <-closed:
		t.Fatal("the server freed its memory under a reply")
	case <-time.After(200 * time.Millisecond):
	}
	_ = reader.Close()
	if err := <-closed; err != nil {
		t.Error(err)
	}
}
