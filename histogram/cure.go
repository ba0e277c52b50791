package histogram

import (
	"errors"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/internal/steady"
)

// A curedEngine corrects the frames before another engine counts them.
type curedEngine struct {
	engine
	cfg   *config
	cured *device.Buffer // a batch

	// It has those of the host, or those of a GPU.
	onHost     *steady.Corrector
	hostLevels steady.Levels
	onGPU      *steady.GPUCorrector
	gpuLevels  *device.Buffer
}

func (h *Histogram) startCure() error {
	e := &curedEngine{engine: h.engine, cfg: h.cfg}
	h.engine = e
	var errs [3]error
	e.cured, errs[0] = h.dev.Alloc(h.cfg.Batch * h.cfg.frameBytes())
	if h.dev.IsGPU() {
		e.onGPU, errs[1] = steady.NewGPUCorrector(h.cfg.cure, h.dev, h.collector.compute)
		e.gpuLevels, errs[2] = h.dev.Alloc(4 * h.cfg.pixels())
	} else {
		e.onHost = steady.NewCorrector(h.cfg.cure)
	}
	return errors.Join(errs[:]...)
}

func (e *curedEngine) restart(mean, variance []float64) error {
	levels := steady.LevelsOf(mean, e.cfg.cols)
	if e.onGPU != nil {
		return errors.Join(e.onGPU.Restart(variance), stage.Write(e.gpuLevels, levels.Values), e.engine.restart(mean, variance))
	}
	e.onHost.Restart(variance)
	e.hostLevels = levels
	return e.engine.restart(mean, variance)
}

func (e *curedEngine) fill(frames frame.Array, nSigma float64) error {
	n := frames.Shape()[0]
	for from := 0; from < n; from += e.cfg.Batch {
		part, err := frames.Slice(from, min(from+e.cfg.Batch, n))
		if err != nil {
			return err
		}
		cured, err := frame.FromBuffer(e.cured, 0, frame.Uint16, part.Shape()...)
		if err != nil {
			return err
		}
		if e.onGPU != nil {
			err = e.onGPU.Correct(cured.Arg(), part.Arg(), part.Shape()[0], e.gpuLevels.Arg())
		} else {
			e.onHost.Correct(raw.As[uint16](cured.Bytes()), raw.As[uint16](part.Bytes()), e.hostLevels)
		}
		if err != nil {
			return err
		}
		if err := e.engine.fill(cured, nSigma); err != nil {
			return err
		}
	}
	return nil
}

func (e *curedEngine) close() {
	if e.onGPU != nil {
		e.onGPU.Close()
	}
	e.engine.close()
	e.cured.Release()
	e.gpuLevels.Release()
}
