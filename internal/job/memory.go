package job

import (
	"fmt"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/memory"
	"github.com/photonflow/photonflow/internal/steady"
)

// Bytes of host memory for each pixel, at a job's peak, as measured on 2048×2048 pixels.
const (
	pedestalBytes   = 50 // its checks and its copies
	trainingBytes   = 50
	searchBytes     = 50 // the results as they are read out
	cpuSearchBytes  = 90 // the state that a GPU would hold
	correctionBytes = 80 // three gains, their pedestals, and a sum
	cureBytes       = 70 // the corrected frames, and those that relocking looks back on
)

// checkMemory refuses frames that are too large before any long work, and says how much the job
// needs. The batches, a histogram and an image come on top, and are checked as they are made.
func (r *Runner) checkMemory(dev *device.Device) error {
	info, bytes := r.darks.fitted, 0
	if r.spec.HasPedestal() {
		bytes += pedestalBytes
	}
	if !r.darks.trained {
		bytes += trainingBytes
		if r.spec.LitDarks || r.spec.CommonMode != "" {
			bytes += steady.CleanerBytes
		}
	}
	if r.spec.Search != nil && !r.spec.stored {
		bytes += searchBytes
		if !dev.IsGPU() {
			bytes += cpuSearchBytes
		}
		if r.spec.Search.Relock || r.spec.CommonMode != "" || r.spec.Negative {
			bytes += cureBytes
		}
	}
	if r.spec.Correction != nil {
		bytes += correctionBytes
	}
	err := memory.Check(bytes*info.Rows*info.Cols, "frames of %d×%d pixels", info.Rows, info.Cols)
	if err != nil {
		return fmt.Errorf("%s: %w", info.Name, err)
	}
	return nil
}
