package detector

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

// small is a run of one port, whose 4×6 pixels take one packet.
func small(t testing.TB, detector string, records []rec) *fixture {
	f := newFixture(t, detector, 4, 6, 1, 1)
	f.port(0, 0, 0, 4, 6, records)
	return f
}

func TestRolloverRangeAndSeek(t *testing.T) {
	numbers := upTo(60115, 60149) // 12 files, so f10 must come after f9
	f := small(t, "Moench", complete(1, numbers...))
	path := f.master(object{"Frames in File": 0})
	for _, batch := range []int{1, 2, 3, 7, 100} {
		r := open(t, path, Options{Threads: 3})
		expect(t, r, batch, numbers, pixel)
		expectSummary(t, r, "35 0 0 0")
		for _, at := range []int{3, 0, 30, 35, 2} { // 3 and 30 begin a file
			if err := r.Seek(at); err != nil || r.Tell() != at {
				t.Fatalf("Seek(%d) = %v, and Tell gives %d", at, err, r.Tell())
			}
			expect(t, r, batch, numbers[at:], pixel)
		}
	}
	r := open(t, f.data(0, 4), Options{From: 4, To: 9})
	if r.Info().Frames != 5 || r.Metadata().Frames != 35 {
		t.Errorf("%d frames of %d, want 5 of 35", r.Info().Frames, r.Metadata().Frames)
	}
	expect(t, r, 4, numbers[4:9], pixel)
	expectError(t, r.Seek(10), "4:9")
	expect(t, open(t, path, Options{From: 33, To: 99}), 4, numbers[33:], pixel)
	refused(t, path, Options{From: 35}, "has 35")
	refused(t, path, Options{From: 5, To: 5}, "5:5")
	refused(t, path, Options{Rows: 6, Cols: 4}, "are 4x6")
}

// Each port loses, damages and repeats frames on its own, and the result is compared with a join of sets.
func TestPortsJoinByNumber(t *testing.T) {
	for seed := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, 0))
		down, across := 1+rng.IntN(2), 1+rng.IntN(2)
		f := newFixture(t, "Jungfrau", 2, 5, down, across)
		f.perFile = 1 + rng.IntN(40)
		good, seen := map[uint64]int{}, map[uint64]bool{}
		repeats := seed%2 == 1
		for port := range down * across {
			var records []rec
			for n := uint64(1); n <= 60; n++ {
				if rng.IntN(10) == 0 {
					continue
				}
				// The row and column are wrong on purpose: the file's index gives the place.
				r := rec{number: n, packets: min(rng.IntN(12), 1), edit: func(h []byte) { h[34], h[36] = byte(port/down), byte(port%down) }}
				records, seen[n] = append(records, r), true
				good[n] += r.packets
				if repeats && rng.IntN(10) == 0 {
					records = append(records, r)
				}
			}
			f.port(port, port%down*2, port/down*5, 2, 5, records)
		}
		want := slices.DeleteFunc(upTo(1, 60), func(n uint64) bool { return good[n] < down*across })
		path := f.master(nil)
		var stats []string
		for _, batch := range []int{1, 5, 64} {
			r := open(t, path, Options{Threads: 4})
			expect(t, r, batch, want, pixel)
			if s := r.Stats(); !repeats && down*across < 3 && s.Delivered+s.Incomplete != len(seen) {
				t.Errorf("seed %d: %s does not account for %d frames", seed, summary(r), len(seen))
			}
			stats = append(stats, summary(r))
		}
		if len(slices.Compact(stats)) != 1 {
			t.Errorf("seed %d: the stats depend on the batch: %q", seed, stats)
		}
		cut := 10 + rng.IntN(30)
		head, _, _ := drain[uint16](open(t, path, Options{To: cut}), 7)
		expect(t, open(t, path, Options{From: cut}), 7, want[len(head):], pixel)
	}
}

