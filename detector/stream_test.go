package detector

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func subscribe(t testing.TB, address string, opt StreamOptions) *Stream {
	s := must(Subscribe(address, opt))
	t.Cleanup(func() { s.Close() })
	return s
}

// replayed returns the acquisition of a replay of src, and a function that waits for the replay's end.
func replayed(t testing.TB, src frame.Source, opt ReplayOptions, lag time.Duration) (*Acquisition, func() PublisherStats) {
	pub := must(Listen("127.0.0.1:0", src))
	t.Cleanup(func() { pub.Close() })
	done := make(chan error, 1)
	go func() { done <- pub.Replay(t.Context(), src, opt) }()
	a := must(subscribe(t, pub.Address(), StreamOptions{UDPPorts: pub.StreamOptions().UDPPorts, MaxLag: lag}).Next(patient(t)))
	return a, func() PublisherStats {
		if err := <-done; err != nil {
			t.Error(err)
		}
		return pub.Stats()
	}
}

func counts(s frame.SourceStats) string {
	return fmt.Sprint(s.Delivered, s.Incomplete, s.Missing, s.ForcedGain, s.Dropped)
}

func expectAsFiles(t *testing.T, path string, batch int) {
	t.Helper()
	files := open(t, path, Options{})
	wantNumbers, wantPixels, _ := drain[uint16](files, 4)
	a, wait := replayed(t, open(t, path, Options{}), ReplayOptions{}, 1)
	numbers, pixels, err := drain[uint16](a, batch)
	if err != nil || len(numbers) == 0 || !slices.Equal(numbers, wantNumbers) || !slices.Equal(pixels, wantPixels) {
		t.Fatalf("got frames %v and error %v, want %v and their pixels", numbers, err, wantNumbers)
	}
	got, want := a.Info(), files.Info()
	if !slices.Equal(got.Mask, want.Mask) || got.Detector != want.Detector || got.Rows != want.Rows || got.Cols != want.Cols {
		t.Errorf("the frames are %+v, want %+v", got, want)
	}
	if got, want := counts(a.Stats()), counts(files.Stats()); got != want || wait().Dropped != 0 {
		t.Errorf("the counts are %s, want %s", got, want)
	}
}

func TestReplayEqualsFiles(t *testing.T) {
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 1))
		down, across := 1+rng.IntN(2), 1+rng.IntN(2)
		f := newFixture(t, Jungfrau, 6, 5, down, across)
		f.perFile = 70
		for port := range down * across {
			var records []rec
			for _, n := range upTo(1<<63, 1<<63+150) {
				r := rec{number: n, packets: 1}
				switch luck := rng.IntN(20); {
				case n%50 < 10: // the first and the last are whole
				case luck == 0 || n%17 == 0:
					continue
				case luck == 1:
					r.packets = 0
				case luck == 2:
					r.state = 1 << 12
				}
				records = append(records, r)
			}
			f.port(port, port%down*6, port/down*5, 6, 5, records)
		}
		expectAsFiles(t, f.master(nil), 1+rng.IntN(9))
	}
	t.Run("unread rows", func(t *testing.T) {
		f := newFixture(t, Moench, 200, 400, 2, 1)
		f.port(0, 0, 0, 200, 400, complete(5, 1, 2, 3))
		f.port(1, 200, 0, 200, 400, []rec{{number: 1, packets: 5}, {number: 2, packets: 4}, {number: 3, packets: 5}})
		expectAsFiles(t, f.master(object{"Number of rows": 80, "Number of UDP Interfaces": 2}), 2)
	})
	t.Run("old MOENCH", func(t *testing.T) {
		f := newFixture(t, Moench, 400, 400, 1, 1)
		f.port(0, 0, 0, 400, 400, complete(40, 1, 2))
		expectAsFiles(t, f.master(object{"Analog Samples": 5000, "Ten Giga": 1}), 2)
	})
	t.Run("ROI and a count that starts again", func(t *testing.T) {
		f := newFixture(t, Moench, 8, 8, 1, 1)
		f.port(0, 2, 1, 3, 4, complete(1, 5, 6, 7, 1, 2, 3))
		expectAsFiles(t, f.master(object{"Receiver Roi": roi(1, 4, 2, 4)}), 2)
	})
}

