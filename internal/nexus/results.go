package nexus

import (
	"maps"
	"slices"

	"github.com/photonflow/photonflow/internal/hdf5"
	"github.com/photonflow/photonflow/internal/output"
)

// Data is one result, which becomes an NXdata group.
type Data struct {
	Array
	Name  string // of the group
	Title string
	Unit  string // of the values; may be ""
	Axes  []Axis
	// Fields are further datasets of the group. They take the values of hdf5.Attrs.
	Fields map[string]any
}

// An Axis has equal bins over [Lo, Hi).
type Axis struct {
	Name, Label, Unit string
	Lo, Hi            float64
}

// Results is a file of results under way. The first of Close and Discard ends it.
type Results struct {
	file    *file
	threads int
	groups  int
	ended   bool
}

// NewResults starts a file in out, which stays the caller's to commit or to abort.
func NewResults(out *output.File, threads int) (*Results, error) {
	f, err := newFile(out, kindResults)
	if err != nil {
		return nil, err
	}
	return &Results{file: f, threads: threads}, nil
}

// Add writes a result. Viewers open the first.
func (r *Results) Add(d Data) error {
	f, group := r.file, "/entry/"+d.Name
	if r.groups == 0 {
		f.Attach("/entry", hdf5.Attrs{"default": d.Name})
	}
	r.groups++
	names := make([]string, len(d.Axes))
	attrs := hdf5.Attrs{"NX_class": "NXdata", "signal": "data", "axes": names}
	for i, a := range d.Axes {
		names[i] = a.Name
		attrs[a.Name+"_indices"] = i
	}
	f.Group(group, attrs)
	f.Write(group+"/title", d.Title, nil)
	for i, a := range d.Axes {
		f.Write(group+"/"+a.Name, a.centres(d.Shape[i]), a.attrs())
	}
	for _, name := range slices.Sorted(maps.Keys(d.Fields)) {
		f.Write(group+"/"+name, d.Fields[name], nil)
	}
	return f.array(group+"/data", d.Array, r.threads, labelled("", d.Unit))
}

// Set adds a field to the group of a result.
func (r *Results) Set(group, field string, value any) error {
	r.file.Write("/entry/"+group+"/"+field, value, nil)
	return r.file.Err()
}

// centres stand for the bins, since not every viewer takes edges.
func (a Axis) centres(bins int) []float64 {
	centres, width := make([]float64, bins), (a.Hi-a.Lo)/float64(bins)
	for i := range centres {
		centres[i] = a.Lo + (float64(i)+0.5)*width
	}
	return centres
}

func (a Axis) attrs() hdf5.Attrs {
	attrs := labelled(a.Label, a.Unit)
	attrs["range"] = []float64{a.Lo, a.Hi}
	return attrs
}

func labelled(label, unit string) hdf5.Attrs {
	attrs := hdf5.Attrs{}
	if label != "" {
		attrs["long_name"] = label
	}
	if unit != "" {
		attrs["units"] = unit
	}
	return attrs
}

// Close completes the file.
func (r *Results) Close(record Record) error {
	err := r.file.close(record)
	r.ended = err == nil
	return err
}

// Discard frees a file that was not completed, so it may be deferred.
func (r *Results) Discard() {
	if !r.ended {
		r.ended = true
		r.file.discard()
	}
}