func TestKeepIncomplete(t *testing.T) {
	f := newFixture(t, "Jungfrau", 2, 5, 2, 1)
	f.port(0, 0, 0, 2, 5, []rec{{number: 1, packets: 1}, {number: 2}, {number: 3, packets: 1}, {number: 6, packets: 1}})
	f.port(1, 2, 0, 2, 5, complete(1, 1, 2, 6))
	r := open(t, f.master(nil), Options{KeepIncomplete: true})
	expect(t, r, 3, []uint64{1, 2, 3, 6}, func(n uint64, y, x int) uint16 {
		if n == 3 && y >= 2 {
			return 0xffff
		}
		return pixel(n, y, x)
	})
	expectSummary(t, r, "4 2 2 0 incomplete_frames missing_frames")
}

func TestIncompleteFrames(t *testing.T) {
	for lost, want := range map[int]string{2: "198 2 0 0", 3: "197 3 0 0 incomplete_frames"} {
		f := newFixture(t, "Moench", 16, 400, 1, 1)
		f.perFile = 1000
		records := complete(2, upTo(1, 200)...)
		for i := range lost {
			records[i].packets = 1
		}
		records[1] = rec{number: 2, edit: func(h []byte) { h[46], h[47] = 0, 0 }} // no packet, so no version
		f.port(0, 0, 0, 16, 400, records)
		// Without padding a lost packet leaves plausible old pixels.
		r := open(t, f.master(object{"Frame Padding": 0}), Options{})
		expect(t, r, 64, upTo(uint64(lost)+1, 200), pixel)
		expectSummary(t, r, want)
	}
	_, _, err := drain[uint16](open(t, small(t, "Moench", complete(0, 1, 2)).master(nil), Options{}), 1)
	expectError(t, err, "all 2 frames were skipped", "0 of 1")
}

func expectMask(t *testing.T, r *Run, masked func(y, x int) bool) {
	t.Helper()
	info := r.Info()
	if len(info.Mask) != info.Rows*info.Cols {
		t.Fatalf("the mask has %d pixels, want %d", len(info.Mask), info.Rows*info.Cols)
	}
	for i, m := range info.Mask {
		if y, x := i/info.Cols, i%info.Cols; (m != 0) != masked(y, x) {
			t.Fatalf("the mask is %d at row %d, column %d", m, y, x)
		}
	}
}

func TestNumberOfRows(t *testing.T) {
	for _, ports := range []int{1, 2} {
		rows := 400 / ports
		f := newFixture(t, "Moench", rows, 400, ports, 1)
		for p := range ports {
			f.port(p, p*rows, 0, rows, 400, []rec{{number: 1, packets: 4 / ports}, {number: 2, packets: 4/ports - 1}})
		}
		r := open(t, f.master(object{"Number of rows": 32, "Number of UDP Interfaces": ports}), Options{})
		expect(t, r, 2, []uint64{1}, pixel)
		expectMask(t, r, func(y, _ int) bool { return y < 184 || y >= 216 })
	}
}

func TestROI(t *testing.T) {
	// Of the 3×2 ports of 4×6, the ROI misses the lowest two.
	f := newFixture(t, "Jungfrau", 4, 6, 3, 2)
	records := complete(1, 1, 2, 3, 4)
	f.port(0, 1, 2, 3, 4, records)
	f.port(1, 4, 2, 1, 4, records)
	f.port(3, 1, 6, 3, 3, records)
	f.port(4, 4, 6, 1, 3, records)
	for _, keys := range []object{
		{"Receiver Roi": roi(2, 8, 1, 4)},
		{"Version": 8.0, "Receiver Roi": nil, "Receiver Rois": []object{roi(2, 8, 1, 4)}},
	} {
		r := open(t, f.master(keys), Options{})
		if info := r.Info(); info.Rows != 4 || info.Cols != 7 || info.Mask != nil {
			t.Fatalf("got %+v, want 4×7 pixels, since the maximum is inclusive", info)
		}
		expect(t, r, 3, upTo(1, 4), func(n uint64, y, x int) uint16 { return pixel(n, y+1, x+2) })
	}
	refused(t, f.master(object{"Receiver Roi": roi(2, 12, 1, 4)}), Options{}, "not within")
	refused(t, f.master(object{"Receiver Rois": []object{roi(0, 1, 0, 1), roi(3, 4, 0, 1)}}), Options{}, "two ROIs")
}

