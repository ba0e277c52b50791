package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/input"
)

// A .clust file has no header of its own. It repeats: the low 32 bits of a frame's number, a uint32 count, and that
// many records as Format describes them, all little-endian. Nothing in it says which Format, so a sidecar does.
const (
	frameHeaderSize = 8
	sidecarSuffix   = ".json"
	sidecarVersion  = 1
	maxSidecarBytes = 1 << 20
)

// Sidecar is the JSON file beside a .clust file, named as that with ".json" added.
type Sidecar struct {
	FormatVersion int `json:"format_version"`
	Format
	Origin

	// Finished is false if the run was stopped early. The counts still hold, except in a partial file's sidecar.
	Finished bool  `json:"finished"`
	Frames   int   `json:"frames"`
	Clusters int   `json:"clusters"`
	Bytes    int64 `json:"bytes"`
	// FirstNumber has all 64 bits of the first frame's number.
	FirstNumber uint64          `json:"first_frame_number"`
	Warnings    []frame.Warning `json:"warnings"`
}

// Origin says how a file's clusters were made. Nothing in it is needed to read them.
type Origin struct {
	Settings map[string]any    `json:"settings,omitempty"`
	Inputs   map[string]string `json:"inputs,omitempty"`
}

// readSidecar returns nil if there is no such file.
func readSidecar(path string) (*Sidecar, error) {
	f, _, err := input.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxSidecarBytes+1))
	if err != nil {
		return nil, err
	}
	s, err := parseSidecar(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

func parseSidecar(text []byte) (*Sidecar, error) {
	if len(text) > maxSidecarBytes {
		return nil, fmt.Errorf("over %d bytes, too large for a sidecar", maxSidecarBytes)
	}
	text = input.DecodeText(text)
	// The version comes first, because a newer one may have changed the other keys.
	var head struct {
		Version int `json:"format_version"`
	}
	switch err := json.Unmarshal(text, &head); {
	case err != nil:
		return nil, fmt.Errorf("not a sidecar of clusters: %w", err)
	case head.Version < 1:
		return nil, errors.New("not a sidecar of clusters: it has no format_version")
	case head.Version > sidecarVersion:
		return nil, fmt.Errorf("format version %d is newer than %d, which this photonflow reads; update it", head.Version, sidecarVersion)
	}
	s := new(Sidecar)
	if err := json.Unmarshal(text, s); err != nil {
		return nil, err
	}
	return s, s.check()
}
