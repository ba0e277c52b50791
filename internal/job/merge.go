package job

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
)

// A Merged tells of a merge. Its JSON has the keys below, and those that the result adds. All are stable.
type Merged struct {
	Kind     string          `json:"kind"`
	Finished bool            `json:"finished"`
	Inputs   []string        `json:"inputs"`
	Outputs  []string        `json:"outputs"`
	Warnings []frame.Warning `json:"warnings"`

	Sum *result.Result `json:"-"`
}

// Merge adds stored results of one kind, and writes the sum in their format.
func Merge(ctx context.Context, inputs []string, to string, force bool) (*Merged, error) {
	if err := checkMerge(inputs, to); err != nil {
		return nil, err
	}
	sum, err := addFiles(ctx, inputs)
	if err != nil {
		return nil, err
	}
	total := sum.Result(ctx)
	kind := total.Kind
	if kind.Formats[setting.Extension(to)] == nil || result.IsPicture(to) {
		formats := slices.DeleteFunc(kind.Extensions(), result.IsPicture)
		return nil, fmt.Errorf("%s is %s, so the name of the output %s must end in %s", inputs[0], kind.One(), to, strings.Join(formats, " or "))
	}
	var files Files
	defer files.Abort()
	if err := files.Create(Outputs{kind: {to}}, force); err != nil {
		return nil, err
	}
	names, err := files.Write(map[*result.Kind]*result.Result{kind: total})
	if err != nil {
		return nil, err
	}
	if _, inMemory := total.Values.(result.Memory); !inMemory { // reading it again must not add all the parts again
		written, err := result.Open(to, []*result.Kind{kind})
		if err != nil {
			return nil, err
		}
		total.Values = written.Values
	}
	return &Merged{Kind: kind.Name, Finished: !total.Unfinished, Inputs: inputs, Outputs: names, Warnings: total.Warnings, Sum: total}, nil
}

// addFiles opens a few files at once, since parsing a spectrum takes longer than adding it.
func addFiles(ctx context.Context, inputs []string) (*result.Sum, error) {
	const atOnce = 16
	kinds, sum := append(NewFind().Kinds(), NewCorrect().Kinds()...), new(result.Sum)
	for paths := range slices.Chunk(inputs, atOnce) {
		var parts [atOnce]*result.Result
		var errs [atOnce]error
		parallel.For(0, len(paths), func(_, i int) { parts[i], errs[i] = result.Open(paths[i], kinds) })
		for i := range paths {
			if err := cmp.Or(ctx.Err(), errs[i]); err != nil {
				return nil, err
			}
			if err := sum.Add(parts[i]); err != nil {
				return nil, err
			}
		}
	}
	return sum, nil
}

func checkMerge(inputs []string, to string) error {
	seen := map[input.ID]string{}
	for _, path := range inputs {
		id, err := input.Identify(path)
		if err != nil {
			return err
		}
		if other, found := seen[id]; found {
			return setting.Usagef("%s and %s are the same file, which would count twice",
				other, path)
		}
		seen[id] = path
	}
	return output.CheckNames([]string{to, to + output.SidecarSuffix}, inputs)
}

func (m *Merged) describe() (keys map[string]any, lines report.Lines) {
	kind := m.Sum.Kind
	if kind.Describe == nil {
		return nil, nil
	}
	return kind.Describe(m.Sum)
}

// MarshalJSON implements json.Marshaler.
func (m *Merged) MarshalJSON() ([]byte, error) {
	type fields Merged // which has no MarshalJSON
	keys, _ := m.describe()
	return report.JoinJSON((*fields)(m), keys)
}

// Lines returns the summary for people.
func (m *Merged) Lines() (lines report.Lines) {
	lines.Add("inputs", "%d, each %s", len(m.Inputs), m.Sum.Kind.One())
	_, described := m.describe()
	lines = append(lines, described...)
	lines.AddOutputs(m.Outputs)
	return lines
}
