package pedestal_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/pedestal"
)

type arrays = map[string]frame.Array

func row[T frame.Element](x ...T) frame.Array { return must(frame.Of(x, 1, len(x))) }

func scalar[T frame.Element](x T) frame.Array { return must(frame.Of([]T{x})) }

func load(t *testing.T, data []byte, opt pedestal.Options) (*pedestal.Pedestal, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "p.npz")
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
	return pedestal.Load(path, opt)
}

func archive(t *testing.T, a arrays) []byte {
	t.Helper()
	var b bytes.Buffer
	if err := npy.WriteZip(&b, a); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func TestLoadKeepsBitsAndWarnings(t *testing.T) {
	r := run{rows: 20, cols: 40, frames: 60, occupancy: 0.002, commonMode: 20}
	data := r.data()
	for f := range r.frames {
		data[800*f] = 0
	}
	copy(data[10:], slices.Repeat([]uint16{0xFFFF}, 600))
	p := r.train(t, data, pedestal.Options{Window: 50})
	if len(codes(p)) != 6 {
		t.Fatalf("warnings %v, want all six", codes(p))
	}
	var file bytes.Buffer
	if err := p.Save(&file); err != nil {
		t.Fatal(err)
	}
	back := must(load(t, file.Bytes(), pedestal.Options{}))
	rows, cols := back.Shape()
	same(t, []any{20, 40, 50, moments(p), p.Stats()}, []any{rows, cols, back.Window(), moments(back), back.Stats()})
	same(t, 7, must(load(t, file.Bytes(), pedestal.Options{Window: 7})).Window())

	// Past the window, a pause on disk changes nothing.
	train(t, p, r.stack(data[800:]))
	train(t, back, r.stack(data[800:]))
	same(t, moments(p), moments(back))

	if _, err := load(t, file.Bytes()[:file.Len()/2], pedestal.Options{}); err == nil {
		t.Error("half a file is accepted")
	}
}

func TestLoadUsersArrays(t *testing.T) {
	for _, a := range []arrays{
		{"mean": row(10.0, 20), "variance": row(4.0, 9)},
		{"mean": row[uint16](10, 20), "noise": row[float32](2, 3), "notes": row(true)},
	} {
		p := must(load(t, archive(t, a), pedestal.Options{}))
		same(t, []any{[2][]float64{{10, 20}, {4, 9}}, 0, 1000, []string(nil)}, []any{moments(p), p.Frames(), p.Window(), codes(p)})
	}
}

func TestLoadRefusals(t *testing.T) {
	x := row(1.0, 1)
	for want, a := range map[string]arrays{
		"format version 3 is newer": {"format_version": scalar[int64](3)},
		`named "mean"`:              {"noise": x},
		`"variance" or "noise"`:     {"mean": x},
		"not (rows, cols)":          {"mean": scalar(1.0), "noise": scalar(1.0)},
		"and mean has [1 2]":        {"mean": x, "noise": row(1.0)},
		"noise is complex64":        {"mean": x, "noise": row[complex64](1, 1)},
		"noise -1 at row 0":         {"mean": x, "noise": row(1.0, -1)},
		"not the root":              {"mean": x, "noise": row(1.0, 2), "variance": x},
		"mean -3":                   {"mean": row(1.0, -3), "noise": x},
		"frames must be one":        {"mean": x, "noise": x, "frames": x},
		"window is 2.5":             {"mean": x, "noise": x, "window": scalar(2.5)},
	} {
		if _, err := load(t, archive(t, a), pedestal.Options{}); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "p.npz") {
			t.Errorf("error %v, want the file and %q", err, want)
		}
	}
}