func smallRun(t testing.TB, rows, cols int, numbers ...uint64) *Run {
	f := newFixture(t, Moench, rows, cols, 1, 1)
	f.perFile = len(numbers)
	f.port(0, 0, 0, rows, cols, complete(200, numbers...))
	return open(t, f.master(nil), Options{})
}

func TestReplayLoops(t *testing.T) {
	a, _ := replayed(t, smallRun(t, 2, 2, 5, 6, 8), ReplayOptions{Loop: true, FileName: `a"b`, FileIndex: 3}, 0)
	into := must(frame.New(device.CPU(), frame.Uint16, 1, 2, 2))
	for i, want := range []uint64{5, 6, 8, 9, 10, 12, 13} {
		s := must(a.Read(patient(t), into))
		if s.Numbers[0] != want || must(frame.Data[uint16](into))[0] != pixel([]uint64{5, 6, 8}[i%3], 0, 0) {
			t.Fatalf("frame %d has the number %d or other pixels, want %d", i, s.Numbers[0], want)
		}
	}
	if a.FileName() != "a_b" || a.FileIndex() != 3 {
		t.Errorf("the acquisition is %q, %d", a.FileName(), a.FileIndex())
	}
}

func TestSlowReader(t *testing.T) {
	for _, rate := range []float64{0, 5000} {
		a, wait := replayed(t, smallRun(t, 8, 8, upTo(1, 500)...), ReplayOptions{Rate: rate, Wait: true}, 20*time.Millisecond)
		must(a.Read(patient(t), must(frame.New(device.CPU(), frame.Uint16, 1, 8, 8))))
		wait() // all of it fits the socket
		time.Sleep(50 * time.Millisecond)
		_, _, err := drain[uint16](a, 16)
		if s := a.Stats(); err != nil || s.Delivered+s.Dropped != 500 || (s.Dropped > 0) != (rate > 0) {
			t.Errorf("rate %v: got %s and error %v", rate, counts(s), err)
		}
	}
}

func TestPublisherDropsPastItsQueue(t *testing.T) {
	set := DefaultSimulation()
	set.Rows, set.Cols = 100, 100
	const frames = 4000
	src := must(NewSimulator(set)).DarkSource(frames)
	pub := must(Listen("127.0.0.1:0", src))
	defer pub.Close()
	go func() { _ = pub.Replay(t.Context(), src, ReplayOptions{Rate: 1e9, Wait: true}) }()
	a := must(subscribe(t, pub.Address(), StreamOptions{MaxLag: -1}).Next(patient(t)))
	for s := pub.Stats(); s.Sent+s.Dropped < frames; s = pub.Stats() {
		time.Sleep(time.Millisecond)
	}
	numbers, _, err := drain[uint16](a, 64)
	if s := pub.Stats(); err != nil || s.Dropped == 0 || s.Sent != len(numbers) {
		t.Errorf("read %d frames with error %v, and the publisher says %+v", len(numbers), err, s)
	}
	if s := a.Stats(); s.Delivered+s.Missing != frames {
		t.Errorf("the counts are %s, and do not add up to %d", counts(s), frames)
	}
}

func TestLagMeter(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		name               string
		clock, took, waits time.Duration // for each frame
		first              int           // that is dropped
	}{
		{"keeping up", ms, ms, 0, -1},
		{"half the speed", ms, 2 * ms, 0, 751},
		{"a late sender", ms, 5 * ms, 4 * ms, -1},
		{"no clock", 0, ms, 0, -1},
	} {
		m, now, first := lagMeter{}, time.Now(), -1
		for i := 0; i < 5000 && first < 0; i++ {
			if m.waited, now = c.waits, now.Add(c.took); m.behind(uint64(i)*uint64(c.clock/streamTick), now) {
				first = i
			}
		}
		if first != c.first {
			t.Errorf("%s: the first drop is at %d, want %d", c.name, first, c.first)
		}
	}
}

