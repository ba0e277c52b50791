package cli

import (
	"bytes"
	"encoding/binary"
	"testing"
)

func TestWarningsOfFrames(t *testing.T) {
	sh := newShell(t)
	when := func(cond bool, changed, v uint16) uint16 {
		if cond {
			return changed
		}
		return v
	}
	for _, c := range []struct {
		code, run, flags string
		change           func(frame, pixel int, v uint16) uint16
	}{
		{"padded_darks", "dark", "", func(f, p int, v uint16) uint16 { return when(f == 9 && p < 512, 0xFFFF, v) }},
		{"photons_in_darks", "dark", "", func(f, p int, v uint16) uint16 { return when((f+p)%150 == 0, v+1200, v) }},
		{"dead_pixels", "dark", "", func(_, p int, v uint16) uint16 { return when(p == 70, 4655, v) }},
		{"noisy_pixels", "dark", "", func(f, p int, v uint16) uint16 { return when(p == 70, v-500+uint16(f%2)*1000, v) }},
		{"dark_mismatch", "dark", "", func(_, _ int, v uint16) uint16 { return v + 300 }},
		{"common_mode", "dark", "", func(f, _ int, v uint16) uint16 { return v - 20 + uint16(f%2)*40 }},
		{"common_mode", "data", "", func(f, _ int, v uint16) uint16 { return v - 20 + uint16(f%2)*40 }},
		{"padded_frames", "data", "", func(f, p int, v uint16) uint16 { return when(f == 9 && p < 512, 0xFFFF, v) }},
		{"lost_lock", "data", "", func(f, _ int, v uint16) uint16 { return when(f >= 70, v-500, v) }},
		{"always_firing_pixels", "data", "", func(_, p int, v uint16) uint16 { return when(p == 70, v+3000, v) }},
		{"never_quiet_pixels", "data", "", func(_, p int, v uint16) uint16 { return when(p == 70, v-3000, v) }},
		{"saturated_values", "data", "--dtype int16", func(f, p int, v uint16) uint16 { return when(f == 3 && p == 70, 60000, v) }},
		{"large_drift", "data", "--pedestal-window 20 --epoch 1", func(f, _ int, v uint16) uint16 { return when(f > 50, v-uint16(f-50)*7/4, v) }},
		{"few_quiet_samples", "data", "--size 9", func(f, p int, v uint16) uint16 {
			return when((p%testCols+f)%5 == 0 && p/testCols%5 == f/5%5, v+1200, v)
		}},
	} {
		sh.alter(c.run+".npy", "bad.npy", c.change)
		line := map[string]string{"dark": "find data.npy --dark bad.npy ", "data": "find bad.npy --dark dark.npy "}[c.run]
		sh.json(line+c.flags+" -o a.clust --force", c.code, "...")
		if !bytes.Contains(sh.read("a.clust.json"), []byte(c.code)) {
			t.Errorf("%s is not in the sidecar", c.code)
		}
	}
	sh.json("pedestal dark.npy --frames 50 -o few.npz", "few_darks")
	sh.json("find data.npy --pedestal few.npz", "few_darks")
}

func TestWrittenMaskCuresItsWarnings(t *testing.T) {
	sh := newShell(t)
	sh.alter("dark.npy", "dark.npy", func(_, p int, v uint16) uint16 { return map[bool]uint16{true: 0, false: v}[p == 300] })
	sh.alter("data.npy", "data.npy", func(_, p int, v uint16) uint16 {
		return map[bool]uint16{true: 0, false: v + map[int]uint16{70: 3000}[p]}[p == 300]
	})
	sh.json("pedestal dark.npy --write-mask dead.npy", "dead_pixels")
	sh.json(findNpy+"--mask dead.npy --write-mask bad.npy", "always_firing_pixels")
	for name, want := range map[string]map[int]uint8{"dead.npy": {300: 1}, "bad.npy": {300: 128, 70: 8}} {
		for p, got := range loadNpy[uint8](sh, name) {
			if got != want[p] {
				t.Errorf("%s: pixel %d is %d, want %d", name, p, got, want[p])
			}
		}
	}
	sh.json(findNpy + "--mask bad.npy")
	sh.json("pedestal dark.npy --mask bad.npy -o p.npz")
}

func TestWarningsOfRawFiles(t *testing.T) {
	sh := newShell(t)
	const data = "data_d0_f0_0.raw"
	clean := sh.read(data)
	lose := func(frames int) func(int, []byte) {
		return func(f int, record []byte) {
			if f >= 20 && f < 20+frames {
				record[12] = 0
			}
		}
	}
	sh.patch(data, lose(1))
	sh.has(sh.json(findRaw), "frames", 149, "skipped_frames", 1)
	sh.patch(data, lose(5))
	sh.has(sh.json(findRaw, "incomplete_frames"), "frames", 145, "skipped_frames", 5)
	sh.has(sh.json("convert "+data+" c.npy", "incomplete_frames"), "frames", 145, "skipped_frames", 5)
	sh.has(sh.json("find "+data+" --dark-frames 100", "incomplete_frames", "..."), "frames", 45, "stats.pedestal.frames", 100)

	sh.write(data, clean)
	sh.patch(data, func(f int, record []byte) { binary.LittleEndian.PutUint64(record, 1<<32+2*uint64(f)) })
	sh.json(findRaw+"-o wide.clust", "missing_frames", "wide_frame_numbers")
	sh.has(sh.json("info wide.clust"), "last_frame_number", 298, "sidecar.first_frame_number", 1<<32)

	sh.write(data, clean[:len(clean)-10])
	sh.has(sh.json(findRaw, "truncated_file", "..."), "frames", 149)
	sh.json("info "+data, "truncated_file", "...")
}

func TestWarningsOfJungfrau(t *testing.T) {
	sh := newShell(t)
	sh.ok("simulate . --detector jungfrau --rows 40 --cols 48 --darks 200 --frames 20 --force")
	sh.json(findRaw)
	sh.patch("dark_d0_f0_0.raw", func(f int, record []byte) {
		if f >= 190 {
			record[41] |= 0x10
		}
	})
	sh.patch("data_d0_f0_0.raw", func(f int, record []byte) {
		if f == 4 {
			record[112+201] |= 0x40
		}
	})
	sh.has(sh.json(findRaw, "forced_gain", "gain_switched"), "stats.pedestal.frames", 190, "stats.switched_pixels", 1)
	sh.patch("data_d0_f0_0.raw", func(f int, record []byte) { record[41] = byte(f % 2) })
	sh.fails(exitFailed, findRaw, "storage cell")
}

func TestRowsNotReadOutAreMasked(t *testing.T) {
	sh := newShell(t)
	sh.ok("simulate . --darks 3 --frames 2 --force")
	master := sh.read("data_master_0.json")
	sh.write("data_master_0.json", bytes.Replace(master, []byte(`"Number of rows": 400`), []byte(`"Number of rows": 208`), 1))
	records := sh.read("data_d0_f0_0.raw")
	records[12], records[len(records)/2+12] = 26, 26 // packets of 8 rows
	sh.write("data_d0_f0_0.raw", records)

	sh.json("convert data_master_0.json a.npy", "unread_pixels")
	sh.json("convert data_master_0.json b.npy --write-mask m.npy")
	sh.json(findRaw+"-o raw.clust", "...")
	sh.json("find b.npy --dark dark_master_0.json --mask m.npy -o npy.clust", "...")
	sh.same("raw.clust", "npy.clust")
	if masked := bytes.Count(loadNpy[uint8](sh, "m.npy"), []byte{128}); masked != 192*400 {
		t.Errorf("%d pixels are masked", masked)
	}
}
