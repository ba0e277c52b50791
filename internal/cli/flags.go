package cli

import (
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/setting"
)

// addSettings makes a flag of each setting.
func addSettings(cmd *cobra.Command, lists ...setting.List) {
	for _, s := range slices.Concat(lists...) {
		short := ""
		if s.Name == "output" {
			short = "o"
		}
		flag := cmd.Flags().VarPF(s.Value, s.Name.Flag(), short, s.Help)
		if s.Value.IsFiles() {
			flag.Value = &listFlag{Value: s.Value, name: s.Name, cmd: cmd}
		}
		if s.Value.IsSwitch() {
			flag.NoOptDefVal = "true"
		}
	}
}

// outputsValue appends each name that is given to *p.
func outputsValue(p *[]string, form string, extensions ...string) *setting.Value {
	return setting.Outputs(func(path string) { *p = append(*p, path) }, form, extensions...)
}

// openDevice is for a command that has no runner, which would say why it took the CPU.
func (c *console) openDevice(name string) (*device.Device, error) {
	dev, err := device.Open(name)
	if err == nil && dev.Fallback() != nil {
		c.note("using the CPU: %v", dev.Fallback())
	}
	return dev, err
}

// hooks tie a job to the console and to this process, until done is called.
//
// They hold the whole process to the threads asked for, and its heap close to what is in use. The heap is a few large
// buffers, so collecting often costs nothing.
func (c *console) hooks(computing *job.Computing) (_ job.Hooks, done func()) {
	percent, cores := debug.SetGCPercent(20), runtime.GOMAXPROCS(0)
	var dev *device.Device
	open := func(name string) (_ *device.Device, err error) {
		if dev != nil { // a command's jobs share it
			return dev, nil
		}
		if dev, err = device.Open(name); err != nil {
			return nil, err
		}
		if !dev.IsGPU() && computing.Threads > 0 && computing.Threads < cores {
			runtime.GOMAXPROCS(computing.Threads)
		}
		return dev, nil
	}
	return job.Hooks{Observer: c.observer(), OpenDevice: open}, func() {
		if dev != nil {
			_ = dev.Close()
		}
		debug.SetGCPercent(percent)
		runtime.GOMAXPROCS(cores)
	}
}
