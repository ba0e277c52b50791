package analysis

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/pedestal"
)

// A Run is what an analysis knows of the run that it works on. The runner keeps it up to date, and it is final when
// Finish is called.
type Run struct {
	Name     string             // of the data, as it was given
	Pedestal *pedestal.Pedestal // that tracking starts from; nil if there is none
	// Peek returns the next n frames, or as many as there are, and leaves them for the run. It is for Start.
	Peek func(ctx context.Context, n int) (frame.Stack, error)

	// The rest is for the sidecars, which therefore agree.

	// Inputs are the files as they were given, by their role.
	Inputs map[string]string
	// Settings say which frames were taken: dark_frames, frame_range, and what a front end has added.
	Settings map[string]any
	// Search has the settings that found and selected the clusters, and Format the layout of their records.
	Search map[string]any
	Format cluster.Format
	// Changes are the uses of live's controls.
	Changes []Change

	Stretch    result.Stretch
	Unfinished bool
	// Warnings are those of reading the frames.
	Warnings []frame.Warning
	// ClusterWarnings hold for all that is made of the clusters: those of reading, and then those of the search.
	ClusterWarnings []frame.Warning
}

// A Change is a use of a control that altered the results in the middle of a run.
type Change struct {
	// Position counts the frames searched before it, and FrameNumber is that of the first after it.
	Position    int     `json:"position"`
	FrameNumber uint64  `json:"frame_number"`
	NSigma      float64 `json:"n_sigma,omitempty"`
	DarkFrames  int     `json:"dark_frames,omitempty"` // of a new pedestal
	// DiscardedDarks went into a retake that was cancelled or refused, and were not searched.
	DiscardedDarks int `json:"discarded_darks,omitempty"`
}

// ClusterSettings returns all that decides the run's clusters, beside its inputs. The device and the batch do not.
func (r *Run) ClusterSettings() map[string]any {
	settings := maps.Clone(r.Settings)
	maps.Copy(settings, r.Search)
	if len(r.Changes) > 0 {
		settings["changes"] = r.Changes
	}
	return settings
}

// ShortName returns the name of the data without its folder, for the title of a picture.
func (r *Run) ShortName() string {
	file := input.FileOf(r.Name)
	return report.Printable(filepath.Base(file) + r.Name[len(file):])
}

// Title returns that of a picture of the run's clusters.
func (r *Run) Title(clusters, frames int) string {
	return fmt.Sprintf("%s: %d clusters of %d×%[3]d in %d frames", r.ShortName(), clusters, r.Format.Size, frames)
}

// CompareMasks warns of two results to be added whose mask_hash differs.
func CompareMasks(a, b *result.Result) []frame.Warning {
	if a.Settings["mask_hash"] == nil || b.Settings["mask_hash"] == nil || a.Agrees(b, "mask_hash") {
		return nil
	}
	return []frame.Warning{report.Warningf("mixed_masks",
		"%s and %s were made with different masks, so some pixels of the sum lack the frames of one; "+
			"make both with one mask, or ignore those pixels", a.Path, b.Path)}
}

// CompareCures warns of two results to be added whose frames were cured in different ways.
func CompareCures(a, b *result.Result) []frame.Warning {
	if len(a.Settings) == 0 || len(b.Settings) == 0 {
		return nil
	}
	var flags []string
	for _, key := range []string{"common_mode", "relock", "negative"} {
		if !a.Agrees(b, key) {
			flags = append(flags, "--"+strings.ReplaceAll(key, "_", "-"))
		}
	}
	if flags == nil {
		return nil
	}
	return []frame.Warning{report.Warningf("mixed_cures",
		"%s and %s differ in %s, so their energies may too; check that both belong in the sum",
		a.Path, b.Path, strings.Join(flags, " and "))}
}

// MaskHash depends only on which pixels are masked.
func MaskHash(mask []uint8) string {
	ones := make([]uint8, len(mask))
	for i, m := range mask {
		ones[i] = min(m, 1)
	}
	if !slices.Contains(ones, 1) {
		return "none"
	}
	return fmt.Sprintf("%x", sha256.Sum256(ones))
}
