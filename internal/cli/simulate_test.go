package cli

import (
	"crypto/sha256"
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/photonflow/photonflow/internal/line"
)

// Recorded figures and users' scripts rely on a seed giving the same run.
func TestSimulateKeepsItsFrames(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the sums are from amd64; other processors may round differently")
	}
	sh := newShell(t)
	r := sh.json("simulate g --format npy --rows 31 --cols 45 --darks 5 --frames 20 --seed 7 --drift 30")
	for name, want := range map[string]string{"dark": "868944f985c9793f", "data": "cbd4e42ec2135484", "truth": "7657e96c5edbd8f2"} {
		if got := fmt.Sprintf("%x", sha256.Sum256(sh.read("g/"+name+".npy"))); got[:16] != want {
			t.Errorf("%s.npy has the sum %s, want %s…", name, got, want)
		}
	}
	if r["flat"] != nil || r["gain"] != nil {
		t.Errorf("files that nobody asked for: %v", r)
	}
}

func TestSimulatedGainsGiveTheLinesEnergies(t *testing.T) {
	sh := newShell(t)
	const side, pixels, frames = 32, 32 * 32, 400
	const run = " --rows 32 --cols 32 --darks 400 --frames 400 --drift 0 --occupancy 0.5 --format npy "
	r := sh.json("simulate s" + run + "--flats 400 --sample edge --gain-spread 0.2 --line cu:3 --line 4.02,Fe:0.5")
	sh.has(r, "flats", frames)

	keV := map[string]float64{}
	truth := loadNpy[float64](sh, "s/truth.npy")
	for p := range slices.Chunk(truth, 4) {
		keV[fmt.Sprintf("%.3f", p[3]/1200*8.04)] += 4 / float64(len(truth))
		if p[2] > 25 {
			t.Fatalf("the photon %v is behind the edge", p)
		}
	}
	var meanKeV float64
	for text, share := range map[string]float64{"Cu": 3 / 4.5, "4.02": 1 / 4.5, "Fe": 0.5 / 4.5} {
		energy, err := line.Energy(text)
		sh.must(err)
		meanKeV += share * energy
		if got := keV[fmt.Sprintf("%.3f", energy)]; math.Abs(got-share) > 0.005 {
			t.Errorf("%s has a share of %.3f, want %.3f", text, got, share)
		}
	}

	// Divided by its gain, every inner pixel of the flat field has the same energy, but for the photons' statistics.
	gain := loadNpy[float64](sh, r["gain"].(string))
	dark, flat := loadNpy[uint16](sh, "s/dark.npy"), loadNpy[uint16](sh, r["flat"].(string))
	ratios := make([]float64, pixels)
	for i := range flat {
		ratios[i%pixels] += (float64(flat[i]) - float64(dark[i])) / gain[i%pixels] / (frames * 0.5 * meanKeV)
	}
	var mean, square float64
	for row := 1; row < side-1; row++ {
		for _, ratio := range ratios[row*side+1:][:side-2] {
			mean += ratio / (30 * 30)
			square += (ratio - 1) * (ratio - 1) / (30 * 30)
		}
	}
	if math.Abs(mean-1) > 0.01 || math.Sqrt(square) > 0.06 {
		t.Errorf("the pixels have %.3f ± %.3f of the expected energy", mean, math.Sqrt(square))
	}
}

func TestSimulateWritesAFlatRun(t *testing.T) {
	sh := newShell(t)
	const small = "simulate s --rows 32 --cols 33 --darks 2 --frames 3 --flats 4 --line Mo"
	sh.ok(small, "flat_master_0.json: 4 frames", "gain.npy")
	sh.has(sh.json("info s/flat_master_0.json"), "frames", 4, "cols", 33)
	for flag, text := range map[string]string{
		"--line Au": "Fe Co Ni Cu", "--line Cu:x": "weight", "--line Cu:-1": "weight -1", "--sample star": "edge, bars",
		"--gain-spread 4": "0 to 0.25", "--gain-spread 4%": "such as 0.04", "--sample bars --rows 31": "32x32",
	} {
		sh.fails(exitUsage, "simulate d "+flag, text)
	}
}
