package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image/png"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/gputest"
)

func (sh shell) sidecar(path string) (r reply) {
	sh.Helper()
	sh.must(json.Unmarshal(sh.read(path+".json"), &r))
	return r
}

// values counts all that a histogram has seen.
func (sh shell) values(path string) int {
	r := sh.sidecar(path)
	total := r.count("below") + r.count("above") + r.count("nan")
	for _, n := range loadNpy[uint32](sh, path) {
		total += int(n)
	}
	return total
}

// eachDevice gives a new shell, and the flag that picks the device.
func eachDevice(t *testing.T, f func(sh shell, on string)) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) { f(newShell(t), " --device "+dev.Info().ID) })
}

func TestHistCountsRawValues(t *testing.T) {
	eachDevice(t, func(sh shell, on string) {
		data := loadNpy[uint16](sh, "data.npy")
		lo := int(slices.Min(data)) + 100
		const bins, width = 50, 4
		want, below, above := make([]uint32, testPixels*bins), 0, 0
		for i, v := range data {
			switch x := int(v) - lo; {
			case x < 0:
				below++
			case x >= bins*width:
				above++
			default:
				want[i%testPixels*bins+x/width]++
			}
		}
		for _, run := range []string{"data.npy", "data_master_0.json --batch 7", "data.npy --threads 1 --batch 1"} {
			r := sh.json(fmt.Sprintf("hist %s -o h.npy --bins %d --range %d:%d --plot h.png --force%s", run, bins, lo, lo+bins*width, on), "outside_range")
			sh.has(r, "frames", 150, "histogram.below", below, "outputs", []string{"h.npy", "h.npy.json", "h.png"})
			sh.has(sh.sidecar("h.npy"), "format_version", 1, "frames", 150, "below", below, "above", above, "nan", 0, "finished", true,
				"axis", reply{"bins": bins, "lo": lo, "hi": lo + bins*width, "dtype": "float32"}, "count_type", "uint32", "settings.pedestal", "none")
			if !slices.Equal(loadNpy[uint32](sh, "h.npy"), want) {
				sh.Errorf("%s: wrong counts", run)
			}
		}
		_, err := png.Decode(bytes.NewReader(sh.read("h.png")))
		sh.must(err)
	})
}

func TestFindFillsTheHistogramOfHist(t *testing.T) {
	eachDevice(t, func(sh shell, on string) {
		for _, pedestal := range []string{"--dark dark.npy", "--dark dark.npy --epoch 0", "--dark dark.npy --pedestal-window 100 --epoch 9 --frames 20:", "--dark-frames 40"} {
			line := " data.npy --force " + pedestal
			sh.ok("hist" + line + " -o want.npy --bins 200 --device cpu")
			sh.ok("find" + line + " -o want.clust --n-sigma 6 --device cpu")
			for _, batch := range []string{"", " --batch 11"} {
				sh.ok("find"+line+" -o got.clust --n-sigma 6 --hist got.npy --hist-bins 200"+batch+on, "200 bins over")
				sh.same("got.npy", "want.npy")
				sh.same("got.npy.json", "want.npy.json")
				sh.same("got.clust", "want.clust")
			}
		}
	})
}

// Large batches are counted where the pipeline put them, and small ones are collected first.
func TestHistOfLargeFrames(t *testing.T) {
	eachDevice(t, func(sh shell, on string) {
		sh.ok("simulate big --format npy --rows 512 --cols 1024 --darks 4 --frames 3")
		const frames, pixels = 330, 512 * 1024
		saveNpy(sh, "big.npy", slices.Repeat(loadNpy[uint16](sh, "big/data.npy"), frames/3), frames, 512, 1024)
		const line = "hist big.npy --dark big/dark.npy --bins 4 --range -50:50 --force -o "
		sh.ok(line + "small.npy --batch 9" + on)
		sh.ok(line + "large.npy --batch 80" + on)
		if sh.same("small.npy", "large.npy"); sh.values("large.npy") != frames*pixels {
			sh.Errorf("%d values, want %d", sh.values("large.npy"), frames*pixels)
		}
	})
}

func TestRangeFromTheFirstFrames(t *testing.T) {
	eachDevice(t, func(sh shell, on string) {
		sh.alter("data.npy", "hot.npy", func(frame, pixel int, v uint16) uint16 {
			switch {
			case pixel == 5 || pixel == 900:
				return 60000
			case frame == 3 && pixel > 1500:
				return math.MaxUint16
			}
			return v
		})
		const line = "hist hot.npy --dark dark.npy --bins 100 --force -o "
		_, _, stderr := sh.run(line + "want.npy --device cpu")
		r := sh.sidecar("want.npy")
		lo, hi := r.get("axis.lo").(float64), r.get("axis.hi").(float64)
		if !strings.Contains(stderr, fmt.Sprintf("range is %v:%v", lo, hi)) || lo > -30 || hi < 500 || hi > 10000 || math.Mod(hi-lo, 100) != 0 {
			sh.Errorf("range %v:%v\n%s", lo, hi, stderr)
		}
		if got := sh.values("want.npy"); got != 150*testPixels {
			sh.Errorf("%d values, want %d", got, 150*testPixels)
		}
		for _, flags := range []string{"--batch 1", "--batch 50", "--batch 1000", "--range-from want.npy", fmt.Sprintf("--range %v:%v", lo, hi)} {
			sh.ok(line + "got.npy " + flags + on)
			sh.same("got.npy", "want.npy")
			sh.same("got.npy.json", "want.npy.json")
		}
		for _, constant := range []float32{0, -3e-20, 1e9} {
			saveNpy(sh, "flat.npy", slices.Repeat([]float32{constant}, 8), 2, 2, 2)
			sh.has(sh.json("hist flat.npy -o flat_h.npy --bins 9 --force"+on), "frames", 2, "histogram.below", 0, "histogram.above", 0)
		}
	})
}

