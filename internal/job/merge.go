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

// AllKinds returns the results that any job can give.
func AllKinds() []*result.Kind { return append(NewFind().Kinds(), NewCorrect().Kinds()...) }

// Merge adds results of one kind, and writes the sum in their format. If to is empty, the sum
// stays in memory.
func Merge(
	ctx context.Context, inputs []string, to string, force bool, hooks Hooks,
) (*Merged, error) {
	inMemory := func(name string) bool { return hooks.Parts[name] != nil }
	if err := checkMerge(slices.DeleteFunc(slices.Clone(inputs), inMemory), to); err != nil {
		return nil, err
	}
	sum, err := addParts(ctx, inputs, hooks.Parts)
	if err != nil {
		return nil, err
	}
	total, names := sum.Result(ctx), []string{}
	if to == "" {
		err = total.Load()
	} else {
		names, err = writeSum(total, to, force)
	}
	if err != nil {
		return nil, err
	}
	return &Merged{
		Kind: total.Kind.Name, Finished: !total.Unfinished, Inputs: inputs, Outputs: names,
		Warnings: total.Warnings, Sum: total,
	}, nil
}

// writeSum returns the names of the files that it has written.
func writeSum(total *result.Result, to string, force bool) ([]string, error) {
	kind := total.Kind
	if kind.Formats[setting.Extension(to)] == nil || result.IsPicture(to) {
		formats := slices.DeleteFunc(kind.Extensions(), result.IsPicture)
		return nil, fmt.Errorf("%s is %s, so the name of the output %s must end in %s",
			total.Merged[0], kind.One(), to, strings.Join(formats, " or "))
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
	// Reading it again must not add all the parts again.
	if _, inMemory := total.Values.(result.Memory); !inMemory {
		written, err := result.Open(to, []*result.Kind{kind})
		if err != nil {
			return nil, err
		}
		total.Values = written.Values
	}
	return names, nil
}

// addParts opens a few files at once, since parsing a spectrum takes longer than adding it.
func addParts(
	ctx context.Context, inputs []string, inMemory map[string]*result.Result,
) (*result.Sum, error) {
	const atOnce = 16
	kinds, sum := AllKinds(), new(result.Sum)
	for paths := range slices.Chunk(inputs, atOnce) {
		var parts [atOnce]*result.Result
		var errs [atOnce]error
		parallel.For(0, len(paths), func(_, i int) {
			if parts[i] = inMemory[paths[i]]; parts[i] == nil {
				parts[i], errs[i] = result.Open(paths[i], kinds)
			}
		})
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

// checkMerge takes the inputs that are files.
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
