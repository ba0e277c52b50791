package scan

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/setting"
)

const (
	recordFile    = "photonflow.json"
	recordVersion = 1
)

// A record marks a folder as a scan's, so that a later one may replace what is in it. That of a finished run also
// says how its outputs were made.
type record struct {
	FormatVersion int `json:"format_version"`
	// Data is the run that the folder is for. The rest is set once that is finished.
	Data     *stamp          `json:"data,omitempty"`
	Identity *identity       `json:"identity,omitempty"`
	Outputs  fileStamps      `json:"outputs,omitempty"`
	Summary  json.RawMessage `json:"summary,omitempty"`

	unversioned *unversionedRecord // what the file has instead, if it has no format_version
}

// An identity is all that decides the outputs of a run, beside its data.
type identity struct {
	Job      string                  `json:"job"`
	Settings map[setting.Name]string `json:"settings"`
	Inputs   map[setting.Name]stamp  `json:"inputs"`
	// CarriedFrom is the hash of the run whose pedestal this one started from.
	CarriedFrom string `json:"carried_from,omitempty"`
}

// hash stands for a run with this identity and this data, and so for the pedestal that it reaches.
func (id *identity) hash(data stamp) string {
	text, _ := json.Marshal([]any{id, data}) // it has only strings, numbers and maps of them
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

// readRecord returns an empty record if there is none that can be understood: the run is then done again.
func readRecord(folder string) (r record) {
	const mostBytes = 64 << 20
	text, err := input.ReadText(filepath.Join(folder, recordFile), mostBytes)
	var head struct {
		Version int `json:"format_version"`
	}
	switch {
	case err != nil || json.Unmarshal(text, &head) != nil:
	case head.Version == 0:
		r.unversioned = parseUnversioned(text)
	case head.Version != recordVersion || json.Unmarshal(text, &r) != nil:
		return record{}
	}
	return r
}

func (r record) write(folder string) error {
	r.FormatVersion = recordVersion
	return output.WriteFile(filepath.Join(folder, recordFile), true, func(w io.Writer) error { return report.WriteJSON(w, r) })
}

// isFor reports whether the record's folder was made for a run with this stamp.
func (r record) isFor(data stamp) bool {
	if r.unversioned != nil {
		return r.unversioned.isFor(data)
	}
	return r.Data != nil && r.Data.equal(data)
}

// finished reports whether the record is of this very job, and its outputs are still as they were written.
func (r record) finished(id *identity, data stamp, outputs []string) bool {
	if r.Data == nil || r.Identity == nil || r.Summary == nil || r.Identity.hash(*r.Data) != id.hash(data) {
		return false
	}
	now, err := stampFiles(outputs)
	return err == nil && r.Outputs.has(now)
}

// has reports whether each of the others is among the stamps.
func (s fileStamps) has(others fileStamps) bool {
	for name, other := range others {
		if own, found := s[name]; !found || own != other {
			return false
		}
	}
	return true
}

// claim marks a folder as a scan's and as unfinished. It refuses a folder with no record that has one of these files.
func claim(folder string, files []string, data *stamp, force bool) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return output.CannotWrite(folder, err)
	}
	if _, err := os.Lstat(filepath.Join(folder, recordFile)); err != nil && !force {
		for _, file := range files {
			if _, err := os.Lstat(file); err == nil {
				return output.Existsf("%s exists, and is not from an earlier scan; %v replaces it", file, setting.On("force"))
			}
		}
	}
	return record{Data: data}.write(folder)
}
