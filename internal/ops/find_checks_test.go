package ops

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
)

const boardRows, boardCols, boardPixels = 24, 32, 24 * 32

// board returns frames in which each pixel is level+4 and level−4 in turn, out of step with its neighbours.
func board(level, frames int) []uint16 {
	pixels := make([]uint16, frames*boardPixels)
	for i := range pixels {
		pixels[i] = uint16(level + 4 - 8*((i/boardPixels+i/boardCols+i)%2))
	}
	return pixels
}

// boardInputs has the pedestal of a board at 1000.
func boardInputs(pixels []uint16, more tree) tree {
	in := tree{
		"frames": must(frame.Of(pixels, len(pixels)/boardPixels, boardRows, boardCols)), "max_clusters": 0,
		"mean": filled(1000, boardRows, boardCols), "variance": filled(16, boardRows, boardCols),
	}
	for name, value := range more {
		in[name] = value
	}
	return in
}

func warningCodes(t *testing.T, out map[string]frame.Array) (codes []string) {
	t.Helper()
	var warnings []frame.Warning
	if err := json.Unmarshal(data[uint8](out["warnings"]), &warnings); err != nil {
		t.Fatal(err)
	}
	same(t, "n_warnings", out["n_warnings"], []uint32{uint32(len(warnings))})
	for _, w := range warnings {
		codes = append(codes, w.Code)
	}
	return codes
}

func TestFindWarns(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		client := local(t, dev, "find")
		lit, switched := board(1000, 100), board(1000, 100)
		lit[40] += 900
		lit[boardPixels+90] += 900
		switched[40] |= 1 << 14
		// Each clean call comes after one with the same settings that has warned, and so gets its job.
		for i, c := range []struct {
			in   tree
			want string
		}{
			{boardInputs(board(1500, 100), nil), "dark_mismatch"},
			{boardInputs(lit, nil), ""},
			{boardInputs(lit, tree{"max_clusters": 1}), "too_many_clusters"},
			{boardInputs(lit, tree{"max_clusters": 2}), ""},
			{boardInputs(switched, nil), "unnamed_detector"},
			{boardInputs(nil, nil), ""},
			{boardInputs(switched, tree{"detector": "jungfrau"}), "gain_switched"},
			{boardInputs(lit, tree{"detector": "jungfrau"}), ""},
			{boardInputs(switched, tree{"detector": "moench"}), ""},
		} {
			codes := warningCodes(t, fetched(client.Apply(t.Context(), c.in)))
			if c.want == "" && codes != nil || c.want != "" && !slices.Contains(codes, c.want) {
				t.Errorf("call %d has the warnings %v, want %q", i, codes, c.want)
			}
		}
	})
}

func TestFindTakesAMask(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		client, pixels := local(t, dev, "find"), board(1000, 2)
		const first, second = 100, 500
		pixels[first] += 900
		pixels[second] += 900
		for _, masked := range []int{first, second, -1} {
			in, hits := boardInputs(pixels, nil), make([]uint32, boardPixels)
			hits[first], hits[second] = 1, 1
			if masked >= 0 {
				mask := make([]uint8, boardPixels)
				mask[masked], hits[masked] = 7, 0
				resident := must(must(frame.Of(mask, boardRows, boardCols)).To(dev))
				defer resident.Release()
				in["mask"] = resident
			}
			same(t, "hitmap", fetched(client.Apply(t.Context(), in))["hitmap"], hits)
		}
		for want, more := range map[string]tree{
			"every pixel is masked": {"mask": must(frame.Of(slices.Repeat([]uint8{1}, boardPixels), boardRows, boardCols))},
			"mask":                  {"mask": must(frame.Of(make([]uint8, boardPixels), boardCols, boardRows))},
			"jungfrau, moench":      {"detector": "eiger"},
		} {
			if _, err := client.Apply(t.Context(), boardInputs(pixels, more)); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %q", err, want)
			}
		}
	})
}

func TestFindReturnsTheTrackedPedestal(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		client := local(t, dev, "find")
		// Each epoch moves the mean an eighth of the way to the frames' level. The last frames are short of an epoch.
		in := boardInputs(board(1004, 12), tree{"epoch": 8, "pedestal_window": 64})
		for _, want := range []float32{1000.5, 1000.9375} {
			out := fetched(client.Apply(t.Context(), in))
			same(t, "mean", out["mean"], slices.Repeat([]float32{want}, boardPixels))
			same(t, "variance", out["variance"], slices.Repeat([]float32{16}, boardPixels))
			in["mean"], in["variance"] = out["mean"], out["variance"]
		}
		out := fetched(client.Apply(t.Context(), boardInputs(nil, tree{"epoch": 8, "pedestal_window": 64})))
		same(t, "the mean after no frames", out["mean"], slices.Repeat([]float32{1000}, boardPixels))
	})
}
