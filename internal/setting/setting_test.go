package setting

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"testing"
)

func TestMessagesChangeOnlyInTheirSettings(t *testing.T) {
	const path = "a --force --dark-frames 100%d.npy"
	inner := Errorf("%s: %w; %v replaces it", path, fs.ErrExist, On("force"))
	err := fmt.Errorf("--x: %w", Usagef("%v and %v: %w", Name("dark_frames"), Name("output"), inner))
	if want := "--x: --dark-frames and -o: " + path + ": file already exists; --force replaces it"; err.Error() != want {
		t.Errorf("the command has %q, want %q", err, want)
	}
	if want := "--x: dark_frames and output: " + path + ": file already exists; force=True replaces it"; Keywords(err) != want {
		t.Errorf("Python has %q, want %q", Keywords(err), want)
	}
	if !errors.Is(err, ErrUsage) || !errors.Is(err, fs.ErrExist) || errors.Is(inner, ErrUsage) {
		t.Error("the kind of an error is lost")
	}
	if got := Keywords(errors.New(path)); got != path {
		t.Errorf("an error with no setting became %q", got)
	}
}

// sample has a setting of each sort.
type sample struct {
	Count, Rows, Cols, From, To int
	Cut                         float64
	On                          bool
	Colour, Input               string
	Range                       [2]float64
	Outputs                     []string
}

func (s *sample) settings() List {
	return List{
		New("count", Int(&s.Count, 1, 9), ""), New("shape", Shape(&s.Rows, &s.Cols), ""), New("frames", Positions(&s.From, &s.To), ""),
		New("cut", Positive(&s.Cut), ""), New("on", Switch(&s.On), ""), New("colour", Choice(&s.Colour, "Red", "Blue"), ""),
		New("input", File(&s.Input, "F"), ""), New("range", Range(&s.Range), ""),
		New("output", Outputs(func(path string) { s.Outputs = append(s.Outputs, path) }, "F", ".csv"), ""),
	}
}

func filled(t *testing.T, object string) (s sample, err error) {
	var values Values
	if err := json.Unmarshal([]byte(object), &values); err != nil {
		t.Fatal(err)
	}
	err = s.settings().Fill(values)
	return s, err
}

func TestFill(t *testing.T) {
	for object, want := range map[string]sample{
		`{"count": 3, "cut": 1e-3, "on": true, "colour": "BLUE"}`: {Count: 3, Cut: 0.001, On: true, Colour: "Blue"},
		`{"shape": [4, 5], "range": [-1.5, 2], "frames": 7}`:      {Rows: 4, Cols: 5, Range: [2]float64{-1.5, 2}, To: 7},
		`{"shape": "4x5", "frames": [7, null], "count": null}`:    {Rows: 4, Cols: 5, From: 7},
		`{"input": "--x", "output": ["a.csv", "b.CSV"]}`:          {Input: "--x", Outputs: []string{"a.csv", "b.CSV"}},
	} {
		if got, err := filled(t, object); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %+v and %v, want %+v", object, got, err, want)
		}
	}
	for object, want := range map[string]string{
		`{"count": 0}`:          `invalid value 0 for "count": want a whole number from 1 to 9`,
		`{"count": [1]}`:        `invalid value [1] for "count": want a single value`,
		`{"cut": "nan"}`:        `invalid value "nan" for "cut": want a finite number above 0`,
		`{"range": [2, 1]}`:     `invalid value [2, 1] for "range": want finite numbers LO:HI with LO below HI`,
		`{"input": ""}`:         `invalid value "" for "input": the name is empty`,
		`{"output": "--x.png"}`: `invalid value "--x.png" for "output": the name must end in .csv`,
		`{"no_such": 1}`:        `unknown setting "no_such"`,
	} {
		if _, err := filled(t, object); !errors.Is(err, ErrUsage) || Keywords(err) != want {
			t.Errorf("%s gives %v, want %s", object, err, want)
		}
	}
}

// A scan keeps this text in its records, so another form of it would have every finished run done again.
func TestChangedDoesNotDependOnSpelling(t *testing.T) {
	want := map[Name]string{"cut": "5", "range": "[0 100]", "frames": "[0 7]", "colour": "Red"}
	for _, object := range []string{
		`{"cut": 5, "range": [0, 100], "frames": 7, "colour": "red"}`,
		`{"cut": "5.0", "range": "0:1e2", "frames": [0, 7], "colour": "RED", "on": false, "output": "a.csv"}`,
	} {
		s, err := filled(t, object)
		if got := s.settings().Changed(new(sample).settings()); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s gives %v and %v, want %v", object, got, err, want)
		}
	}
}
