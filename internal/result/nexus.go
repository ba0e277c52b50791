package result

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/nexus"
	"github.com/photonflow/photonflow/internal/raw"
)

// All is the kind of a NeXus file that holds a run's other results. No analysis gives it, and its
// formats have no functions: the runner passes each result to AddTo.
var All = &Kind{
	Name: "results", Noun: "file of results", ScanFile: "results.h5", ScanSwitch: "results",
	Setting: "results", Form: "R.h5", Help: "write all the results in one NeXus file",
	Formats: map[string]WriteFunc{".h5": nil, ".nxs": nil},
}

// AddTo writes the result as a group of a NeXus file. As WriteCounts does, it may set r.Saturated
// and warn of it.
func (r *Result) AddTo(file *nexus.Results) error {
	add := func(_ io.Writer, r *Result) error { return file.Add(r.nexusData()) }
	var err error
	if r.Kind.Saturates {
		err = watchCounts(nil, r, add)
	} else {
		err = add(nil, r)
	}
	if err != nil || r.Kind.Sidecar == nil {
		return err
	}
	var text strings.Builder // only now is Saturated known
	if err := r.Kind.Sidecar(&text, r); err != nil {
		return err
	}
	return file.Set(r.Kind.Name, "description", text.String())
}

func (r *Result) nexusData() nexus.Data {
	d := nexus.Data{
		Array: nexus.Array{DType: r.DType, Shape: r.Shape(), Pieces: r.Values.Pieces},
		Name:  r.Kind.Name, Title: cmp.Or(r.Title, r.Kind.Noun), Unit: r.Label, Fields: map[string]any{},
	}
	for i, a := range r.Axes {
		name := cmp.Or(a.Name, fmt.Sprint("axis_", i))
		d.Axes = append(d.Axes, nexus.Axis{Name: name, Label: a.Label, Unit: a.Unit, Lo: a.Lo, Hi: a.Hi})
	}
	if r.Axes[len(r.Axes)-1].DType != 0 { // it bins values, which can miss it
		d.Fields["below"], d.Fields["above"], d.Fields["nan"] = r.Below, r.Above, r.NaN
	}
	if len(r.Windows) > 0 {
		d.Fields["windows"], _ = frame.Of(raw.As[float64](raw.Bytes(r.Windows)), len(r.Windows), 2)
	}
	return d
}
