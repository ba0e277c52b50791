package result

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/report"
)

// descriptionVersion is the format version of every kind that a Description describes.
const descriptionVersion = 1

// A Description is the JSON that says what a stored result is, and how it was made.
type Description struct {
	FormatVersion int               `json:"format_version"`
	Kind          string            `json:"kind"`
	Frames        uint64            `json:"frames"`
	Settings      map[string]any    `json:"settings"`
	Inputs        map[string]string `json:"inputs"`
	Sources       []Stretch         `json:"sources"`
	Merged        []string          `json:"merged,omitempty"`
	Finished      bool              `json:"finished"`
	Warnings      []frame.Warning   `json:"warnings"`
}

// WriteDescription is a Kind's Sidecar.
func WriteDescription(w io.Writer, r *Result) error {
	return report.WriteJSON(w, Description{
		FormatVersion: descriptionVersion, Kind: r.Kind.Name, Frames: r.Frames, Settings: r.Settings, Inputs: r.Inputs,
		Sources: r.Stretches, Merged: r.Merged, Finished: !r.Unfinished, Warnings: report.JoinWarnings(r.Warnings),
	})
}

// ParseDescription returns a result that has all but its array, or nil if the text describes none of that kind.
func ParseDescription(text []byte, kind string) (*Result, error) {
	// The version comes first, because a newer one may have changed the other keys.
	var head struct {
		Version int `json:"format_version"`
		Kind    string
	}
	switch err := json.Unmarshal(text, &head); {
	case err != nil:
		return nil, fmt.Errorf("not the description of a result: %w", err)
	case head.Kind != kind:
		return nil, nil
	case head.Version > descriptionVersion:
		return nil, fmt.Errorf("format version %d is newer than %d, which this photonflow reads; update it", head.Version, descriptionVersion)
	}
	var d Description
	if err := json.Unmarshal(text, &d); err != nil {
		return nil, err
	}
	if d.FormatVersion < 1 || d.Settings == nil {
		return nil, errors.New("it needs a format_version and settings")
	}
	return &Result{
		Frames: d.Frames, Settings: d.Settings, Inputs: d.Inputs, Stretches: d.Sources, Unfinished: !d.Finished, Warnings: d.Warnings,
	}, nil
}

// Setting decodes one of the result's settings into a value of any type. One that is absent leaves it as it is.
func (r *Result) Setting(key string, into any) error {
	text, err := json.Marshal(r.Settings[key])
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		return fmt.Errorf("the setting %s is %.80v: %w", key, r.Settings[key], err)
	}
	return nil
}

// WriteArchive writes a result whose kind has an Archive as a .npz file.
func WriteArchive(w io.Writer, r *Result) error {
	arrays, err := r.Kind.Archive(r)
	if err != nil {
		return err
	}
	return npy.WriteZip(w, arrays)
}

// Described returns the arrays that every archive has: format_version, and the description as the bytes of its JSON.
func Described(r *Result) (map[string]frame.Array, error) {
	var text bytes.Buffer
	if err := WriteDescription(&text, r); err != nil {
		return nil, err
	}
	description, err := frame.Of(text.Bytes(), text.Len())
	return map[string]frame.Array{"format_version": npy.Scalar[int64](descriptionVersion), "description": description}, err
}
