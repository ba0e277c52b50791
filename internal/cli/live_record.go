package cli

import (
	"cmp"
	"encoding/json"
	"io"
	"os"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/internal/live"
	"github.com/photonflow/photonflow/internal/output"
)

// record puts changes in the settings, and at once in the partial sidecars, which are all that a crash leaves.
func (r *liveRun) record(s *search, changes []live.Change) {
	s.recorded["changes"] = changes
	for _, path := range s.clusters {
		if err := rewriteSettings(path+sidecarSuffix+output.Suffix, s.recorded); err != nil {
			r.console.note("the change is recorded only when the acquisition ends: %v", err)
		}
	}
}

// rewriteSettings writes in place, as the file's writer holds it open. The text only grows, so one write is enough.
func rewriteSettings(path string, settings map[string]any) error {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	var sidecar cluster.Sidecar
	var text []byte
	if err = json.NewDecoder(f).Decode(&sidecar); err == nil {
		sidecar.Settings = settings
		text, err = json.MarshalIndent(sidecar, "", "  ")
	}
	if err == nil {
		_, err = f.WriteAt(append(text, '\n'), 0)
	}
	return cmp.Or(err, f.Close())
}

// noteRetakes has a histogram's sidecars tell of retaken pedestals. The page's n-sigma is not the histogram's.
func noteRetakes(s *search) {
	h := s.filling
	if h == nil {
		return
	}
	for i, item := range h.files.items {
		h.files.items[i].write = func(w io.Writer, path string) error {
			h.sidecar.Settings["pedestal_retaken"] = s.recorded["pedestal_retaken"]
			changes, _ := s.recorded["changes"].([]live.Change)
			var retakes []live.Change
			for _, c := range changes {
				if c.NSigma = 0; c.DarkFrames > 0 {
					retakes = append(retakes, c)
				}
			}
			if retakes != nil {
				h.sidecar.Settings["changes"] = retakes
			}
			return item.write(w, path)
		}
	}
}
