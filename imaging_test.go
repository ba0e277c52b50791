package photonflow_test

import (
	"context"
	"encoding/json"
	"errors"
	"image"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/photonflow/photonflow"
	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
)

// imaged is all that comes of a flat field and a run.
type imaged struct {
	Gain          []float64
	Spectrum      cluster.Spectrum
	Image         []uint32
	HitMap, Flat  []uint64
	Kept, Photons []byte
}

func makeImage(t *testing.T, flat, data string, common photonflow.Options) imaged {
	dir := t.TempDir()
	opt := common
	opt.Output = filepath.Join(dir, "gain.npz")
	c := must(photonflow.Calibrate(t.Context(), []string{flat}, 8.04, opt))

	opt.Gain, opt.Output = opt.Output, filepath.Join(dir, "eta.npz")
	opt.Energy = [][2]float64{{12, 20}, {6, 10}}
	tables := must(photonflow.Eta(t.Context(), []string{flat}, opt))

	opt.Eta, opt.Output, opt.Photons = opt.Output, filepath.Join(dir, "kept.clust"), filepath.Join(dir, "photons.npy")
	opt.Energy, opt.ROI, opt.Isolated, opt.Zoom = nil, image.Rect(1, 0, 16, 12), true, 6
	r := must(photonflow.Find(t.Context(), photonflow.Path(data), opt))
	same(t, "the shape", r.Image.Shape(), []int{2, 96, 96})
	return imaged{
		c.Gain, r.Spectrum, must(frame.Data[uint32](r.Image)), r.HitMap, tables.Photons,
		must(os.ReadFile(opt.Output)), must(os.ReadFile(opt.Photons)),
	}
}

func store(t *testing.T, run, dark string) string {
	path := filepath.Join(t.TempDir(), "run.clust")
	must(photonflow.Find(t.Context(), photonflow.Path(run), photonflow.Options{Dark: photonflow.Path(dark), Output: path, Device: device.CPU()}))
	return path
}

func TestImagesAreTheSameHoweverTheyAreMade(t *testing.T) {
	dark, flat, data := writeLitRuns(t.TempDir())
	storedFlat, storedData := store(t, flat, dark), store(t, data, dark)
	want := makeImage(t, storedFlat, storedData, photonflow.Options{Device: device.CPU(), Threads: 1})
	for pixel, hits := range want.HitMap {
		if inside := pixel%16 >= 1 && pixel/16 < 12; inside != (hits > 0) {
			t.Fatalf("pixel %d has %d hits", pixel, hits)
		}
	}
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		same(t, "stored", makeImage(t, storedFlat, storedData, photonflow.Options{Device: dev, Threads: 3}), want)
		for _, batch := range []int{0, 77} {
			same(t, "frames", makeImage(t, flat, data, photonflow.Options{Dark: photonflow.Path(dark), Device: dev, Batch: batch}), want)
		}
	})
}

func TestCancelledImageHasWhatWasPassedOn(t *testing.T) {
	dark, flat, _ := writeLitRuns(t.TempDir())
	for data, pedestal := range map[string]photonflow.Input{flat: photonflow.Path(dark), store(t, flat, dark): {}} {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		list, passed := filepath.Join(t.TempDir(), "photons.npy"), 0
		r, err := photonflow.Find(ctx, photonflow.Path(data), photonflow.Options{
			Dark: pedestal, Energy: [][2]float64{{900, 1500}}, Photons: list, Device: device.CPU(), Threads: 1, Batch: 100,
			OnClusters: func(batch *cluster.Batch) error {
				passed += batch.Total()
				cancel()
				return nil
			},
		})
		if !errors.Is(err, context.Canceled) || r == nil {
			t.Fatalf("got %v", err)
		}
		counted := 0
		for _, n := range must(frame.Data[uint32](r.Image)) {
			counted += int(n)
		}
		const recordBytes = 32
		_, records, _ := strings.Cut(string(must(os.ReadFile(list))), "\n")
		same(t, "the photons", []int{r.Clusters, counted, len(records) / recordBytes}, []int{passed, passed, passed})
		sidecar := struct{ Finished bool }{true}
		ok(t, json.Unmarshal(must(os.ReadFile(list+".json")), &sidecar))
		same(t, "finished", sidecar.Finished, false)
	}
}

func TestImagingFails(t *testing.T) {
	s := newScene(t)
	stored, out := store(t, s.data, s.dark), filepath.Join(t.TempDir(), "out.npz")
	for text, opt := range map[string]photonflow.Options{
		"must be finite":  {Energy: [][2]float64{{900, math.Inf(1)}}},
		"holds no energy": {Energy: [][2]float64{{math.NaN(), 900}}},
		"holds no pixel":  {ROI: image.Rectangle{Min: image.Pt(5, 0), Max: image.Pt(2, 9)}},
		"hold no frames":  {From: -1},
		"is for frames":   {DarkFrames: 10},
	} {
		if _, err := photonflow.Find(t.Context(), photonflow.Path(stored), opt); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, errGain := photonflow.Calibrate(ended, []string{stored}, 8, photonflow.Options{Output: out})
	_, errEta := photonflow.Eta(ended, []string{stored}, photonflow.Options{Output: out})
	if left := must(filepath.Glob(out + "*")); !errors.Is(errGain, context.Canceled) || !errors.Is(errEta, context.Canceled) || left != nil {
		t.Errorf("got %v and %v, and the files %v", errGain, errEta, left)
	}
}
