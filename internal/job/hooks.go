package job

import (
	"fmt"
	"strings"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/pedestal"
)

// Hooks tie a job to the program that runs it. Any may be left out.
type Hooks struct {
	report.Observer
	// OpenDevice returns a device that stays the caller's. By default the runner opens and closes its own.
	OpenDevice func(name string) (*device.Device, error)

	// These stand in for the files that a spec names.
	Sources   source.Opener
	Arrays    map[string]frame.Array // on the host; those of an archive are named FILE/ARRAY
	Pedestals map[string]*pedestal.Pedestal
	Parts     map[string]*result.Result // for Merge

	// OnClusters gets each batch after the analyses have had it, and must not keep it. Records says where it reads
	// the records. With analysis.Nothing it has only their counts.
	OnClusters func(*cluster.Batch) error
	Records    analysis.Input
	// OnFrames gets the converted frames, on the host, and must not keep them.
	OnFrames func(frame.Stack) error
	// TapFrames gets them where they lie: on the device, unless a file or OnFrames needs them.
	TapFrames func(frame.Stack) error
}

// inMemory reports whether the name stands for something other than a file.
func (h *Hooks) inMemory(name string) bool {
	for key := range h.Arrays {
		if key == name || strings.HasPrefix(key, name+"/") {
			return true
		}
	}
	return h.Sources[name] != nil || h.Pedestals[name] != nil
}

func (h *Hooks) readMask(name string) (mask []uint8, rows, cols int, err error) {
	image, inMemory := h.Arrays[name]
	if !inMemory {
		return npy.ReadMask(name)
	}
	if len(image.Shape()) != 2 || image.DType().Size() != 1 || image.Bytes() == nil {
		return nil, 0, 0, fmt.Errorf("%s is %v: want uint8 of shape (rows, cols), on the host", name, image)
	}
	return image.Bytes(), image.Shape()[0], image.Shape()[1], nil
}