func TestSeveralROIsAndDisabledPorts(t *testing.T) {
	check := func(path string, y0, x0 int, masked func(y, x int) bool) {
		r := open(t, path, Options{})
		expectMask(t, r, masked)
		expect(t, r, 2, upTo(1, 3), func(n uint64, y, x int) uint16 {
			if masked(y, x) {
				return 0
			}
			return pixel(n, y+y0, x+x0)
		})
	}
	f := newFixture(t, "Jungfrau", 4, 6, 2, 1)
	f.port(0, 1, 2, 2, 2, complete(1, 1, 2, 3))
	f.port(1, 6, 1, 1, 4, complete(1, 1, 2, 3))
	check(f.master(object{"Receiver Rois": []object{roi(2, 3, 1, 2), roi(1, 4, 6, 6)}}), 1, 1,
		func(y, x int) bool { return y != 5 && (y > 1 || x == 0 || x == 3) })

	f = newFixture(t, "Jungfrau", 4, 6, 2, 1)
	f.port(1, 4, 0, 4, 6, complete(1, 1, 2, 3))
	check(f.master(object{"UDP Ports Disabled": []int{0}}), 0, 0, func(y, _ int) bool { return y < 4 })
	refused(t, f.master(nil), Options{}, f.data(0, 0), "missing")
}

func TestOldMoench(t *testing.T) {
	for _, c := range []struct{ tenGiga, packets int }{{1, 40}, {0, 239}} {
		f := newFixture(t, "Moench", 400, 400, 1, 1)
		first := func(h []byte) { h[48] = 1 }
		f.port(0, 0, 0, 400, 400, []rec{{number: 1, packets: c.packets, edit: first}, {number: 2, packets: c.packets - 1}})
		check := func(r *Run) {
			numbers, got, err := drain[uint16](r, 2)
			if err != nil || len(numbers) != 1 {
				t.Fatal(numbers, err)
			}
			for at, k := range map[[2]int]int{{199, 300}: 0, {200, 300}: 4, {0, 0}: 159224, {399, 399}: 159975} {
				if v, want := got[at[0]*400+at[1]], pixel(1, k/400, k%400); v != want {
					t.Errorf("pixel %v is %d, want word %d, which is %d", at, v, k, want)
				}
			}
		}
		check(open(t, f.data(0, 0), Options{Rows: 400, Cols: 400}))
		text := fmt.Sprintf("Version : 6.2\nDetector Type : Moench\nPixels : [400, 400]\nTen Giga : %d\n", c.tenGiga)
		check(open(t, write(t, f.prefix+"_master_7.raw", []byte(text)), Options{}))
		check(open(t, f.master(object{"Analog Samples": 5000, "Ten Giga": c.tenGiga}), Options{}))
		f.port(0, 0, 0, 10, 10, complete(c.packets, 1))
		refused(t, f.master(object{"Analog Samples": 5000, "Receiver Roi": roi(0, 9, 0, 9)}), Options{}, "ADC order")
	}
}

func TestNoMaster(t *testing.T) {
	f := newFixture(t, "Jungfrau", 8, 1024, 2, 1)
	f.port(0, 0, 0, 8, 1024, complete(2, 1, 2, 3, 4))
	f.port(1, 8, 0, 8, 1024, append(complete(2, 1, 2, 3), rec{number: 4, packets: 1}))
	for _, path := range []string{f.data(1, 1), f.prefix + "_master_7.json"} {
		refused(t, path, Options{}, "no master", "--shape")
		refused(t, path, Options{Rows: 8, Cols: 1024}, "8x1024 does not fit")
		r := open(t, path, Options{Rows: 16, Cols: 1024})
		expect(t, r, 3, upTo(1, 3), pixel)
		if r.Info().Detector != Jungfrau {
			t.Errorf("the detector is %q", r.Info().Detector)
		}
	}
}

