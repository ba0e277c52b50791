package imaging

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/result"
)

func TestPlanesInTheGivenOrder(t *testing.T) {
	for _, planes := range [][]int{{0, 1, 2, 3}, {3, 2, 1, 0}, {1, 2, 3, 0}, {2, 0, 3, 1}, {1, 0, 3, 2}} {
		got := inGivenOrder([]int{0, 0, 1, 10, 2, 20, 3, 30}, planes)
		for i, k := range planes {
			if got[2*i] != k || got[2*i+1] != 10*k {
				t.Errorf("%v: got %v", planes, got)
			}
		}
	}
}

func TestMeans(t *testing.T) {
	counts := []uint32{1, 2, 3, 4, 5, 6, 7, 8, 0, 0, 1, 0, 0, 4, 0, 0}
	if got, want := means(counts, 4, 2), []float64{3.5, 5.5, 1, 0.25}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

const imageSidecar = `{"format_version": 1, "kind": "image", "frames": 7, "finished": true, "inputs": {"data": "a"},
"settings": {"rows": 2, "cols": 3, "zoom": 4, "energy": [[9, 12], [1, 2.5]], "unit": "keV", "roi": [0, 1, 0, 2]},
"sources": [{"data": "a", "time": "b", "frame_range": [0, 7]}], "warnings": [{"code": "c", "message": "d"}]}`

// What is accepted must be fit to describe, and survive being written and read again.
func FuzzImageSidecar(f *testing.F) {
	f.Add([]byte(imageSidecar))
	f.Fuzz(func(t *testing.T, text []byte) {
		r, err := parseImageSidecar(input.DecodeText(text))
		if r == nil || err != nil {
			if string(text) == imageSidecar {
				t.Fatal(err)
			}
			return
		}
		r.Kind = Image
		describeImage(r)
		var b bytes.Buffer
		if err := result.WriteDescription(&b, r); err != nil {
			t.Fatal(err)
		}
		again, err := parseImageSidecar(b.Bytes())
		if err != nil || !reflect.DeepEqual(again.Settings, r.Settings) || !slices.Equal(again.Axes, r.Axes) || again.Frames != r.Frames {
			t.Errorf("%+v became %+v, %v", r, again, err)
		}
	})
}

// The counts stay as they are, since 2 MB of them would leave the fuzzer no time. Package npy fuzzes the archive.
func FuzzEta(f *testing.F) {
	const clean = `{"format_version": 1, "kind": "eta", "settings": {"energy": [[6, 10]], "unit": "keV", "gain_hash": "a", "size": 3}}`
	f.Add([]byte(clean), 6.0, 10.0, uint64(5))
	path, counts := filepath.Join(f.TempDir(), "eta.npz"), make([]uint64, offsetBins)
	f.Fuzz(func(t *testing.T, description []byte, lo, hi float64, count uint64) {
		counts[0], counts[offsetBins-1] = count, count
		arrays := map[string]frame.Array{}
		arrays["description"], _ = frame.Of(description, len(description))
		arrays["counts"], _ = frame.Of(counts, 1, offsetSide, offsetSide)
		arrays["windows"], _ = frame.Of([]float64{lo, hi}, 1, 2)
		if r, _ := parseEta("eta", arrays["description"], arrays["counts"]); r == nil && string(description) != clean {
			return
		}
		open := func(arrays map[string]frame.Array) (*result.Result, error) {
			var b bytes.Buffer
			if err := npy.WriteZip(&b, arrays); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, b.Bytes(), 0o666); err != nil {
				t.Fatal(err)
			}
			return openEta(path, nil)
		}
		r, err := open(arrays)
		if err != nil {
			if string(description) == clean && lo == 6 && hi == 10 {
				t.Fatal(err)
			}
			return
		}
		r.Kind = Eta
		describeEta(r)
		if arrays, err = etaArchive(r); err != nil {
			t.Fatal(err)
		}
		if again, err := open(arrays); err != nil || !slices.Equal(windowLimits(again), []float64{lo, hi}) || FlatPhotons(again)[0] != 2*count {
			t.Errorf("%s became %+v, %v", description, again, err)
		}
	})
}

func FuzzEarlierCuts(f *testing.F) {
	f.Add([]byte(`{"format_version": 1, "settings": {"cuts": [{"energy": [[6, 10]], "roi": [0, 5, 1, 4], "isolated": true}, {"masked_pixels": 2}]}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		r, _ := result.ParseDescription(text, "")
		if r == nil {
			return
		}
		cuts, err := readEarlier(r.Settings)
		if err != nil {
			return
		}
		for _, c := range cuts { // a cut that is made again asks for nothing that it has removed
			if own := (Earlier{c}); len(own.beyond(c)) > 0 || own.warnOfMissing("", c) != nil {
				t.Errorf("%v does not hold itself", own)
			}
		}
	})
}