func TestStreamEnds(t *testing.T) {
	r := script(t, 1)
	s := subscribe(t, r.address, StreamOptions{})
	ctx, cancel := context.WithCancel(t.Context())
	r.frames(0, "", 1)
	a := must(s.Next(ctx))
	into := must(frame.New(device.CPU(), frame.Uint16, 9, 2, 3))
	if got := must(a.Read(ctx, into)); got.Len() != 1 {
		t.Fatalf("got %v", got.Numbers)
	}
	cancel()
	if _, err := a.Read(ctx, into); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	r.end(0)
	if _, err := a.Read(patient(t), into); !errors.Is(err, io.EOF) || !s.Connected() {
		t.Errorf("got %v", err)
	}
	time.AfterFunc(20*time.Millisecond, func() { s.Close() })
	_, err := s.Next(patient(t))
	expectError(t, err, "closed")
	for _, address := range []string{"127.0.0.1", "udp://127.0.0.1:1", "tcp://127.0.0.1:65536"} {
		_, err := Subscribe(address, StreamOptions{})
		expectError(t, err, address, "tcp://HOST:PORT")
	}
}

func TestStreamHeader(t *testing.T) {
	for _, name := range []string{"", `C:\data\`, `a "b", c`, `{"x"} y`, "é\n"} {
		var h streamHeader
		text := strings.Replace(headerText(1<<64-1, 1, `, "addJsonHeader": {"data":"x" } `), "/data/run", name, 1)
		if err := h.parse([]byte(text)); err != nil || string(h.name) != name || h.number != 1<<64-1 {
			t.Errorf("%s: got %q, %d, %v", text, h.name, h.number, err)
		}
	}
	var h streamHeader
	b := []byte(headerText(1, 1, ""))
	if n := testing.AllocsPerRun(10, func() { _ = h.parse(b) }); n != 0 {
		t.Errorf("%v allocations for a header", n)
	}
	expectError(t, h.parse([]byte(headerText(1, 1, `, "frameNumber":18446744073709551616`))), "a number up to")
	expectError(t, h.parse([]byte(headerText(1, 1, `, "jsonversion":3`))), "jsonversion is 3")
	for n := range len(b) - 2 {
		if h.parse(b[:n]) == nil {
			t.Errorf("took %s", b[:n])
		}
	}
}

func FuzzStreamHeader(f *testing.F) {
	f.Add([]byte(headerText(7, 1, `, "addJsonHeader": {"photonflowUnread":"0 0 1 1" } `)))
	f.Add([]byte(endMessage))
	f.Fuzz(func(t *testing.T, b []byte) {
		var h streamHeader
		if h.parse(b) != nil {
			return
		}
		if !strings.Contains(string(b), fmt.Sprint(h.number)) && h.data {
			t.Errorf("the number %d is not in %q", h.number, b)
		}
		_ = (&layout{rows: 4, cols: 4}).maskUnread(h.unread)
	})
}

func BenchmarkStream(b *testing.B) {
	for _, shape := range [][2]int{{400, 400}, {512, 1024}} {
		b.Run(fmt.Sprint(shape[0], "x", shape[1]), func(b *testing.B) {
			a, _ := replayed(b, smallRun(b, shape[0], shape[1], upTo(1, 48)...), ReplayOptions{Loop: true}, 0)
			into := must(frame.New(device.CPU(), frame.Uint16, 32, shape[0], shape[1]))
			b.SetBytes(int64(2 * shape[0] * shape[1]))
			b.ReportAllocs()
			b.ResetTimer()
			for n := 0; n < b.N; {
				n += must(a.Read(b.Context(), into)).Len()
			}
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "frames/s")
		})
	}
}

func portImage(number uint64, port int) (b []byte) {
	for i := range 6 {
		b = binary.LittleEndian.AppendUint16(b, pixel(number, 2*port+i/3, i%3))
	}
	return b
}
