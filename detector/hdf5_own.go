package detector

import (
	"fmt"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/hdf5"
	"github.com/photonflow/photonflow/internal/nexus"
)

// checkOwnFile judges a file that photonflow wrote, by what other programs do not look at.
func checkOwnFile(f *hdf5.File, file, within string) ([]frame.Warning, error) {
	own, ok, err := nexus.Inspect(f)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", file, err)
	case !ok:
		return nil, nil
	case !own.HoldsFrames && within == "":
		return nil, fmt.Errorf("%s holds the results of a job, and no frames", file)
	case !own.Finished:
		message := file + " is from a run that was stopped early, and has only its first frames"
		return []frame.Warning{{Code: "unfinished", Message: message}}, nil
	}
	return nil, nil
}
