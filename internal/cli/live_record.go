package cli

import "github.com/photonflow/photonflow/internal/live"

// record puts changes in the settings, and at once in the partial sidecars, which are all that a crash leaves.
func (r *liveRun) record(s *search, changes []live.Change) {
	s.recorded["changes"] = changes
	if err := saveSettings(s); err != nil {
		r.console.note("the change is recorded only when the acquisition ends: %v", err)
	}
	if retakes := retakesOf(changes); s.filling != nil && retakes != nil {
		s.filling.settings["changes"] = retakes
	}
}

func saveSettings(s *search) error {
	for _, w := range s.writers {
		if err := w.SetSettings(s.recorded); err != nil {
			return err
		}
	}
	return nil
}

// retakesOf returns the changes that hold for a histogram, whose n-sigma is not the page's.
func retakesOf(changes []live.Change) (retakes []live.Change) {
	for _, c := range changes {
		if c.NSigma = 0; c.DarkFrames > 0 {
			retakes = append(retakes, c)
		}
	}
	return retakes
}