func TestCutAndMissingFiles(t *testing.T) {
	for _, keep := range []int{1, 5, 20, 47, 111, 112, 159} {
		f := small(t, "Moench", append(complete(1, upTo(1, 4)...), rec{number: 5, packets: 1, keep: keep}))
		r := open(t, f.master(nil), Options{})
		expect(t, r, 3, upTo(1, 4), pixel)
		expectSummary(t, r, "4 0 0 0 truncated_file")
	}
	f := small(t, "Moench", complete(1, upTo(1, 9)...))
	os.Remove(f.data(0, 1))
	r := open(t, f.master(object{"Frames in File": 9}), Options{})
	expect(t, r, 4, []uint64{1, 2, 3, 7, 8, 9}, pixel)
	expectSummary(t, r, "6 0 3 0 missing_frames missing_file short_run")

	r = open(t, f.master(nil), Options{})
	write(t, f.data(0, 0), nil)
	_, _, err := drain[uint16](r, 4)
	expectError(t, err, f.data(0, 0), "shorter")
	os.Remove(f.data(0, 2))
	refused(t, f.master(nil), Options{}, "empty")
}

// A torn record has a good header, so it must be caught by what follows it, wherever a batch or a file ends.
func TestTornRecords(t *testing.T) {
	for _, keep := range []int{20, 50, 112, 140} {
		for torn := 2; torn < 7; torn++ {
			f := newFixture(t, "Moench", 16, 6, 1, 1)
			f.perFile = 8
			records := complete(1, upTo(1, 10)...)
			records[torn].keep = keep
			f.port(0, 0, 0, 16, 6, records)
			path, sound := f.master(nil), torn
			if keep < 48 {
				sound-- // a tear inside a header looks the same as one in the image before it
			}
			for _, batch := range []int{1, 3, 20} {
				r := open(t, path, Options{})
				numbers, _, err := drain[uint16](r, batch)
				if !slices.Equal(numbers, upTo(1, uint64(sound))) {
					t.Fatalf("record %d cut to %d bytes: got frames %v", torn, keep, numbers)
				}
				expectError(t, err, f.data(0, 0), fmt.Sprintf("before position %d", sound), "afresh at position 7")
			}
			expect(t, open(t, path, Options{To: sound}), 4, upTo(1, uint64(sound)), pixel)
			expect(t, open(t, path, Options{From: 7}), 4, upTo(9, 10), pixel)
		}
	}
}

func TestRepeatsAndRestarts(t *testing.T) {
	r := open(t, small(t, "Moench", complete(1, 5, 6, 6, 7, 5, 8)).master(nil), Options{})
	expect(t, r, 2, upTo(5, 8), pixel)
	expectSummary(t, r, "4 2 0 0 incomplete_frames repeated_frames")
	again := []uint64{5, 6, 7, 1, 2, 3}
	r = open(t, small(t, "Moench", complete(1, again...)).master(nil), Options{})
	expect(t, r, 2, again, pixel)
	expectSummary(t, r, "6 0 0 0 frame_order")
}

func TestJungfrauState(t *testing.T) {
	records := complete(1, upTo(1, 30)...)
	for i := range records {
		records[i].state = 15 << 8
	}
	records[0].state |= 1 << 12
	records[1].state |= 1 << 13
	r := open(t, small(t, "Jungfrau", records).master(nil), Options{})
	expect(t, r, 4, upTo(3, 30), pixel)
	expectSummary(t, r, "28 0 0 2 forced_gain")

	records[25].state = 3 << 8
	_, _, err := drain[uint16](open(t, small(t, "Jungfrau", records).master(nil), Options{}), 4)
	expectError(t, err, "storage cells", "frame 26")
	records[5].state = 3 << 8
	refused(t, small(t, "Jungfrau", records).master(nil), Options{}, "storage cells")
	expect(t, open(t, small(t, "Moench", records).master(nil), Options{}), 4, upTo(1, 30), pixel)
}

