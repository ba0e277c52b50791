package geometry

import (
	"image"
	"slices"
	"strings"
	"testing"
)

func TestGridHasTheUsualShapes(t *testing.T) {
	for raw, want := range map[[2]int][2]int{
		{512, 1024}: {514, 1030}, {1024, 1024}: {1064, 1030}, {2048, 2048}: {2164, 2068},
	} {
		l, err := New(raw[0], raw[1], Grid(raw[0], raw[1]), true)
		if err != nil || [2]int{l.Rows, l.Cols} != want {
			t.Fatalf("%v: %v, want %v", raw, err, want)
		}
		covered := make([]float64, raw[0]*raw[1])
		for i, source := range l.Source {
			if _, log := l.Shares[i].Part(); source != Gap {
				covered[source] += 1 / float64(int(1)<<log)
			}
		}
		if i := slices.IndexFunc(covered, func(x float64) bool { return x != 1 }); i >= 0 {
			t.Errorf("%v: the shares of pixel %d add up to %v", raw, i, covered[i])
		}
	}
}

func TestTurnsAndFlips(t *testing.T) {
	const topRight = ModuleCols - 1
	for p, want := range map[Placement]image.Point{
		{}:                     {1029, 0},
		{Flip: true}:           {1029, 513},
		{Turns: 1}:             {0, 0},
		{Turns: 2}:             {0, 513},
		{Turns: 3}:             {513, 1029},
		{Turns: 1, Flip: true}: {513, 0},

		{Origin: image.Pt(5, 7)}: {1034, 7},
	} {
		l, err := New(ModuleRows, ModuleCols, []Placement{p}, false)
		if err != nil {
			t.Fatal(err)
		}
		if i := slices.Index(l.Source, topRight); image.Pt(i%l.Cols, i/l.Cols) != want {
			t.Errorf("%+v puts the end of the first row at (%d,%d), want %v", p, i%l.Cols, i/l.Cols, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		``:                                 "not a layout",
		`{}`:                               "no modules",
		`{"format_version": 2, "more": 1}`: "newer",
		`{"modules": [{"origin": [0, 0], "trun": 90}]}`:              `"trun"`,
		`{"modules": [{"origin": [0, 0], "turn": 1}]}`:               "degrees",
		`{"modules": [{"origin": [0]}]}`:                             "module 0 needs an origin",
		`{"modules": [{"origin": [null, 0]}]}`:                       "module 0 needs an origin",
		`{"modules": [{"origin": [0, 0.5]}]}`:                        "whole pixels",
		`{"modules": [{"origin": [0, 0]}]} {}`:                       "follows",
		`{"modules": [{"origin": [0, 0]}]}`:                          "places 1 modules",
		`{"modules": [{"origin": [0, 0]}, {"origin": [0, 513]}]}`:    "0 and 1 overlap",
		`{"modules": [{"origin": [0, 0]}, {"origin": [-1, 600]}]}`:   "module 1 has the origin",
		`{"modules": [{"origin": [0, 0]}, {"origin": [0, 999999]}]}`: "the most is",
	} {
		placements, err := parse([]byte(text))
		if err == nil {
			_, err = New(2*ModuleRows, ModuleCols, placements, true)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzLayout(f *testing.F) {
	f.Add([]byte(`{"format_version": 1, "modules": [{"origin": [3, 4], "turn": -90, "flip": true}, {"origin": [600, 0]}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		placements, err := parse(text)
		l := new(Layout)
		if err != nil || l.measure(placements) != nil {
			return
		}
		for _, p := range placements {
			for _, corner := range [][2]int{{0, 0}, {0, PlacedCols - 1}, {PlacedRows - 1, 0}, {PlacedRows - 1, PlacedCols - 1}} {
				if i := p.index(corner[0], corner[1], l.Cols); i < 0 || i >= l.Rows*l.Cols {
					t.Fatalf("%+v leaves an image of %d×%d", p, l.Rows, l.Cols)
				}
			}
		}
	})
}
