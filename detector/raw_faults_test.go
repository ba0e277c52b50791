package detector

import (
	"encoding/binary"
	"image"
	"os"
	"slices"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

func TestOverwrittenRun(t *testing.T) {
	for name, c := range map[string]struct {
		old, own []uint64
		keys     object // nil for no master
	}{
		"both count from 1":        {upTo(1, 12), upTo(1, 3), object{"Frames in File": 3}},
		"two files of four":        {upTo(1, 12), upTo(1, 6), object{"Frames in File": 6}},
		"a short last file":        {upTo(1, 12), upTo(13, 16), object{"Frames in File": 4}},
		"only the frames planned":  {upTo(1, 12), upTo(1, 3), object{"Total Frames": 3}},
		"the older run's master":   {upTo(1, 12), upTo(13, 15), object{"Frames in File": 12}},
		"no master, a later count": {upTo(1, 12), upTo(13, 18), nil},
		"no master, a short file":  {upTo(1, 12), upTo(1, 2), nil},
	} {
		for ports := 1; ports <= 2; ports++ {
			f := newFixture(t, Jungfrau, 4, 1024, ports, 1)
			for port := range ports {
				f.port(port, 99, 0, 4, 1024, complete(1, c.old...)) // with other pixels
				f.port(port, 4*port, 0, 4, 1024, complete(1, c.own...))
			}
			path := f.data(0, 0)
			if f.keys["Max Frames Per File"] = 3; c.keys != nil {
				path = f.master(c.keys)
			}
			t.Run(name, func(t *testing.T) {
				r := open(t, path, Options{Rows: 4 * ports, Cols: 1024})
				expect(t, r, 5, c.own, pixel)
				expectCodes(t, r.Stats(), "leftover_files")
				if m := r.Metadata(); m.Frames != len(c.own) || m.DataFiles != ports*((len(c.own)+2)/3) {
					t.Errorf("%d frames in %d files", m.Frames, m.DataFiles)
				}
			})
		}
	}
}

// expectCodes passes over short_run, which follows from others.
func expectCodes(t testing.TB, s frame.SourceStats, want ...string) {
	t.Helper()
	var got []string
	for _, w := range s.Warnings {
		if w.Code != "short_run" {
			got = append(got, w.Code)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got the warnings %v, want %v", s.Warnings, want)
	}
}

func TestOtherLeftovers(t *testing.T) {
	f := small(t, Moench, complete(1, upTo(1, 9)...))
	f.keys["Max Frames Per File"] = 3
	r := open(t, f.master(object{"Frames in File": 9, "Total Frames": 3}), Options{}) // started three times
	expect(t, r, 4, upTo(1, 9), pixel)
	expectSummary(t, r, "9 0 0 0")

	r = open(t, f.master(object{"Frames in File": 2}), Options{})
	expect(t, r, 4, upTo(1, 9), pixel)
	expectSummary(t, r, "9 0 0 0 stale_master")

	f.port(1, 4, 0, 4, 6, complete(1, 1, 2))
	r = open(t, f.master(object{"Frames in File": 9}), Options{})
	expect(t, r, 4, upTo(1, 9), pixel)
	expectSummary(t, r, "9 0 0 0 leftover_files")

	write(t, f.data(0, 0), nil) // no packet came
	refused(t, f.master(object{"Frames in File": 0}), Options{}, "wrote no frames")

	// The master counts the first port, which has discarded more than the second.
	f = newFixture(t, Jungfrau, 4, 6, 2, 1)
	for port, own := range [][]uint64{{1, 5, 9}, upTo(1, 9)} {
		f.port(port, 99, 0, 4, 6, complete(1, upTo(1, 15)...))
		f.port(port, 4*port, 0, 4, 6, complete(1, own...))
	}
	r = open(t, f.master(object{"Frames in File": 3, "Max Frames Per File": 3}), Options{})
	expect(t, r, 4, []uint64{1, 5, 9}, pixel)
	expectSummary(t, r, "3 6 0 0 incomplete_frames leftover_files")
}

// exposed returns records of these exposures from a module that counts so far ahead. Their pixels are the exposures'.
func exposed(ahead int, clock func(exposure uint64) uint64, exposures ...uint64) []rec {
	records := complete(1, exposures...)
	for i, n := range exposures {
		records[i].edit = func(h []byte) {
			binary.LittleEndian.PutUint64(h, n+uint64(ahead))
			binary.LittleEndian.PutUint64(h[24:], clock(n))
		}
	}
	return records
}

func TestModuleCountsAhead(t *testing.T) {
	steady := func(n uint64) uint64 { return 10_000 * (n - 11) }
	late := func(n uint64) uint64 { return steady(n) + 10_000 } // a clock that started one period sooner
	none := func(uint64) uint64 { return 0 }
	all, gappy := upTo(11, 40), slices.Delete(upTo(11, 40), 5, 6)
	for name, c := range map[string]struct {
		first, second []rec
		planned       int
		want          []uint64
		codes         []string
	}{
		"ahead":        {exposed(0, steady, all...), exposed(1, steady, all...), 0, all, []string{"ports_realigned"}},
		"behind":       {exposed(0, steady, all...), exposed(-7, steady, all...), 30, all, []string{"ports_realigned"}},
		"no clocks":    {exposed(0, none, all...), exposed(1, none, all...), 0, all, []string{"ports_realigned"}},
		"own clocks":   {exposed(0, steady, all...), exposed(2, late, gappy...), 30, gappy, []string{"incomplete_frames", "ports_realigned"}},
		"ahead, ended": {exposed(0, steady, all...), exposed(1, steady, all[:29]...), 99, all[:29], []string{"incomplete_frames", "ports_realigned"}},
		"ahead, begun": {exposed(0, steady, all[1:]...), exposed(1, steady, all...), 30, all[1:], []string{"incomplete_frames", "ports_realigned"}},
		"clean":        {exposed(0, steady, all...), exposed(0, late, all...), 30, all, nil},
		"first lost":   {exposed(0, none, all...), exposed(0, none, all[1:]...), 0, all[1:], []string{"incomplete_frames"}},
		"ends lost":    {exposed(0, steady, all[:29]...), exposed(0, steady, all[1:]...), 0, all[1:29], []string{"incomplete_frames"}},
		"of 30, ends":  {exposed(0, none, all[:29]...), exposed(0, none, all[1:]...), 30, all[1:29], []string{"incomplete_frames"}},
		"no telling":   {exposed(0, none, all[:28]...), exposed(0, none, all[1:]...), 0, all[1:28], []string{"incomplete_frames", "ports_out_of_step"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, Jungfrau, 2, 5, 2, 1)
			f.port(0, 0, 0, 2, 5, c.first)
			f.port(1, 2, 0, 2, 5, c.second)
			path := f.master(object{"Total Frames": c.planned})
			r := open(t, path, Options{})
			expect(t, r, 7, c.want, pixel)
			expectCodes(t, r.Stats(), c.codes...)
			if len(c.want) == len(all) {
				expect(t, open(t, path, Options{From: 9}), 7, all[9:], pixel)
				expectAsFiles(t, path, 4)
			}
		})
	}
	f := newFixture(t, Jungfrau, 2, 5, 2, 1)
	f.port(0, 0, 0, 2, 5, exposed(0, none, all...))
	f.port(1, 2, 0, 2, 5, exposed(3, none, all[:29]...))
	refused(t, f.master(object{"Total Frames": 30}), Options{}, "14 to 42", "11 to 40", "nextframenumber")
	f.port(0, 0, 0, 2, 5, exposed(0, steady, all...))
	f.port(1, 2, 0, 2, 5, exposed(500, steady, all...))
	refused(t, f.master(nil), Options{}, "different runs")

	f.port(1, 2, 0, 2, 5, exposed(0, func(n uint64) uint64 { return steady(n + n/30) }, all...)) // it misses a trigger
	r := open(t, f.master(nil), Options{})
	expect(t, r, 7, all, pixel)
	expectCodes(t, r.Stats(), "ports_out_of_step")
	if tally := r.tally; tally.slips != 1 || tally.firstSlip != 30 {
		t.Errorf("%d slips from frame %d on", tally.slips, tally.firstSlip)
	}
}

// lossy returns a record of a port with so many packets, of which those given did not come.
func lossy(number uint64, packets int, lost ...int) rec {
	return rec{number: number, packets: packets - len(lost), edit: func(h []byte) {
		for p := range packets {
			if !slices.Contains(lost, p) {
				h[48+p/8] |= 1 << (p % 8)
			}
		}
	}}
}

// roiOfTwoPorts has rows 201 to 298 of a JUNGFRAU: packets 50 to 63 of its first port, and 0 to 10 of its second.
func roiOfTwoPorts(t *testing.T) string {
	f := newFixture(t, Jungfrau, 256, 1024, 2, 1)
	twice := lossy(5, 64, 55) // another packet came twice, so the count is full
	twice.packets = 64
	forced := lossy(7, 64, 60)
	forced.state = 1 << 12
	f.port(0, 201, 100, 55, 8, []rec{lossy(1, 64, 0, 49), lossy(2, 64, 50), lossy(3, 64), lossy(4, 64), twice, lossy(6, 64), forced, {number: 8}})
	f.port(1, 256, 100, 43, 8, []rec{lossy(1, 64, 11, 63), lossy(2, 64), lossy(3, 64, 1, 2, 10), lossy(4, 64, 40), lossy(5, 64), lossy(7, 64), {number: 8}})
	return f.master(object{"Receiver Roi": roi(100, 107, 201, 298), "Number of UDP Interfaces": 2})
}

func TestPacketsLostOutsideTheROI(t *testing.T) {
	r := open(t, roiOfTwoPorts(t), Options{})
	expect(t, r, 3, []uint64{1, 4}, func(n uint64, y, x int) uint16 { return pixel(n, y+201, x+100) })
	expectSummary(t, r, "2 6 0 0 incomplete_frames")
}

// expectSalvaged reads all of src. Want has the lost parts of each frame to deliver.
func expectSalvaged(t *testing.T, src frame.Source, batch int, want map[uint64][]image.Rectangle, value func(n uint64, y, x int) uint16) {
	t.Helper()
	info, frames, salvaged, lostPixels := src.Info(), 0, 0, 0
	into := must(frame.New(device.CPU(), frame.Uint16, batch, info.Rows, info.Cols))
	for s, err := src.Read(patient(t), into); err == nil; s, err = src.Read(patient(t), into) {
		for i, n := range s.Numbers {
			one := must(s.Slice(i, i+1))
			lost, wanted := want[n]
			if got := slices.Concat(one.Lost...); !wanted || !slices.Equal(got, lost) {
				t.Fatalf("frame %d has lost %v, want %v", n, got, lost)
			}
			for p, got := range must(frame.Data[uint16](one.Array)) {
				at := image.Pt(p%info.Cols, p/info.Cols)
				right := value(n, at.Y, at.X)
				if slices.ContainsFunc(lost, at.In) {
					right = 0
					lostPixels++
				}
				if got != right {
					t.Fatalf("frame %d has %d at %v, want %d", n, got, at, right)
				}
			}
			frames, salvaged = frames+1, salvaged+min(len(lost), 1)
		}
	}
	if s := src.Stats(); frames != len(want) || s.Delivered != frames || s.Salvaged != salvaged || s.LostPixels != lostPixels {
		t.Errorf("%d frames of %d came, %d of them without %d pixels, and the stats are %+v", frames, len(want), salvaged, lostPixels, s)
	}
}

func TestSalvage(t *testing.T) {
	path := roiOfTwoPorts(t)
	rows := func(from, to int) image.Rectangle { return image.Rect(0, from-201, 8, to-201) }
	for _, batch := range []int{1, 3, 20} {
		r := open(t, path, Options{Salvage: true})
		expectSalvaged(t, r, batch, map[uint64][]image.Rectangle{
			1: nil, 2: {rows(201, 204)}, 3: {rows(260, 268), rows(296, 299)}, 4: nil, 5: {rows(220, 224)}, 6: {rows(256, 299)},
		}, func(n uint64, y, x int) uint16 { return pixel(n, y+201, x+100) })
		expectSummary(t, r, "6 2 0 0 incomplete_frames salvaged_frames")
	}
	refused(t, path, Options{Salvage: true, KeepIncomplete: true}, "exclude")

	// Rows that are not read out are not lost.
	f := newFixture(t, Moench, 400, 400, 1, 1)
	var unread []int
	for p := range 23 {
		unread = append(unread, p, 49-p)
	}
	f.port(0, 0, 0, 400, 400, []rec{lossy(1, 50, unread...), lossy(2, 50, append(unread, 24)...)})
	expectSalvaged(t, open(t, f.master(object{"Number of rows": 32}), Options{Salvage: true}), 2,
		map[uint64][]image.Rectangle{1: nil, 2: {image.Rect(0, 192, 400, 200)}}, pixel)
}

func TestStaleROI(t *testing.T) {
	for _, frames := range []uint64{1, 2, 5} {
		f := newFixture(t, Moench, 20, 30, 2, 1)
		f.port(0, 0, 0, 20, 30, complete(1, upTo(5, 4+frames)...))
		f.port(1, 20, 0, 20, 30, complete(1, upTo(5, 4+frames)...))
		for _, old := range []object{roi(3, 9, 15, 24), roi(3, 9, 2, 4), roi(0, 29, 20, 39), roi(0, 99, 0, 99)} {
			r := open(t, f.master(object{"Receiver Roi": old}), Options{})
			if m := r.Metadata(); m.Rows != 40 || m.Cols != 30 || m.ROIs != nil {
				t.Fatalf("with %v: got %+v", old, m)
			}
			expect(t, r, 2, upTo(5, 4+frames), pixel)
			expectCodes(t, r.Stats(), "stale_roi")
		}
		// The ROI is in force, and the other port's files are an older run's.
		f.port(1, 20, 0, 20, 30, complete(1, upTo(50, 49+frames)...))
		r := open(t, f.master(object{"Receiver Roi": roi(0, 29, 20, 39)}), Options{})
		expect(t, r, 2, upTo(50, 49+frames), func(n uint64, y, x int) uint16 { return pixel(n, y+20, x) })
		expectCodes(t, r.Stats(), "leftover_files")
	}
}

func placed(packets, row, column int) []rec {
	records := complete(packets, 1, 2)
	for i := range records {
		records[i].edit = func(h []byte) { h[34], h[36] = byte(row), byte(column) }
	}
	return records
}

func TestWrongPlacesInHeaders(t *testing.T) {
	f := newFixture(t, Moench, 200, 400, 2, 1)
	f.port(0, 0, 0, 200, 400, placed(25, 0, 0))
	f.port(1, 200, 0, 200, 400, placed(25, 0, 1))
	r := open(t, f.data(0, 0), Options{Rows: 400, Cols: 400})
	expect(t, r, 2, upTo(1, 2), pixel)
	expectSummary(t, r, "2 0 0 0")
	refused(t, f.data(0, 0), Options{Rows: 200, Cols: 800}, "400 rows and 400 columns")
	refused(t, f.data(0, 0), Options{Rows: 800, Cols: 200}, "400 rows and 400 columns")
	expect(t, open(t, f.master(object{"Geometry": nil}), Options{}), 2, upTo(1, 2), pixel)

	// Two modules side by side, whose headers stack them.
	f = newFixture(t, Moench, 400, 400, 1, 2)
	f.port(0, 0, 0, 400, 400, placed(50, 0, 0))
	f.port(1, 0, 400, 400, 400, placed(50, 1, 0))
	expect(t, open(t, f.data(0, 0), Options{Rows: 400, Cols: 800}), 2, upTo(1, 2), pixel)
	expect(t, open(t, f.master(object{"Geometry": nil}), Options{Rows: 400, Cols: 800}), 2, upTo(1, 2), pixel)

	// An ROI hides the ports' shape. Their packets still tell the halves of one module from two modules.
	for packets, want := range map[int]string{64: "2 0 0 0", 128: "2 0 0 0 assumed_geometry"} {
		f = newFixture(t, Jungfrau, 4, 6, 2, 1)
		f.port(0, 0, 0, 4, 6, placed(packets, 0, 0))
		f.port(1, 4, 0, 4, 6, placed(packets, packets/128, 1-packets/128))
		r = open(t, f.data(0, 0), Options{Rows: 8, Cols: 6})
		expect(t, r, 2, upTo(1, 2), pixel)
		expectSummary(t, r, want)
	}
}

func TestEmptyAndNewMasters(t *testing.T) {
	f := small(t, Moench, complete(1, 1, 2))
	path := f.master(object{"Version": 8.1})
	expect(t, open(t, path, Options{}), 2, upTo(1, 2), pixel)
	must(0, os.Truncate(path, 0))
	for _, name := range []string{path, f.data(0, 0)} {
		refused(t, name, Options{}, path+" is empty", "--shape")
		r := open(t, name, Options{Rows: 4, Cols: 6})
		expect(t, r, 2, upTo(1, 2), pixel)
		expectSummary(t, r, "2 0 0 0 empty_master")
	}
}