func TestReadChecksItsArguments(t *testing.T) {
	r := open(t, small(t, "Moench", complete(1, 1, 2)).master(nil), Options{})
	_, err := r.Read(t.Context(), must(frame.New(device.CPU(), frame.Uint16, 2, 6, 4)))
	expectError(t, err, "want uint16 [n 4 6]")
	into := must(frame.New(device.CPU(), frame.Uint16, 2, 4, 6))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = r.Read(ctx, into)
	expectError(t, err, "canceled")
	r.Close()
	_, err = r.Read(t.Context(), into)
	expectError(t, err, "closed")
	expectError(t, r.Seek(0), "closed")
}

func TestCostsDoNotGrow(t *testing.T) {
	f := newFixture(t, "Moench", 4, 6, 1, 1)
	f.perFile = 2000
	f.port(0, 0, 0, 4, 6, complete(1, upTo(1, 2000)...))
	r, into := open(t, f.master(nil), Options{Threads: 1}), must(frame.New(device.CPU(), frame.Uint16, 200, 4, 6))
	if n := testing.AllocsPerRun(5, func() { must(r.Read(t.Context(), into)) }); n > 30 {
		t.Errorf("%v allocations for 200 frames", n)
	}

	r = open(t, small(t, "Moench", complete(1, upTo(1, 300)...)).master(nil), Options{})
	before, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Skip("descriptors cannot be counted here")
	}
	expect(t, r, 10, upTo(1, 300), pixel)
	if after, _ := os.ReadDir("/proc/self/fd"); len(after) > len(before)+2 {
		t.Errorf("%d descriptors became %d over 100 files", len(before), len(after))
	}
}

// Whatever the records hold, each position is accounted for and the batch size changes nothing.
func FuzzRecords(f *testing.F) {
	run := small(f, "Jungfrau", complete(1, 1, 2, 4))
	seed := must(os.ReadFile(run.data(0, 0)))
	f.Add(seed, seed)
	f.Add(seed[160:], seed[:400])
	f.Fuzz(func(t *testing.T, a, b []byte) {
		run := newFixture(t, "Jungfrau", 4, 6, 2, 1)
		write(t, run.data(0, 0), a)
		write(t, run.data(1, 0), b)
		var results []string
		for _, batch := range []int{1, 3} {
			r, err := Open(run.master(nil), Options{})
			if err != nil {
				return
			}
			numbers, pixels, err := drain[uint16](r, batch)
			if s := r.Stats(); err == nil && s.Delivered+s.Incomplete+s.ForcedGain < r.Info().Frames || s.Missing < 0 {
				t.Errorf("%s for %d positions", summary(r), r.Info().Frames)
			}
			results = append(results, fmt.Sprint(numbers, pixels, err == nil))
			r.Close()
		}
		if results[0] != results[1] {
			t.Errorf("the result depends on the batch: %q", results)
		}
	})
}

func BenchmarkRead(b *testing.B) {
	const frames, batch = 256, 64
	f := newFixture(b, "Moench", 400, 400, 1, 1)
	f.perFile = frames
	f.port(0, 0, 0, 400, 400, complete(50, upTo(1, frames)...))
	for name, keys := range map[string]object{"plain": nil, "adc_order": {"Analog Samples": 5000, "Ten Giga": 1}} {
		b.Run(name, func(b *testing.B) {
			r, into := open(b, f.master(keys), Options{}), must(frame.New(device.CPU(), frame.Uint16, batch, 400, 400))
			b.SetBytes(int64(into.ByteSize()))
			for b.Loop() {
				if must(r.Read(b.Context(), into)); r.Tell() == frames {
					must(0, r.Seek(0))
				}
			}
		})
	}
}
