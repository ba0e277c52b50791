package cli

import (
	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/report"
)

type devicesSummary struct {
	Devices []device.Info `json:"devices"`
	NoGPU   string        `json:"no_gpu,omitempty"`
}

func newDevicesCommand() *cobra.Command {
	return newCommand("devices", "List the CPU and the GPUs, or say why there is no GPU", nil,
		func(_ *cobra.Command, c *console, _ []string) error {
			cpu := device.CPU().Info()
			gpus, err := device.GPUs()
			s := devicesSummary{Devices: append([]device.Info{cpu}, gpus...)}
			var l report.Lines
			l.Add(cpu.ID, "%s, %d cores", cpu.Name, cpu.Processors)
			for _, g := range gpus {
				l.Add(g.ID, "%s, %.1f GiB, compute capability %s, driver for CUDA %s", g.Name, float64(g.Memory)/(1<<30), g.Capability, g.CUDA)
			}
			if err != nil {
				s.NoGPU = err.Error()
				l.Add("cuda", "none: %v", err)
			}
			return c.report(s, l, nil)
		})
}
