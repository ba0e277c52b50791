package result

import (
	"fmt"
	"slices"

	"github.com/photonflow/photonflow/frame"
)

// A Record is all that a sum needs to know of a result, but for its values. With it, a result
// that was handed to another language can come back to be added. It is never stored.
type Record struct {
	Kind       string            `json:"kind"`
	Label      string            `json:"label"`
	Axes       []recordAxis      `json:"axes"`
	Windows    [][2]float64      `json:"windows"`
	Frames     uint64            `json:"frames"`
	Settings   map[string]any    `json:"settings"`
	Inputs     map[string]string `json:"inputs"`
	Stretches  []Stretch         `json:"sources"`
	Unfinished bool              `json:"unfinished"`
	Warnings   []frame.Warning   `json:"warnings"`
	Outside
}

// A recordAxis is an Axis whose JSON has all of its fields.
type recordAxis struct {
	Name  string      `json:"name"`
	Label string      `json:"label"`
	Unit  string      `json:"unit"`
	Bins  int         `json:"bins"`
	Lo    float64     `json:"lo"`
	Hi    float64     `json:"hi"`
	DType frame.DType `json:"dtype,omitzero"`
}

// Record returns that of the result.
func (r *Result) Record() Record {
	record := Record{
		Kind: r.Kind.Name, Label: r.Label, Windows: r.Windows, Frames: r.Frames, Outside: r.Outside,
		Settings: r.Settings, Inputs: r.Inputs, Stretches: r.Stretches,
		Unfinished: r.Unfinished, Warnings: r.Warnings,
	}
	for _, a := range r.Axes {
		record.Axes = append(record.Axes, recordAxis(a))
	}
	return record
}

// Result is Open for a record and its values, which must be on the host and which it shares.
func (c Record) Result(name string, values frame.Array, kinds []*Kind) (*Result, error) {
	at := slices.IndexFunc(kinds, func(k *Kind) bool { return k.Name == c.Kind && k.Read != nil })
	if at < 0 {
		return nil, fmt.Errorf("%s is of the kind %q, which cannot be added", name, c.Kind)
	}
	r := &Result{
		Kind: kinds[at], Path: name, DType: values.DType(), Values: Memory(values.Bytes()),
		Label: c.Label, Windows: c.Windows, Frames: c.Frames, Outside: c.Outside,
		Settings: c.Settings, Inputs: c.Inputs, Stretches: c.Stretches,
		Unfinished: c.Unfinished, Warnings: c.Warnings,
	}
	for _, a := range c.Axes {
		r.Axes = append(r.Axes, Axis(a))
	}
	_, addable := countOps[r.DType]
	if !addable || len(r.Axes) == 0 || len(values.Bytes()) == 0 ||
		!slices.Equal(values.Shape(), r.Shape()) {
		return nil, fmt.Errorf("%s is %v: want counts of the shape %v, on the host",
			name, values, r.Shape())
	}
	return r, nil
}
