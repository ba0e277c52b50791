package transfer

import (
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/nexus"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/setting"
)

// A stackFile is the output of Convert.
type stackFile interface {
	Append(frame.Stack) error
	Len() int
	// Commit returns the file's name, which stays the partial one unless the run is finished.
	Commit(finished bool, settings map[string]any, warnings []frame.Warning) (string, error)
	Abort()
}

func isNpy(path string) bool { return setting.Extension(path) == ".npy" }

func createStackFile(path string, info frame.Info, spec ConvertSpec) (stackFile, error) {
	if isNpy(path) {
		stream, err := npy.CreateStream(path, spec.Force, info.DType, info.Rows, info.Cols)
		return npyFile{stream}, err
	}
	mask := make([]uint32, info.Rows*info.Cols)
	for i, unread := range info.Mask {
		if unread != 0 {
			mask[i] = nexus.MaskGap
		}
	}
	return nexus.Create(path, nexus.Spec{
		DType: info.DType, Rows: info.Rows, Cols: info.Cols, Detector: info.Detector, Mask: mask,
		GainSetting: info.GainSetting, Threads: spec.Reading.Threads, Force: spec.Force,
	})
}

// An npyFile has only the pixels.
type npyFile struct{ *npy.Stream }

func (f npyFile) Append(frames frame.Stack) error {
	return f.Stream.Append(frames.Len(), frames.Bytes())
}

func (f npyFile) Commit(finished bool, _ map[string]any, _ []frame.Warning) (string, error) {
	if err := f.Seal(); err != nil {
		return "", err
	}
	if !finished {
		return f.Name(), f.Close()
	}
	return f.Path(), f.Stream.Commit()
}
