package ops

import (
	_ "embed"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/tesseract"
)

//go:generate ../../scripts/ptx.sh kernels/ops.cu kernels/ops.ptx

//go:embed kernels/ops.ptx
var ptx string

const blockThreads = 256

// kernels are nil on the CPU.
type kernels struct {
	module                                           *device.Module
	twice, twiceJacobian, unpack, label, addTo       *device.Kernel
	correct, correctJVP, correctVJP, correctJacobian *device.Kernel
}

func (k *kernels) load(dev *device.Device) (err error) {
	if dev.IsGPU() {
		k.module, err = stage.LoadKernels(dev, ptx, map[string]**device.Kernel{
			"twice": &k.twice, "twice_jacobian": &k.twiceJacobian, "unpack": &k.unpack, "label": &k.label,
			"correct": &k.correct, "correct_jvp": &k.correctJVP, "correct_vjp": &k.correctVJP, "correct_jacobian": &k.correctJacobian,
			"add_to": &k.addTo,
		})
	}
	return err
}

// launch queues a kernel with at least n threads, in each of that many rows of blocks.
func launch(c *tesseract.Call, k *device.Kernel, n, rows int, args ...device.Arg) error {
	if n == 0 {
		return nil
	}
	grid := stage.Line(stage.Ceil(n, blockThreads), blockThreads)
	grid.Blocks[1] = rows
	return c.Stream().Launch(k, grid, args...)
}

// arg is the address of a, and null for the zero Array.
func arg(a frame.Array) device.Arg {
	if a.DType() == 0 {
		return 0
	}
	return a.Arg()
}
