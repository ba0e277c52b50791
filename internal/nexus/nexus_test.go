package nexus

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/hdf5"
	"github.com/photonflow/photonflow/internal/hdf5/hdf5test"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/raw"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read[T frame.Element](t *testing.T, path, dataset string) []T {
	t.Helper()
	a, err := hdf5.ReadArray(path, dataset)
	must(t, err)
	values, err := frame.Data[T](a)
	must(t, err)
	return values
}

func contents(t *testing.T, path string) []byte {
	t.Helper()
	all, err := os.ReadFile(path)
	must(t, err)
	return all
}

func left(dir string) string {
	entries, _ := os.ReadDir(dir)
	var names []string
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return strings.Join(names, " ")
}

// someFrames have numbers with gaps.
func someFrames(n, rows, cols int) frame.Stack {
	r, pixels := rand.New(rand.NewPCG(1, 2)), make([]int16, n*rows*cols)
	for i := range pixels {
		pixels[i] = int16(r.IntN(7) - 1)
	}
	frames, _ := frame.StackOf(pixels, rows, cols, 0)
	for i := range frames.Numbers {
		frames.Numbers[i] = 1<<40 + 3*uint64(i)
	}
	return frames
}

func specOf(frames frame.Stack) Spec {
	return Spec{DType: frames.DType(), Rows: frames.Shape()[1], Cols: frames.Shape()[2]}
}

// write appends step frames at a time, from memory that it spoils after each call.
func write(t *testing.T, spec Spec, frames frame.Stack, step int) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "a.h5")
	w, err := Create(path, spec)
	must(t, err)
	defer w.Abort()
	for at := 0; at < frames.Len(); at += step {
		part, err := frames.Slice(at, min(at+step, frames.Len()))
		must(t, err)
		own := slices.Clone(raw.As[int16](part.Bytes()))
		lent, _ := frame.StackOf(own, spec.Rows, spec.Cols, 0)
		copy(lent.Numbers, part.Numbers)
		must(t, w.Append(lent))
		clear(own)
		clear(lent.Numbers)
	}
	name, err := w.Commit(true, map[string]any{"sum": 3}, nil)
	if err != nil || name != path || left(filepath.Dir(path)) != "a.h5" {
		t.Fatalf("%v: it made %s, and left %s", err, name, left(filepath.Dir(path)))
	}
	return path
}

func TestFramesComeBackHoweverTheyAreGiven(t *testing.T) {
	hdf5test.Need(t)
	for _, shape := range [][3]int{{1, 1, 1}, {256, 3, 5}, {1300, 9, 13}, {5, 514, 258}} {
		frames := someFrames(shape[0], shape[1], shape[2])
		spec := specOf(frames)
		spec.Threads = 1
		path := write(t, spec, frames, frames.Len())
		if !slices.Equal(read[int16](t, path, "/entry/data/data"), raw.As[int16](frames.Bytes())) {
			t.Errorf("%v: the frames differ", shape)
		}
		if !slices.Equal(read[uint64](t, path, "/entry/data/frame_number"), frames.Numbers) {
			t.Errorf("%v: the numbers differ", shape)
		}
		spec.Threads = 5
		if !bytes.Equal(contents(t, write(t, spec, frames, 3)), contents(t, path)) {
			t.Errorf("%v: the file depends on the stacks or the threads", shape)
		}
	}
}

