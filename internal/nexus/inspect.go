package nexus

import (
	"fmt"

	"github.com/photonflow/photonflow/internal/hdf5"
)

// Written is what a file of this package says of itself.
type Written struct {
	HoldsFrames bool // and not results
	Finished    bool
}

// Inspect returns false for another program's file, and an error for a format that is too new.
func Inspect(f *hdf5.File) (_ Written, ours bool, err error) {
	if name, _ := f.Attribute("/", "creator"); name != creator {
		return Written{}, false, nil
	}
	stored, _ := f.Attribute("/", "format_version")
	if version, _ := stored.(float64); version > formatVersion {
		return Written{}, true, fmt.Errorf(
			"format version %v is newer than %d, which this photonflow reads; update it",
			version, formatVersion)
	}
	kind, _ := f.Attribute("/", "kind")
	finished, _ := f.Value("/entry/process/finished") // a killed run has none
	return Written{HoldsFrames: kind == kindFrames, Finished: finished == 1.0}, true, nil
}