func TestHistWarns(t *testing.T) {
	sh := newShell(t)
	sh.json("hist data.npy --dark dark.npy -o a.npy --bins 100")
	sh.json("hist dark.npy --dark-frames 20 -o b.npy --bins 100", "few_darks", "...")
	sh.saveFrames("flat.npy", make([]uint16, 256*testPixels))
	const flat = "hist flat.npy -o c.npy --bins 2 --range 0:2 --count-type uint8 --force"
	sh.has(sh.json(flat, "saturated_counts"), "histogram.saturated_bins", testPixels)
	sh.json(flat + " --frames 255")
}

func TestHistChecksItsFrames(t *testing.T) {
	eachDevice(t, func(sh shell, on string) {
		for code, change := range map[string]func(frame, pixel int, v uint16) uint16{
			"dark_mismatch": func(_, _ int, v uint16) uint16 { return v + 300 },
			"lost_lock":     func(f, _ int, v uint16) uint16 { return v + uint16(min(f/70, 1))*300 },
			"padded_frames": func(f, p int, v uint16) uint16 { return map[bool]uint16{true: 0xFFFF, false: v}[f == 9 && p < 512] },
		} {
			sh.alter("data.npy", "bad.npy", change)
			for _, line := range []string{"hist -o h.npy --bins 9 --range -999:9999", "find --hist h.npy --hist-bins 9 --hist-range -999:9999"} {
				_, _, stderr := sh.run(line + " bad.npy --dark dark.npy --force" + on)
				if strings.Count(stderr, "["+code+"]") != 1 || !bytes.Contains(sh.read("h.npy.json"), []byte(code)) {
					sh.Errorf("%s: want %s once, and in the sidecar:\n%s", line, code, stderr)
				}
			}
		}
	})
}

func TestHistRefuses(t *testing.T) {
	sh := newShell(t)
	sh.ok("hist data.npy -o h.npy --bins 10")
	saveNpy(sh, "nan.npy", []float64{math.NaN(), math.Inf(1)}, 1, 1, 2)
	saveNpy(sh, "wide.npy", make([]uint16, 2*2048*2048), 2, 2048, 2048)
	for _, c := range []struct {
		status     int
		line, text string
	}{
		{exitUsage, "hist data.npy --bins 3", "give -o"},
		{exitUsage, "hist data.npy -o x.npy", "give --bins"},
		{exitUsage, "hist data.npy -o x.npy --bins 65537", "1 to 65536"},
		{exitUsage, "hist data.npy -o x.npy --range 0:1 --range-from h.npy", "not both"},
		{exitUsage, "hist data.npy -o x.npy --bins 3 --dark dark.npy --dark-frames 5", "at most one"},
		{exitUsage, "hist data.npy -o data.npy --bins 3 --force", "would replace the input"},
		{exitUsage, "hist data.npy -o h.npy --range-from h.npy --force", "would replace the input"},
		{exitUsage, findNpy + "--hist x.npy", "needs --hist-bins"},
		{exitUsage, findNpy + "--hist-bins 5", "need --hist"},
		{exitFailed, "hist data.npy -o h.npy --bins 3", "exists"},
		{exitFailed, "hist data.npy -o x.npy --bins 3 --range 1:1.00000001", "float32"},
		{exitFailed, "hist data.npy -o x.npy --bins 3 --range-from h.npy", "h.npy has 10 bins"},
		{exitFailed, "hist data.npy -o x.npy --range-from dark.npy", "dark.npy.json is missing"},
		{exitFailed, "hist nan.npy -o x.npy --range-from h.npy", "float32 axis"},
		{exitFailed, "hist nan.npy -o x.npy --bins 3", "nan.npy: no range"},
		{exitFailed, "hist nan.npy -o x.npy --bins 3 --dark dark.npy", "raw integers"},
		// Training would fail too, so these show that memory is checked before it.
		{exitFailed, "hist wide.npy -o x.npy --bins 65536 --count-type uint64 --dark-frames 9", "2048.00 GiB"},
		{exitFailed, "find wide.npy --hist x.npy --hist-bins 65536 --dark-frames 9", "1024.00 GiB"},
	} {
		sh.fails(c.status, c.line, c.text)
	}
}