func TestDetectorIsDescribed(t *testing.T) {
	hdf5test.Need(t)
	frames := someFrames(1, 2, 3)
	spec := specOf(frames)
	spec.Detector, spec.Marked, spec.Mask = "Jungfrau", true, []uint32{0, MaskGap, 0, 0, 1 << 31, 0}
	spec.PhotonEnergy, spec.Distance, spec.BeamCenter = 12.4, 150, &[2]float64{300, 400}
	path := write(t, spec, frames, 1)
	for name, want := range map[string]float64{
		"/entry/instrument/beam/incident_wavelength": 0.99987257, distancePath: 0.15,
		modulePath + "/module_offset": 0.0375, modulePath + "/fast_pixel_direction": 75e-6,
	} {
		if got := read[float64](t, path, name)[0]; math.Abs(got/want-1) > 1e-7 {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
	trusted := slices.Concat(read[int64](t, path, detectorPath+"/underload_value"),
		read[int64](t, path, detectorPath+"/saturation_value"))
	if !slices.Equal(trusted, []int64{-32767, 32766}) {
		t.Errorf("the trusted range is %v", trusted)
	}
	if size := read[int32](t, path, modulePath+"/data_size"); !slices.Equal(size, []int32{2, 3}) {
		t.Errorf("the module's size is %v", size)
	}
	if mask := read[uint32](t, path, detectorPath+"/pixel_mask"); !slices.Equal(mask, spec.Mask) {
		t.Errorf("the mask is %v", mask)
	}
}

func TestOnlyAFinishedRunGetsTheFinalName(t *testing.T) {
	hdf5test.Need(t)
	dir, frames := t.TempDir(), someFrames(3, 4, 5)
	path, spec := filepath.Join(dir, "a.h5"), specOf(frames)
	w, err := Create(path, spec)
	must(t, err)
	must(t, w.Append(frames))
	if _, err := Create(path, spec); !errors.Is(err, output.ErrBusy) {
		t.Errorf("a second writer gets %v", err)
	}
	w.Abort()
	if err := w.Append(frames); !errors.Is(err, fs.ErrClosed) || left(dir) != "" {
		t.Errorf("after Abort: %v, and it left %s", err, left(dir))
	}

	w, err = Create(path, spec)
	must(t, err)
	must(t, w.Append(frames))
	name, err := w.Commit(false, nil, nil)
	w.Abort()
	if err != nil || name != path+".partial" || left(dir) != "a.h5.partial" {
		t.Fatalf("%v: it made %s, and left %s", err, name, left(dir))
	}
	numbers := read[uint64](t, name, "/entry/data/frame_number")
	finished := read[uint8](t, name, "/entry/process/finished")[0]
	if finished != 0 || !slices.Equal(numbers, frames.Numbers) {
		t.Errorf("the unfinished file is not marked, or has the frames %v", numbers)
	}
}

func TestBadInputIsRefused(t *testing.T) {
	hdf5test.Need(t)
	dir := t.TempDir()
	path := filepath.Join(dir, "a.h5")
	for want, spoil := range map[string]func(*Spec){
		"float16":           func(s *Spec) { s.DType = frame.Float16 },
		"0×5 pixels":        func(s *Spec) { s.Rows = 0 },
		"1 GiB":             func(s *Spec) { s.Rows = 1 << 30 },
		"the mask has 3":    func(s *Spec) { s.Mask = make([]uint32, 3) },
		"energy is NaN":     func(s *Spec) { s.PhotonEnergy = math.NaN() },
		"distance is -1":    func(s *Spec) { s.Distance = -1 },
		"centre is [0 +Inf": func(s *Spec) { s.BeamCenter = &[2]float64{0, math.Inf(1)} },
		"size of a pixel":   func(s *Spec) { s.BeamCenter = new([2]float64) },
	} {
		spec := specOf(someFrames(1, 4, 5))
		spoil(&spec)
		if _, err := Create(path, spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	w, err := Create(path, specOf(someFrames(1, 4, 5)))
	must(t, err)
	if err := w.Append(someFrames(1, 5, 4)); err == nil {
		t.Error("frames of another shape are taken")
	}
	if _, err := w.Commit(true, map[string]any{"x": math.NaN()}, nil); err == nil || left(dir) != "" {
		t.Errorf("settings with no JSON: %v, and it left %s", err, left(dir))
	}
}

func TestArraysComeBackFromAnyPieces(t *testing.T) {
	hdf5test.Need(t)
	r := rand.New(rand.NewPCG(3, 4))
	for _, shape := range [][]int{{1}, {600001}, {7, 100001}, {3, 5, 70001}, {2, 300001}, {3, 4, 5}} {
		n, _ := frame.ByteSize(frame.Uint8, shape...)
		values := make([]uint32, n)
		for i := range values {
			values[i] = uint32(i / 50)
		}
		d := Data{Name: "a", Array: Array{DType: frame.Uint32, Shape: shape}}
		for i := range shape {
			d.Axes = append(d.Axes, Axis{Name: "xyz"[i:][:1], Hi: 1})
		}
		d.Pieces = func(yield func([]byte) error) (err error) {
			for rest := raw.Bytes(values); len(rest) > 0 && err == nil; {
				n := min(r.IntN(1<<r.IntN(23)), len(rest))
				err, rest = yield(rest[:n]), rest[n:]
			}
			return err
		}
		out, err := output.Create(filepath.Join(t.TempDir(), "r.h5"), false)
		must(t, err)
		results, err := NewResults(out, 2)
		must(t, err)
		must(t, results.Add(d))
		must(t, results.Close(Record{}))
		must(t, out.Commit())
		if !slices.Equal(read[uint32](t, out.Path(), "/entry/a/data"), values) {
			t.Errorf("%v: the values differ", shape)
		}
	}
}
