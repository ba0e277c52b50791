package capi

import (
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/result"
)

// A givenResult is a result as Python gets it.
type givenResult struct {
	Record result.Record  `json:"record"`
	Arrays map[string]any `json:"arrays"`
	// Path is the .npy file of values that are too large to be given.
	Path string    `json:"path,omitempty"`
	Line []float64 `json:"line,omitempty"` // the position and the FWHM of a spectrum's main line
}

func giveResult(r *result.Result) (given givenResult, err error) {
	given = givenResult{Record: r.Record(), Arrays: map[string]any{}}
	arrays := map[string]frame.Array{}
	switch {
	case r.Kind.Archive != nil:
		arrays, err = r.Kind.Archive(r)
	case r.Path != "" && !r.Kind.Small:
		given.Path = r.Path
	default:
		arrays["values"], err = r.Array()
	}
	if err != nil {
		return given, err
	}
	for name, array := range arrays {
		given.Arrays[name] = give(array)
	}
	if len(r.Axes) == 1 {
		if main := search.MainLine(r); main != nil {
			given.Line = []float64{main.Position, main.FWHM}
		}
	}
	return given, nil
}

// borrowParts puts Python's results into the hooks. They are not copied, since histograms can
// fill the memory, so their arrays stay borrowed until giveBack is called.
func borrowParts(
	hooks *job.Hooks, records map[string]result.Record, arrays map[string]frame.Array,
) (giveBack func(), err error) {
	var held []frame.Array
	giveBack = func() {
		for _, values := range held {
			values.Release()
		}
	}
	hooks.Parts = map[string]*result.Result{}
	for name, record := range records {
		values := arrays[name]
		hooks.Parts[name], err = record.Result(name, values, job.AllKinds())
		if err == nil {
			err = values.Retain()
		}
		if err != nil {
			giveBack()
			return nil, err
		}
		held = append(held, values)
	}
	return giveBack, nil
}
