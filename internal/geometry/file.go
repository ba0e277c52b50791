package geometry

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"io"
	"math"

	"github.com/photonflow/photonflow/internal/input"
)

const (
	fileVersion   = 1
	mostFileBytes = 1 << 20
)

type layoutFile struct {
	Version int `json:"format_version"`
	Modules []struct {
		Origin []*float64 `json:"origin"`
		Turn   float64    `json:"turn"`
		Flip   bool       `json:"flip"`
	} `json:"modules"`
}

// ReadFile returns the placements in a layout file. Its errors name the file.
func ReadFile(path string) ([]Placement, error) {
	text, err := input.ReadText(path, mostFileBytes)
	if err != nil {
		return nil, err
	}
	placements, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return placements, nil
}

func parse(text []byte) ([]Placement, error) {
	const example = `{"modules": [{"origin": [0, 0], "turn": 0, "flip": false}]}`
	var file layoutFile
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields() // a misspelt key would misplace a module
	err := decoder.Decode(&file)
	switch _, end := decoder.Token(); {
	case file.Version > fileVersion:
		return nil, fmt.Errorf("format version %d is newer than %d, which this photonflow reads; update it",
			file.Version, fileVersion)
	case err != nil:
		return nil, fmt.Errorf("not a layout such as %s: %w", example, err)
	case !errors.Is(end, io.EOF):
		return nil, errors.New("text follows the layout")
	case len(file.Modules) == 0:
		return nil, fmt.Errorf("it has no modules; a layout looks like %s", example)
	}
	placements := make([]Placement, len(file.Modules))
	for i, m := range file.Modules {
		if len(m.Origin) != 2 || !isWhole(m.Origin[0]) || !isWhole(m.Origin[1]) {
			return nil, fmt.Errorf("module %d needs an origin [x, y]: its least column and row, "+
				"in whole pixels", i)
		}
		if !isWhole(&m.Turn) || int(m.Turn)%90 != 0 {
			return nil, fmt.Errorf("module %d has the turn %v: want 0, 90, 180 or 270 degrees", i, m.Turn)
		}
		origin := image.Pt(int(*m.Origin[0]), int(*m.Origin[1]))
		placements[i] = Placement{Origin: origin, Turns: int(m.Turn) / 90 & 3, Flip: m.Flip}
	}
	return placements, nil
}

// isWhole takes 10.0 too, as scripts write it, and refuses null.
func isWhole(x *float64) bool {
	return x != nil && *x == math.Trunc(*x) && math.Abs(*x) <= math.MaxInt32
}
