package capi_test

import (
	"maps"
	"slices"
	"testing"
)

const bins = 4

// newHistogram returns one with bins of 1 ADU from lo on.
func (py *python) newHistogram(lo float64, more args) pyHandle {
	settings := args{
		"device": "cpu", "rows": rows, "cols": cols, "bins": bins, "range": []float64{lo, lo + bins},
		"dtype": "uint16", "counts": "uint32", "threads": 3, "batch": 8,
	}
	maps.Copy(settings, more)
	return call[pyHandle](py, "histogram.new", settings)
}

func flatFrames(n, value int) pyArray {
	return input(slices.Repeat([]uint16{uint16(value)}, n*pixels), n, rows, cols)
}

// evenCounts returns the counts of a histogram of flatFrames, which all its pixels must share at any moment.
func (py *python) evenCounts(h pyHandle) ([]uint32, error) {
	a, err := try[goArray](py, "histogram.values", args{"histogram": h})
	if err != nil {
		return nil, err
	}
	counts := take[uint32](a)
	if !slices.Equal(counts, slices.Repeat(counts[:bins], pixels)) {
		py.Error("the pixels have different counts, so a frame was seen half counted")
	}
	return counts[:bins], nil
}

func TestThreadsShareAHistogram(t *testing.T) {
	for name, c := range map[string]struct {
		lo       float64
		settings args
	}{
		"raw":             {lo: level},
		"less a pedestal": {lo: 0, settings: args{"nsigma": 0}},
	} {
		t.Run(name, func(t *testing.T) {
			py := newPython(t)
			h := py.newHistogram(c.lo, c.settings)
			defer h.release()
			if c.settings != nil {
				py.threads(3, func(int) {
					py.do("histogram.train", args{"histogram": h, "frames": darkFrames(10)})
					py.do("histogram.use_darks", args{"histogram": h})
				})
			}
			// Thread i fills bin i. The last one's values are above the range.
			py.threads(bins+1, func(i int) {
				py.do("histogram.fill", args{"histogram": h, "frames": flatFrames(40+i, level+i)}) // in two pieces
				for range 3 {
					py.do("histogram.fill_few", args{"histogram": h, "frames": flatFrames(1, level+i)})
					_, err := py.evenCounts(h)
					py.must(err)
					py.do("histogram.flush", args{"histogram": h})
				}
			})

			want := []uint32{43, 44, 45, 46}
			out := make([]uint32, pixels*bins)
			py.do("histogram.values", args{"histogram": h, "out": output(out, rows, cols, bins)})
			pixel := take[uint32](call[goArray](py, "histogram.pixel", args{"histogram": h, "row": 5, "col": 7}))
			if !slices.Equal(out, slices.Repeat(want, pixels)) || !slices.Equal(pixel, want) {
				t.Errorf("the first pixel has the counts %v, and another %v", out[:bins], pixel)
			}
			sum := take[uint64](call[goArray](py, "histogram.sum", args{"histogram": h}))
			if !slices.Equal(sum, []uint64{43 * pixels, 44 * pixels, 45 * pixels, 46 * pixels}) {
				t.Errorf("the sum is %v", sum)
			}
			outside := call[struct{ Below, Above int }](py, "histogram.outside", args{"histogram": h})
			frames := call[int](py, "histogram.frames", args{"histogram": h})
			if frames != 225 || outside.Below != 0 || outside.Above != 47*pixels {
				t.Errorf("%d frames, with %+v outside the range", frames, outside)
			}
		})
	}
}

func TestHistogramIsReleasedDuringUse(t *testing.T) {
	py := newPython(t)
	for range 5 {
		h := py.newHistogram(level, nil)
		py.untilReleased(h.release, func() error {
			if _, err := try[any](py, "histogram.fill", args{"histogram": h, "frames": flatFrames(5, level)}); err != nil {
				return err
			}
			counts, err := py.evenCounts(h)
			if err == nil && (counts[0] == 0 || counts[0]%5 != 0) {
				t.Errorf("fills of 5 frames gave the counts %v", counts)
			}
			return err
		})
	}
}
